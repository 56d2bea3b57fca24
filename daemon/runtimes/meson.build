daemon_sources += files(
  'image.c',
  'jit-batch.c',
  'jit-file.c',
  'jit.c',
  'remote.c',
  'walk.c',
)
