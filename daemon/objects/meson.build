daemon_sources += files(
  'catalog.c',
  'content.c',
  'identity.c',
  'jit-file.c',
  'jit.c',
  'kernel.c',
  'objects.c',
  'replaced.c',
  'storing.c',
  'tables.c',
  'watch.c',
  'workers.c',
)
