lib_sources += files('event.c', 'pool.c')
