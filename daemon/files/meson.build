daemon_sources += files(
  'content.c',
  'debug-roots.c',
  'file-cache.c',
  'file-watch.c',
  'identity.c',
  'kernel-programs.c',
  'kernel-symbols.c',
  'lines.c',
  'members.c',
  'replaced.c',
  'storing.c',
  'workers.c',
)
