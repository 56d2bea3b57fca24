daemon_sources += files(
  'host.c',
  'objects.c',
  'output.c',
  'recorder.c',
  'services.c',
  'stream.c',
)
