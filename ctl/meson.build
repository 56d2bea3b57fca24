ctl_sources = files(
  'arguments.c',
  'at.c',
  'catalog.c',
  'command.c',
  'destination.c',
  'event-json.c',
  'event-text.c',
  'events.c',
  'faults.c',
  'fields.c',
  'growth.c',
  'maps.c',
  'message.c',
  'objects.c',
  'output.c',
  'ps.c',
  'reading.c',
  'resolve.c',
  'samples.c',
  'stacks.c',
  'status.c',
  'symbols.c',
  'top.c',
  'usage.c',
  'verify.c',
)
ctl_dependencies = [core, dependency('smartcols')]
ctl_includes = include_directories('.')
subdir('export')
subdir('report')
subdir('fleet')

mmapctl = executable('mmapctl', 'main.c', ctl_sources,
  include_directories: ctl_includes, dependencies: ctl_dependencies, install: true)
