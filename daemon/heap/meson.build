daemon_sources += files(
  'allocators.c',
  'attacher.c',
  'calibration.c',
  'cost.c',
  'followers.c',
  'preview.c',
  'prologue.c',
)
