ctl_sources += files(
  'clickhouse.c',
  'http.c',
  'labels.c',
  'objects.c',
  'pass.c',
  'position.c',
  'profiles.c',
  'question.c',
  'rollup.c',
  'schema.c',
  'tags.c',
  'to-clickhouse.c',
  'to-pyroscope.c',
  'turnout.c',
  'where.c',
  'window.c',
)
ctl_sources += custom_target(
  input: 'pyroscope.proto',
  output: ['pyroscope.pb-c.c', 'pyroscope.pb-c.h'],
  command: protoc_command + ['pyroscope.proto'],
)
ctl_dependencies += [dependency('libcurl'), cc.find_library('m')]
