daemon_sources += files(
  'clock-watch.c',
  'host.c',
  'objects.c',
  'output.c',
  'recorder.c',
  'services.c',
  'stream.c',
)
