#include "service/cgroup-namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/pidfd.h>

#include "base/io.h"
#include "util/say.h"

void cgroup_namespace_leave(void)
{
	_cleanup_(buffer_done) struct buffer cgroups = { 0 };

	read_file_at(AT_FDCWD, "/proc/1/cgroup", 64 * KIB, &cgroups);
	if (!strstr(buffer_string(&cgroups) ?: "", ":/.."))
		return;

	_cleanup_close_ int init_fd = pidfd_open(1, 0);
	if (init_fd < 0 || setns(init_fd, CLONE_NEWCGROUP) < 0)
		say_warning("pods and memory limits will be missing: cannot join init's cgroup "
			    "namespace: %m; give mmapd CAP_SYS_ADMIN and CAP_SYS_PTRACE");
}
