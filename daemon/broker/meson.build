daemon_sources += files(
  'broker.c',
  'files.c',
  'handlers.c',
  'server.c',
)
