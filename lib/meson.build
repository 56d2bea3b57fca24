# A folder is a layer, and uses only those before it. tools/layers.py checks that.
lib_sources = []
lib_dependencies = [xxhash, zstd]
lib_includes = include_directories('.', '../include')
subdir('base')
subdir('event')
subdir('model')
subdir('log')
subdir('symbols')
subdir('time')
subdir('replay')
subdir('profile')
subdir('answers')

core = declare_dependency(
  link_with: static_library('mmapd-core', lib_sources,
    include_directories: lib_includes, dependencies: lib_dependencies, pic: true),
  include_directories: lib_includes,
  dependencies: lib_dependencies,
)

subdir('public')
