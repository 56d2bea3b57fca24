daemon_sources += files(
  'say.c',
)
