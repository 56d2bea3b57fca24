synthetic = declare_dependency(
  link_with: static_library('synthetic', 'host.c', 'scribe.c', dependencies: core),
  include_directories: '.',
  dependencies: core,
)
executable('synthesize', 'main.c', dependencies: synthetic)
executable('narrate', 'narrate.c', dependencies: synthetic)
