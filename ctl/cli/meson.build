ctl_sources += files(
  'at.c',
  'destination.c',
  'message.c',
  'options.c',
  'reading.c',
  'samples.c',
  'symbols.c',
)
