lib_sources += files(
  'array.c',
  'buffer.c',
  'error.c',
  'escape.c',
  'format.c',
  'hashset.c',
  'idmap.c',
  'io.c',
  'parse.c',
)
