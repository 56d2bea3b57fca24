daemon_sources += files(
  'order.c',
  'pair.c',
  'twins.c',
)
