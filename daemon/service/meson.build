daemon_sources += files(
  'budget.c',
  'cgroup-namespace.c',
  'check.c',
  'command.c',
  'config.c',
  'growth-watch.c',
  'keys.c',
  'metrics.c',
  'notify.c',
  'options.c',
  'resolve-targets.c',
  'service.c',
)

# Debian's inih has settings at run time. Without them a line is limited to 199 bytes.
inih = dependency('inih')
if cc.has_header_symbol('ini.h', 'ini_max_line', dependencies: inih)
  inih = declare_dependency(dependencies: inih, compile_args: '-DHAVE_INI_SETTINGS')
endif
daemon_dependencies += [inih, dependency('libsystemd')]
