daemon_sources += files(
  'sandbox.c',
  'syscalls.c',
)
daemon_dependencies += [dependency('libcap'), dependency('libseccomp')]
