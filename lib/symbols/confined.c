#include "symbols/confined.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"

#define NOBODY 65534
#define READ_STEP (64 * KIB)
#define CANCEL_CHECK_MSEC 100
#define FORKS_MAX 8

struct call_filter {
	struct sock_filter instructions[PIPE_BUF / sizeof(struct sock_filter)];
	unsigned short n;
};

static int close_others(const struct confined_task *task, int answer_fd)
{
	const int kept[] = { task->fds[0], task->fds[1], answer_fd };

	for (unsigned first = 0;;) {
		unsigned next = UINT_MAX;

		for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
			if ((unsigned)kept[i] >= first)
				next = MIN(next, (unsigned)kept[i]);
		if (next > first && close_range(first, next - 1, 0) < 0)
			return -errno;
		if (next == UINT_MAX)
			return 0;
		first = next + 1;
	}
}

/* Without /proc, what was inherited shows only in the lowest limit under which @room still fits. */
static int limit_memory(uint64_t room)
{
	struct rlimit limit;
	uint64_t too_low = 0;

	if (getrlimit(RLIMIT_DATA, &limit) < 0)
		return -errno;
	for (uint64_t step = UINT64_C(1) << 47; step >= MIB; step /= 2) {
		limit.rlim_cur = too_low + step;
		if (setrlimit(RLIMIT_DATA, &limit) < 0)
			continue;

		void *fits = mmap(NULL, room, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (fits == MAP_FAILED)
			too_low += step;
		else
			munmap(fits, room);
	}
	limit.rlim_cur = limit.rlim_max = MIN(too_low + MIB, limit.rlim_max);
	return setrlimit(RLIMIT_DATA, &limit) < 0 ? -errno : 0;
}

static int add_futex_rule(scmp_filter_ctx filter, uint32_t action, scmp_datum_t operation)
{
	return seccomp_rule_add(filter, action, SCMP_SYS(futex), 1,
				SCMP_A1(SCMP_CMP_MASKED_EQ, (uint32_t)FUTEX_CMD_MASK, operation));
}

/*
 * A lock that another thread held at the fork is never released in the child. glibc guards its own
 * against that, but the sanitizers' allocators do not. So a child that waits dies of SIGSYS.
 */
static int forbid_waiting(scmp_filter_ctx filter)
{
	int r = seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(sched_yield), 0);

	r = r ?: add_futex_rule(filter, SCMP_ACT_KILL_PROCESS, FUTEX_WAIT);
	r = r ?: add_futex_rule(filter, SCMP_ACT_KILL_PROCESS, FUTEX_WAIT_BITSET);
	return r ?: add_futex_rule(filter, SCMP_ACT_ALLOW, FUTEX_WAKE);
}

static int add_rules(scmp_filter_ctx filter, int answer_fd)
{
	const int calls[] = { SCMP_SYS(brk),	   SCMP_SYS(mmap),	SCMP_SYS(munmap),
			      SCMP_SYS(mremap),	   SCMP_SYS(mprotect),	SCMP_SYS(madvise),
			      SCMP_SYS(pread64),   SCMP_SYS(fstat),	SCMP_SYS(sysinfo),
			      SCMP_SYS(getrandom), SCMP_SYS(exit_group) };
	int r = forbid_waiting(filter);

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(calls); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
	/* libelf checks its descriptor, and glibc spells fstat() with an empty path. */
	return r ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(write), 1, SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)answer_fd))
		?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, F_GETFD))
		?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 1, SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH));
}

/* Before the fork, since libseccomp allocates. It exports only to a descriptor: the idle pipe. */
static int compile_filter(const int ends[2], struct call_filter *ret)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	if (!filter)
		return -ENOMEM;

	int r = add_rules(filter, ends[1]) ?: seccomp_export_bpf(filter, ends[1]);
	seccomp_release(filter);
	if (r < 0)
		return r;

	ssize_t size = read(ends[0], ret->instructions, sizeof(ret->instructions));
	if (size < 0)
		return -errno;
	ret->n = (unsigned short)((size_t)size / sizeof(struct sock_filter));
	return 0;
}

static int limit_calls(struct call_filter *filter)
{
	struct sock_fprog program = { filter->n, filter->instructions };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
		return -errno;
	return 0;
}

static int run_child(const struct confined_task *task, const struct confinement *confinement,
		     struct call_filter *filter, int answer_fd)
{
	struct rlimit cpu = { confinement->cpu_seconds, confinement->cpu_seconds };
	struct buffer answer = { 0 };

	/* In a user namespace there may be no other user. The filter holds all the same. */
	if (confinement->leaves_root && geteuid() == 0 && setgroups(0, NULL) == 0 &&
	    setresgid(NOBODY, NOBODY, NOBODY) == 0 && setresuid(NOBODY, NOBODY, NOBODY) < 0)
		return -errno;
	prctl(PR_SET_NAME, "mmapd-lines");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_DUMPABLE, 0);
	setrlimit(RLIMIT_CPU, &cpu); /* It fails only if the limit is lower already. */

	int r = close_others(task, answer_fd) ?: limit_memory(confinement->memory) ?: limit_calls(filter)
		?: task->run(task->context, &answer);
	return r < 0 || answer.failed ? -EIO : write_all(answer_fd, answer.data, answer.size);
}

static int read_answer(int fd, size_t limit, const struct confinement *confinement,
		       struct buffer *answer)
{
	while (!confinement->is_cancelled || !confinement->is_cancelled(confinement->context)) {
		if (poll(&(struct pollfd){ fd, POLLIN }, 1, CANCEL_CHECK_MSEC) <= 0)
			continue;

		uint8_t *room = buffer_room(answer, READ_STEP);
		if (!room)
			return -ENOMEM;
		ssize_t n = read(fd, room, READ_STEP);
		if (n <= 0)
			return n < 0 ? -errno : 0;
		answer->size += (size_t)n;
		if (answer->size > limit)
			return -EFBIG;
	}
	return -ECANCELED;
}

/* Returns -EDEADLK if the child met a lock that was held at the fork. */
static int run_once(const struct confined_task *task, struct confinement *confinement,
		    struct buffer *answer)
{
	struct rusage usage = { 0 };
	struct call_filter filter;
	int ends[2], status = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;

	int r = compile_filter(ends, &filter);
	pid_t child = r < 0 ? -1 : fork();
	if (child == 0)
		_exit(run_child(task, confinement, &filter, ends[1]) < 0);
	if (r == 0 && child < 0)
		r = -errno;
	close(ends[1]);
	if (r == 0)
		r = read_answer(ends[0], task->answer_size_max, confinement, answer);
	close(ends[0]);
	/* One that is left running dies with this thread. */
	if (child > 0 && r != -ECANCELED)
		wait4(child, &status, 0, &usage);
	confinement->cpu_time +=
		(uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
		(uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * USEC;
	return r == 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS ? -EDEADLK : r;
}

int confined_run(const struct confined_task *task, struct confinement *confinement,
		 struct buffer *answer)
{
	size_t size = answer->size;
	int r = -EDEADLK;

	for (int forks = 0; r == -EDEADLK && forks < FORKS_MAX; forks++) {
		answer->size = size;
		r = run_once(task, confinement, answer);
	}
	return r;
}
