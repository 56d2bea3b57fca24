#include "sandbox/syscalls.h"

#include <linux/bpf.h>
#include <linux/fs.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "sandbox/sanitizer.h"

/* A call that is allowed if one argument, under a mask, has a value. */
struct condition {
	int call;
	unsigned argument;
	uint64_t mask, value;
};

/* Every process has these. Names that this architecture lacks are harmless. */
static const char reader_calls[] =
	"brk mmap mmap2 munmap mremap madvise getrandom exit exit_group restart_syscall "
	"clock_gettime clock_gettime64 pread64 sendmsg recvfrom alarm setitimer "
#if IS_SANITIZED
	/* The leak checker stops the threads with ptrace, from a process of its own. */
	"clone ptrace prctl wait4 getppid getdents readlink pipe pipe2 write prlimit64 getrlimit "
	"mprotect futex getpid gettid openat read close fstat newfstatat rt_sigprocmask "
	"sigaltstack "
#endif
	;

static const char launcher_calls[] = "recvmsg close seccomp set_robust_list";

/* Of the broker and the recorder. */
static const char common_calls[] =
	"mprotect futex futex_time64 set_robust_list rseq sched_yield sched_getaffinity getcpu "
	"rt_sigaction rt_sigprocmask rt_sigreturn sigreturn sigaltstack getpid gettid "
	"clock_getres gettimeofday time nanosleep clock_nanosleep clock_nanosleep_time64 "
	"open openat close read lseek _llseek fcntl fcntl64 getdents64 "
	"stat fstat fstat64 newfstatat fstatat64 statx fstatfs fstatfs64 sendto recvmsg shutdown";

static const char broker_calls[] =
	"perf_event_open kcmp openat2 readlinkat inotify_add_watch socketpair";

static const char recorder_calls[] =
	"readv preadv write writev pwrite64 pwritev dup dup2 dup3 pipe2 memfd_create "
	"fsync fdatasync sync_file_range ftruncate ftruncate64 fallocate fadvise64 fadvise64_64 "
	"flock mkdirat unlinkat renameat renameat2 linkat utimensat readlink readlinkat "
	"access faccessat faccessat2 "
	"poll ppoll ppoll_time64 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 "
	"eventfd2 signalfd4 timerfd_create timerfd_settime timerfd_settime64 timerfd_gettime "
	"rt_sigtimedwait wait4 waitid pidfd_open getsockopt setsockopt "
	"inotify_init1 inotify_rm_watch close_range seccomp "
	"uname sysinfo getrusage getrlimit ugetrlimit getpriority getppid "
	"getuid geteuid getgid getegid getuid32 geteuid32 getgid32 getegid32 capget";

static void release_filter(scmp_filter_ctx *filter)
{
	seccomp_release(*filter);
}

static int allow_names(scmp_filter_ctx filter, const char *names)
{
	while (*names) {
		size_t length = strcspn(names, " ");
		char name[32] = "";

		memcpy(name, names, MIN(length, sizeof(name) - 1));
		names += length + strspn(names + length, " ");

		int call = seccomp_syscall_resolve_name(name);
		int r = call == __NR_SCMP_ERROR ? 0
						: seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0);
		if (r < 0)
			return r;
	}
	return 0;
}

static int allow_if(scmp_filter_ctx filter, const struct condition *conditions, size_t n)
{
	for (size_t i = 0; i < n; i++) {
		const struct condition *each = &conditions[i];
		int r = seccomp_rule_add(
			filter, SCMP_ACT_ALLOW, each->call, 1,
			SCMP_CMP(each->argument, SCMP_CMP_MASKED_EQ, each->mask, each->value));
		if (r < 0)
			return r;
	}
	return 0;
}

#define PLAIN_FORK (CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD)

