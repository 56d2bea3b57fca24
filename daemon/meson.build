daemon_sources = []
daemon_dependencies = [core, threads]
daemon_includes = include_directories('.')
subdir('util')
subdir('sandbox')
subdir('bpf')
subdir('broker')
subdir('drain')
subdir('decode')
subdir('order')
subdir('attach')
subdir('snapshot')
subdir('files')
subdir('unwind')
subdir('runtimes')
subdir('heap')
subdir('track')
subdir('recorder')
subdir('service')

# Everything but main(), so that the unit tests can link it.
daemon_core = declare_dependency(
  link_with: static_library('mmapd-daemon', daemon_sources,
    include_directories: daemon_includes, dependencies: daemon_dependencies),
  include_directories: daemon_includes,
  dependencies: daemon_dependencies,
)

mmapd = executable('mmapd', 'main.c', dependencies: daemon_core,
  install: true, install_dir: get_option('sbindir'))
