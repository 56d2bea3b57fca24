ctl_sources += files(
  'chunk.c',
  'clickhouse.c',
  'host-coverage.c',
  'http.c',
  'labels.c',
  'objects.c',
  'position.c',
  'profiles.c',
  'query.c',
  'rollup.c',
  'schema.c',
  'shards.c',
  'shipper.c',
  'tags.c',
  'to-clickhouse.c',
  'to-pyroscope.c',
  'where.c',
)
ctl_sources += custom_target(
  input: 'pyroscope.proto',
  output: ['pyroscope.pb-c.c', 'pyroscope.pb-c.h'],
  command: protoc_command + ['pyroscope.proto'],
)
ctl_dependencies += [dependency('libcurl'), cc.find_library('m')]
