daemon_sources += files(
  'jit-batch.c',
  'jit-file.c',
  'jit.c',
)
