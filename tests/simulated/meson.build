simulated_kernel = static_library('simulated-kernel', 'calls.c', 'proc.c', 'rings.c',
  dependencies: daemon_core)
