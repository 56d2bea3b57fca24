daemon_sources += files(
  'say.c',
  'work-queue.c',
)
