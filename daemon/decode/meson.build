daemon_sources += files(
  'aarch64-access.c',
  'procfs.c',
  'record.c',
  'region-list.c',
)
