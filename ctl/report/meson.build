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
  'downsampler.c',
  'entities.c',
  'gather.c',
  'map-sites.c',
  'mapping-history.c',
  'page-data.c',
  'page.c',
  'prescan.c',
  'report.c',
  'series.c',
  'time-sums.c',
)]
