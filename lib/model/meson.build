lib_sources += files('describe.c', 'model.c', 'space.c')
