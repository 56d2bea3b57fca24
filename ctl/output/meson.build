ctl_sources += files(
  'event-json.c',
  'event-text.c',
  'fields.c',
  'json.c',
  'output.c',
  'stacks.c',
  'top-table.c',
)
ctl_dependencies += dependency('smartcols')
