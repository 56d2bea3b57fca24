lib_sources += files(
  'array.c',
  'buffer.c',
  'error.c',
  'hashset.c',
  'idmap.c',
  'io.c',
)