/* Allows a reader's calls, and these. With @has_threads, it allows the common ones too. */
static int load(const char *names, const struct condition *conditions, size_t n_conditions,
		bool has_threads)
{
	/* Threads, but no processes. libc falls back from clone3, whose flags cannot be seen. */
	const struct condition common[] = {
		{ SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD },
		{ SCMP_SYS(prctl), 0, UINT32_MAX, PR_SET_NAME },
		{ SCMP_SYS(tgkill), 0, UINT32_MAX, (uint64_t)getpid() },
	};
	_cleanup_(release_filter) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	if (!filter)
		return -ENOMEM;

	int r = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
	if (r == 0)
		r = allow_names(filter, reader_calls) ?: allow_names(filter, names);
	if (r == 0 && has_threads)
		r = allow_names(filter, common_calls)
			    ?: allow_if(filter, common, ARRAY_SIZE(common));
	if (r == 0)
		r = allow_if(filter, conditions, n_conditions);
	return r < 0 ? r : seccomp_load(filter);
}

int syscalls_limit_launcher(void)
{
	const struct condition conditions[] = {
		{ SCMP_SYS(clone), 0, UINT64_MAX, PLAIN_FORK },
		{ SCMP_SYS(prctl), 0, UINT32_MAX, PR_SET_NAME },
		{ SCMP_SYS(prctl), 0, UINT32_MAX, PR_SET_NO_NEW_PRIVS },
	};

	return load(launcher_calls, conditions, ARRAY_SIZE(conditions), false);
}

int syscalls_limit_reader(void)
{
	return load("", NULL, 0, false);
}

int syscalls_limit_broker(bool attaches_probes)
{
	/* Its programs are loaded by now. It can use them, but neither load nor find any other. */
	const struct condition conditions[] = {
		{ SCMP_SYS(bpf), 0, UINT32_MAX, BPF_RAW_TRACEPOINT_OPEN },
		{ SCMP_SYS(bpf), 0, UINT32_MAX, BPF_PROG_TEST_RUN },
		{ SCMP_SYS(bpf), 0, UINT32_MAX, BPF_OBJ_GET_INFO_BY_FD },
		{ SCMP_SYS(bpf), 0, UINT32_MAX, BPF_MAP_LOOKUP_ELEM },
		{ SCMP_SYS(bpf), 0, UINT32_MAX, BPF_MAP_UPDATE_ELEM },
		{ SCMP_SYS(bpf), 0, UINT32_MAX, BPF_MAP_LOOKUP_AND_DELETE_ELEM },
		{ SCMP_SYS(ioctl), 1, UINT32_MAX, PERF_EVENT_IOC_SET_BPF },
		{ SCMP_SYS(ioctl), 1, UINT32_MAX, PERF_EVENT_IOC_ENABLE },
		{ SCMP_SYS(bpf), 0, UINT32_MAX, BPF_LINK_CREATE }, /* Only for --heap. */
	};

	return load(broker_calls, conditions, ARRAY_SIZE(conditions) - !attaches_probes, true);
}

int syscalls_limit_recorder(pid_t command_pid)
{
	const struct condition conditions[] = {
		/* perf's requests, and so none of a terminal's. */
		{ SCMP_SYS(ioctl), 1, _IOC_TYPEMASK << _IOC_TYPESHIFT,
		  _IOC_TYPE(PERF_EVENT_IOC_ENABLE) << _IOC_TYPESHIFT },
		{ SCMP_SYS(ioctl), 1, UINT32_MAX, FS_IOC_GETVERSION },
		/* For sd_notify(). There is no connect(). */
		{ SCMP_SYS(socket), 0, UINT32_MAX, AF_UNIX },
		{ SCMP_SYS(setpriority), 0, UINT32_MAX, PRIO_PROCESS },
		/* For symbols/confined.c: a plain fork(), and what the child confines itself with.
		 */
		{ SCMP_SYS(clone), 0, UINT64_MAX, PLAIN_FORK },
		{ SCMP_SYS(prlimit64), 0, UINT32_MAX, 0 },
		{ SCMP_SYS(prctl), 0, UINT32_MAX, PR_SET_NO_NEW_PRIVS },
		{ SCMP_SYS(prctl), 0, UINT32_MAX, PR_SET_PDEATHSIG },
		{ SCMP_SYS(prctl), 0, UINT32_MAX, PR_SET_DUMPABLE },
		{ SCMP_SYS(kill), 0, UINT32_MAX, (uint64_t)(command_pid ? command_pid : getpid()) },
	};

	return load(recorder_calls, conditions, ARRAY_SIZE(conditions), true);
}
