lib_sources += files(
  'collector.c',
  'namer.c',
  'profile.c',
  'ranking.c',
  'regroup.c',
  'unread.c',
  'value-type.c',
)
