lib_sources += files(
  'calendar.c',
  'clocks.c',
  'when.c',
)
