daemon_sources += files(
  'broker.c',
  'files.c',
  'menu.c',
  'server.c',
)
