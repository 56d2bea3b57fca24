daemon_sources += files(
  'jail.c',
  'sandbox.c',
  'syscalls.c',
)
daemon_dependencies += [dependency('libcap'), dependency('libseccomp')]
