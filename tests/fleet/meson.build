executable('simulate', 'simulate.c', dependencies: synthetic)
