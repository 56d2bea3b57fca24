daemon_sources += files(
  'look.c',
  'lookers.c',
)
