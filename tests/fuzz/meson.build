# All of mmapctl but main().
fuzz_ctl = declare_dependency(
  link_with: static_library('fuzz-ctl', 'mmapctl.c',
    objects: mmapctl.extract_objects(ctl_sources),
    include_directories: ctl_includes, dependencies: core),
  include_directories: ctl_includes, dependencies: ctl_dependencies)
fuzz_server = declare_dependency(link_args: ['-Wl,--wrap=http_post', '-Wl,--wrap=position_load'])

# Each NAME is NAME.c, with its first inputs in corpus/NAME and these further dependencies.
fuzz_targets = {
  'arguments': [fuzz_ctl],
  'broker': [],
  'config': [],
  'elf-symbols': [],
  'fleet': [fuzz_ctl, fuzz_server, synthetic],
  'hotspot': [],
  'jit-map': [],
  'log-answers': [fuzz_ctl, synthetic],
  'log-block': [],
  'log-segments': [],
  'proc-files': [fuzz_ctl],
  'ring-records': [],
  'runtime-frames': [],
  'store-entry': [],
  'unwind-table': [],
  'v8': [],
}

fuzz_support = static_library('fuzz-support', 'fuzz.c', get_option('fuzz') ? [] : 'replay.c',
  dependencies: core)
fuzz_programs = []
foreach name, extra : fuzz_targets
  program = executable('fuzz-' + name, name + '.c',
    link_with: fuzz_support, dependencies: [daemon_core, extra],
    link_args: get_option('fuzz') ? '-fsanitize=fuzzer' : [])
  fuzz_programs += program
  test('fuzz-' + name, program, suite: 'fuzz', timeout: 300,
    args: [get_option('fuzz') ? '-runs=0' : [], meson.current_source_dir() / 'corpus' / name])
endforeach
alias_target('fuzzers', fuzz_programs)
