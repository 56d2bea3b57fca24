lib_sources += files('describe.c', 'mapping.c', 'model.c', 'space.c', 'tree.c')
