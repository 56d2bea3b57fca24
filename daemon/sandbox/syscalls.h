/* The seccomp filters. A call that is not listed fails with ENOSYS, which libc can cope with. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

int syscalls_limit_broker(bool attaches_probes);
int syscalls_limit_recorder(pid_t command_pid);
int syscalls_limit_launcher(void);

/* On top of the launcher's filter. */
int syscalls_limit_reader(void);
