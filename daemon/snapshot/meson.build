daemon_sources += files(
  'memory-limits.c',
  'proc-readers.c',
  'proc-snapshot.c',
)
