daemon_sources += files(
  'dedup.c',
  'order.c',
)
