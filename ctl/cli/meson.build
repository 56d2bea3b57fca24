# Unit tests link these, since whatever prints needs them.
ctl_printing_sources = files('destination.c', 'message.c')

ctl_sources += ctl_printing_sources + files(
  'at.c',
  'options.c',
  'reading.c',
  'samples.c',
  'symbols.c',
)
