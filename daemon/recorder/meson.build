daemon_sources += files(
  'host.c',
  'output.c',
  'recorder.c',
  'services.c',
  'stream.c',
)
