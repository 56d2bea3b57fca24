daemon_sources += files(
  'memory-limits.c',
  'pod-logs.c',
  'pod-names.c',
  'proc-readers.c',
  'proc-snapshot.c',
)
