ctl_sources += files(
  'export.c',
  'folded.c',
  'gzip.c',
  'kernel.c',
  'memory-profiles.c',
  'perf-file.c',
  'perf.c',
  'pprof.c',
  'stand-ins.c',
)
pprof_sources = custom_target(
  input: 'pprof.proto',
  output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
  command: protoc_command + ['pprof.proto'],
)
ctl_sources += pprof_sources
ctl_dependencies += [dependency('libprotobuf-c'), dependency('libsystemd'), dependency('zlib')]
