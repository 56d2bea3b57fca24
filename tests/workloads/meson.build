# Programs for the tests and benchmarks to record. Each NAME is NAME.c, with these further flags.
workloads = {
  'calltree': ['-fomit-frame-pointer', '-fno-optimize-sibling-calls'],
  'burner': [],
  'crowd': [],
  'deaths': ['-fno-optimize-sibling-calls', '-fno-inline'],
  'generator': [],
  'incidents': ['-fno-optimize-sibling-calls', '-fno-inline-functions'],
  'leaks': ['-fno-optimize-sibling-calls', '-fno-builtin'],
  'lineage': [],
  'mix': [],
  'restless': ['-fno-optimize-sibling-calls'],
  'scenes': [],
  'service': ['-fno-optimize-sibling-calls'],
  'storm': [],
}
if host_machine.cpu_family() == 'aarch64'
  workloads += {'aarch64': ['-fno-optimize-sibling-calls', '-mbranch-protection=standard']}
endif

# They are what is observed, not what is tested: a sanitizer would only add its own mappings.
workload_programs = []
foreach name, flags : workloads
  workload_programs += executable(name, name + '.c',
    c_args: flags, link_args: flags, dependencies: threads,
    override_options: ['b_sanitize=none', 'optimization=2', 'debug=true'])
endforeach
# Optimized, so that it tail-calls: the leak checker knows the dynamic loader by the caller.
workload_programs += shared_module('failing', 'failing.c', name_prefix: '',
  override_options: ['b_sanitize=none', 'optimization=2'])
workload_programs += shared_module('extension', 'extension.c', name_prefix: '',
  c_args: '-fvisibility=default',
  override_options: ['b_sanitize=none', 'optimization=2'])
alias_target('workloads', workload_programs)
