lib_sources += files(
  'faults.c',
  'filename.c',
  'growth.c',
  'image.c',
  'lifetimes.c',
  'occupant.c',
  'process-files.c',
  'replaced.c',
  'resolve.c',
  'usage.c',
)
