daemon_sources += files(
  'attach.c',
  'cpus.c',
  'plan.c',
  'rings.c',
)
