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

# These make the page of a struct report. The others fill one from a log.
report_page_sources = files('calltree.c', 'cells.c', 'encoder.c', 'page.c', 'report.c')

ctl_sources += [report_assets, report_page_sources, files(
  'boxes.c',
  'census.c',
  'gather.c',
  'lives.c',
  'origins.c',
  'samples.c',
  'series.c',
  'subjects.c',
)]
