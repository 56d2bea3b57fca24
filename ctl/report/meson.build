# Each script comes after those that it imports.
report_assets = custom_target(
  input: files(
    'web/page.html', 'web/theme.css', 'web/page.css', 'web/views.css', 'web/print.css',
    'web/numbers.js', 'web/data.js', 'web/memory-data.js', 'web/format.js', 'web/dom.js',
    'web/state.js', 'web/selection.js', 'web/certainty.js', 'web/growth.js', 'web/ranking.js',
    'web/frames.js', 'web/search-field.js', 'web/flame.js', 'web/flame-card.js', 'web/cpu.js',
    'web/mapped.js', 'web/plot.js', 'web/deaths.js', 'web/timeline.js', 'web/memory.js',
    'web/folding.js', 'web/mapping-details.js', 'web/picture.js', 'web/addresses.js',
    'web/cards.js', 'web/top-growth.js', 'web/top-cpu.js', 'web/summary.js', 'web/overview.js',
    'web/picker.js', 'web/main.js',
  ),
  output: 'report-assets.h',
  command: [find_program('embed.py'), '@OUTPUT@', '@INPUT@'],
)

ctl_sources += [report_assets, files(
  'boxes.c',
  'calltree.c',
  'comparison.c',
  'deaths.c',
  'downsampler.c',
  'entities.c',
  'gather.c',
  'holding-sums.c',
  'holdings.c',
  'map-sites.c',
  'mapping-history.c',
  'page-data.c',
  'page-memory.c',
  'page.c',
  'prescan.c',
  'report.c',
  'reservations.c',
  'series.c',
  'stale-files.c',
  'time-sums.c',
  'trends.c',
)]
