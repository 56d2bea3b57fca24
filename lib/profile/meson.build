lib_sources += files(
  'collector.c',
  'namer.c',
  'profile.c',
  'ranking.c',
  'regroup.c',
  'value-type.c',
)
