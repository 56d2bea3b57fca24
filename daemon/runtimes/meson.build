daemon_sources += files(
  'jit-file.c',
  'jit.c',
)
