daemon_sources += files(
  'proc-readers.c',
  'proc-snapshot.c',
)
