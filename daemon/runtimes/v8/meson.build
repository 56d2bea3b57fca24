daemon_sources += files(
  'code.c',
  'frames.c',
  'functions.c',
  'heap.c',
  'instructions.c',
  'layout.c',
  'node.c',
  'notes.c',
  'positions.c',
  'scripts.c',
  'sites.c',
)
