daemon_sources += files(
  'host.c',
  'output.c',
  'recorder.c',
  'stream.c',
)
