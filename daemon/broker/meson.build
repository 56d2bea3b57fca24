daemon_sources += files(
  'broker.c',
  'files.c',
  'handlers.c',
  'mapped-id.c',
  'server.c',
)
