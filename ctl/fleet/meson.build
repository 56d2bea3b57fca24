ctl_sources += files(
  'batch.c',
  'chunk.c',
  'clickhouse.c',
  'crashes.c',
  'doubts.c',
  'growth.c',
  'history-rows.c',
  'holdings.c',
  'host-coverage.c',
  'http.c',
  'labels.c',
  'objects.c',
  'otlp-dictionary.c',
  'position.c',
  'profiles.c',
  'pusher.c',
  'query.c',
  'rollup.c',
  'schema.c',
  'shards.c',
  'shipper.c',
  'signature.c',
  'string-array.c',
  'tags.c',
  'to-clickhouse.c',
  'to-otlp.c',
  'to-pyroscope.c',
  'where.c',
)
foreach name : ['otlp', 'pyroscope']
  ctl_sources += custom_target(
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: protoc_command + [name + '.proto'],
  )
endforeach
ctl_dependencies += [dependency('libcurl'), cc.find_library('m')]
