executable('crash', 'crash.c', dependencies: public)
install_data('crash.c', install_dir: get_option('datadir') / 'doc/mmapd/examples')
