if host_machine.cpu_family() not in ['x86_64', 'aarch64']
  error('mmapd unwinds stacks on x86-64 and aarch64 only')
endif
daemon_sources += files(
  host_machine.cpu_family() + '.c',
  'aarch64-frames.c',
  'expression.c',
  'golang.c',
  'locate.c',
  'program.c',
  'refine.c',
  'table-cache.c',
  'table.c',
  'undescribed.c',
  'unwind.c',
  'vdso-32.c',
  'x86-instruction.c',
)
daemon_dependencies += dependency('libelf')
