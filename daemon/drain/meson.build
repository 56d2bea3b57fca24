daemon_sources += files(
  'drain.c',
  'ring.c',
  'trim.c',
)
