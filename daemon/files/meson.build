daemon_sources += files(
  'content.c',
  'file-cache.c',
  'file-watch.c',
  'identity.c',
  'kernel-symbols.c',
  'replaced.c',
  'storing.c',
  'workers.c',
)
