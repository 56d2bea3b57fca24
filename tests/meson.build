subdir('synthetic')
subdir('fuzz')
subdir('unit')
subdir('workloads')
