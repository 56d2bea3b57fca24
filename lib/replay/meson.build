lib_sources += files(
  'cgroup.c',
  'coverage.c',
  'feed.c',
  'filter.c',
  'moment.c',
  'peek.c',
  'process.c',
  'replay.c',
  'scout.c',
  'selection.c',
  'stamp.c',
  'timeline.c',
)
