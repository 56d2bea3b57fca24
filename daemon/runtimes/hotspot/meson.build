daemon_sources += files(
  'blobs.c',
  'callers.c',
  'frames.c',
  'hotspot.c',
  'instructions.c',
  'interpreter.c',
  'layout.c',
  'methods.c',
  'names.c',
  'scopes.c',
  'turnover.c',
  'version.c',
)
