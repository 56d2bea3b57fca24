subdir('synthetic')
subdir('unit')
subdir('workloads')
