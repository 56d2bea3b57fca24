daemon_sources += files(
  'attach.c',
  'cpus.c',
  'descendants.c',
  'pending-attach.c',
  'plan.c',
  'rings.c',
  'self-test.c',
  'sources.c',
)
