libbpf = dependency('libbpf', version: '>= 1.1')
clang = find_program('clang')
bpftool = find_program('bpftool', dirs: '/usr/sbin')

# <linux/types.h> needs the target's <asm/types.h>, which Debian keeps in a folder of its own.
bpf_flags = [
  '-target', 'bpf', '-mcpu=v3', '-std=gnu11', '-O2', '-g', '-ffreestanding',
  '-Wall', get_option('werror') ? '-Werror' : [],
  '-D__TARGET_ARCH_' + (host_machine.cpu_family() == 'x86_64' ? 'x86' : 'arm64'),
  '-I' + meson.current_source_dir() / '..',
  '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()),
  '-idirafter', libbpf.get_variable('includedir'),
  '-idirafter', meson.get_external_property('sys_root', '') + '/usr/include' / run_command(
    cc.cmd_array(), '-print-multiarch', check: false).stdout().strip(),
]

bpf_usual = ['scope', 'mmap-lock', 'tasks', 'deaths', 'samples', 'runtimes']
bpf_usual += (host_machine.cpu_family() == 'x86_64' ? ['faults'] : [])

# A light skeleton loads all its programs or none, so there is one with fentry and one with spares. It
# can have 32 functions, so its files are compiled as one unit, in which they share their callbacks.
# libbpf loads the other two itself: the running kernel decides how the heap's programs are attached,
# and a light skeleton cannot have the constant string of the last.
bpf_sets = {
  'usual': bpf_usual,
  'with_fentry': bpf_usual + 'rwsem',
  'heap': ['heap'],
  'names': ['names'],
}
foreach set, names : bpf_sets
  is_light = names.length() > 1
  included = set == 'usual' ? ['-DWITH_SPARES'] : []
  foreach name : names
    included += ['-include', 'bpf' / name + '.bpf.c']
  endforeach
  object = custom_target(output: set + '.bpf.o', depfile: set + '.bpf.d',
    command: [clang, bpf_flags, included, '-MD', '-MF', '@DEPFILE@', '-c', '-xc', '/dev/null',
              '-o', '@OUTPUT@'])
  daemon_sources += custom_target(input: object, output: set + '.skel.h', capture: true,
    command: [bpftool, 'gen', 'skeleton', is_light ? '-L' : [], '@INPUT@', 'name',
              is_light ? set : set + '_skeleton'])
endforeach

daemon_sources += files('heap-probes.c', 'load.c', 'programs.c')
daemon_dependencies += libbpf
