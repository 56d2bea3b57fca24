daemon_sources += files(
  'probe.c',
  'procfs.c',
  'record.c',
)
daemon_dependencies += dependency('libtraceevent')
