lib_sources += files(
  'collector.c',
  'profile.c',
  'ranking.c',
  'value-type.c',
)
