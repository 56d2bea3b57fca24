prefix = get_option('prefix')
directories = {
  'bindir': prefix / get_option('bindir'),
  'sbindir': prefix / get_option('sbindir'),
  'sysconfdir': prefix / get_option('sysconfdir'),
}

foreach unit : ['mmapd.service', 'mmapd-ship.service']
  configure_file(input: unit + '.in', output: unit, configuration: directories,
    install_dir: 'lib/systemd/system')
endforeach
install_data('sysusers.conf', rename: 'mmapd.conf', install_dir: 'lib/sysusers.d')
install_data('alerts.yml', 'daemonset.yml',
  install_dir: get_option('datadir') / 'doc/mmapd/examples')
meson.add_install_script('install-config', files('mmapd.conf'),
  directories['sysconfdir'] / 'mmapd.conf')

foreach program : ['mmapd', 'mmapctl']
  install_data('completion.bash', rename: program,
    install_dir: get_option('datadir') / 'bash-completion/completions')
endforeach
