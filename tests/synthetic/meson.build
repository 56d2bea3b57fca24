synthetic = declare_dependency(
  link_with: static_library('synthetic', 'host.c', 'mock-daemon.c', dependencies: core),
  include_directories: '.',
  dependencies: core,
)
executable('synthesize', 'main.c', dependencies: synthetic)
executable('narrate', 'narrate.c', dependencies: synthetic)
executable('source-lines', 'source-lines.c', dependencies: core)
