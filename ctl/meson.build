ctl_sources = files('arguments.c', 'command-table.c')
ctl_dependencies = [core]
ctl_includes = include_directories('.')
protoc_command = [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@']
subdir('cli')
subdir('output')
subdir('export')
subdir('report')
subdir('fleet')
subdir('commands')

mmapctl = executable('mmapctl', 'main.c', ctl_sources,
  include_directories: ctl_includes, dependencies: ctl_dependencies, install: true)
