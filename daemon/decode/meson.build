daemon_sources += files(
  'procfs.c',
  'record.c',
  'region-list.c',
)
