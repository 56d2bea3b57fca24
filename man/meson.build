# Each NAME.SECTION is built from NAME.SECTION.scd.
manuals = [
  'libmmapd.3',
  'mmapctl.1',
  'mmapd-log.5',
  'mmapd.8',
  'mmapd.conf.5',
]

scdoc = find_program('scdoc', required: get_option('manuals'))
if scdoc.found()
  foreach page : manuals
    custom_target(page, input: page + '.scd', output: page, command: scdoc, feed: true,
      capture: true, install: true,
      install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
  endforeach
endif
