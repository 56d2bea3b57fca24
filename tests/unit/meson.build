# Each NAME is test-NAME.c, a program of its own.
unit_tests = [
  'aarch64',
  'base',
  'collector',
  'confined',
  'broker',
  'budget',
  'heap',
  'library',
  'log',
  'log-damage',
  'log-fields',
  'log-format',
  'memory-answers',
  'model',
  'objects',
  'options',
  'order',
  'parse',
  'pods',
  'procfs',
  'profile',
  'space',
  'store',
  'symbols',
  'selection',
  'text',
  'tracker',
  'trim',
  'unwind',
  'unwind-table',
  'when',
  'work-queue',
]

unit_main = static_library('unit-main',
  'main.c', 'directory.c', 'log-fixture.c', 'symbol-fixture.c',
  dependencies: [synthetic, dependency('check')])
foreach name : unit_tests
  test(name,
    executable('test-' + name, 'test-@0@.c'.format(name),
      link_with: [unit_main, simulated_kernel],
      c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
      dependencies: [daemon_core, public, synthetic, dependency('check'), dependency('libdw')]),
    suite: 'unit', timeout: 300)
endforeach

# These test parts of mmapctl, and link all of it but main().
foreach name : ['output', 'report']
  test(name,
    executable('test-' + name, 'test-@0@.c'.format(name), pprof_sources[1],
      objects: mmapctl.extract_objects(ctl_sources),
      include_directories: ctl_includes, link_with: unit_main,
      dependencies: [ctl_dependencies, dependency('check')]),
    suite: 'unit', timeout: 300)
endforeach
