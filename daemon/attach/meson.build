daemon_sources += files(
  'attach.c',
  'cloning.c',
  'cpus.c',
  'descendants.c',
  'hotplug.c',
  'pending-attach.c',
  'plan.c',
  'rings.c',
  'self-test.c',
  'sources.c',
)
