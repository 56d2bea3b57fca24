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

bpf_objects = []
foreach name : ['scope', 'mmap-lock', 'tasks', 'faults']
  bpf_objects += custom_target(input: name + '.bpf.c', output: name + '.bpf.o',
    depfile: name + '.bpf.d',
    command: [clang, bpf_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
endforeach
bpf_linked = custom_target(input: bpf_objects, output: 'mmapd.bpf.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'])

daemon_sources += [
  files('programs.c'),
  custom_target(input: bpf_linked, output: 'skeleton.h', capture: true,
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'mmapd']),
]
daemon_dependencies += libbpf
