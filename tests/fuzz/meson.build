# Each NAME is NAME.c, with its first inputs in corpus/NAME and these further dependencies.
fuzz_targets = {
  'arguments': [],
  'broker': [],
  'config': [],
  'elf-symbols': [],
  'jit-map': [],
  'log-block': [],
  'log-segments': [],
  'proc-files': [],
  'ring-records': [],
  'store-entry': [],
  'unwind-table': [],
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
