ctl_sources += files(
  'address-text.c',
  'ending-account.c',
  'ending-text.c',
  'event-json.c',
  'event-text.c',
  'fields.c',
  'growth-table.c',
  'json.c',
  'output.c',
  'stacks.c',
  'top-table.c',
)
ctl_dependencies += dependency('smartcols')
