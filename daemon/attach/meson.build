daemon_sources += files(
  'attach.c',
  'cpus.c',
  'pending-attach.c',
  'plan.c',
  'rings.c',
  'self-test.c',
  'sources.c',
)
