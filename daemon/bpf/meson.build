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
  '-idirafter', '/usr/include' / run_command(cc.cmd_array(), '-print-multiarch',
    check: false).stdout().strip(),
]

bpf_usual = ['scope', 'mmap-lock', 'tasks', 'deaths', 'samples']
bpf_usual += (host_machine.cpu_family() == 'x86_64' ? ['faults'] : [])
bpf_objects = {}
foreach name : bpf_usual + ['rwsem', 'heap', 'names']
  bpf_objects += {name: custom_target(input: name + '.bpf.c', output: name + '.bpf.o',
    depfile: name + '.bpf.d',
    command: [clang, bpf_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])}
endforeach

# A light skeleton loads all its programs or none, so there is one with fentry and one without.
foreach set, names : {'usual': bpf_usual, 'with_fentry': bpf_usual + 'rwsem'}
  inputs = []
  foreach name : names
    inputs += bpf_objects[name]
  endforeach
  linked = custom_target(input: inputs, output: set + '.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'])
  daemon_sources += custom_target(input: linked, output: set + '.skel.h', capture: true,
    command: [bpftool, 'gen', 'skeleton', '-L', '@INPUT@', 'name', set])
endforeach

# libbpf loads these itself. The running kernel decides how the first are attached, and a light
# skeleton cannot have the constant string of the second.
foreach name : ['heap', 'names']
  daemon_sources += custom_target(input: bpf_objects[name], output: name + '.skel.h', capture: true,
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', name + '_skeleton'])
endforeach

daemon_sources += files('heap-probes.c', 'load.c', 'programs.c')
daemon_dependencies += libbpf
