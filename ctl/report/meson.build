# Each script comes after those that it imports.
report_assets = custom_target(
  input: files(
    'web/page.html', 'web/theme.css', 'web/page.css', 'web/views.css',
    'web/data.js', 'web/format.js', 'web/dom.js', 'web/state.js', 'web/selection.js',
    'web/plot.js', 'web/timeline.js', 'web/memory.js', 'web/folding.js', 'web/addresses.js',
    'web/flame.js', 'web/profiles.js', 'web/overview.js', 'web/picker.js', 'web/main.js',
  ),
  output: 'report-assets.h',
  command: [find_program('embed.py'), '@OUTPUT@', '@INPUT@'],
)

ctl_sources += [report_assets, files(
  'boxes.c',
  'calltree.c',
  'cells.c',
  'census.c',
  'gather.c',
  'lives.c',
  'origins.c',
  'page-data.c',
  'page.c',
  'report.c',
  'samples.c',
  'series.c',
  'subjects.c',
)]
