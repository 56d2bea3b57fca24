lib_sources += files(
  'event.c',
  'fields.c',
  'pool.c',
)
