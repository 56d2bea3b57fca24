daemon_sources += files(
  'attach.c',
  'cpus.c',
  'plan.c',
  'race.c',
  'rings.c',
  'self-test.c',
  'sources.c',
)
