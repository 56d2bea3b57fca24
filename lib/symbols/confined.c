#include "symbols/confined.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"

#define NOBODY 65534
#define READ_STEP (64 * KIB)
#define CANCEL_CHECK_MSEC 100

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

static int limit_calls(int answer_fd)
{
	const int calls[] = { SCMP_SYS(brk),	 SCMP_SYS(mmap),      SCMP_SYS(munmap),
			      SCMP_SYS(mremap),	 SCMP_SYS(mprotect),  SCMP_SYS(madvise),
			      SCMP_SYS(pread64), SCMP_SYS(fstat),     SCMP_SYS(futex),
			      SCMP_SYS(sysinfo), SCMP_SYS(getrandom), SCMP_SYS(exit_group) };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int r = filter ? 0 : -ENOMEM;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(calls); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
	/* libelf checks its descriptor, and glibc spells fstat() with an empty path. */
	return r ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(write), 1, SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)answer_fd))
		?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, F_GETFD))
		?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 1, SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH))
		?: seccomp_load(filter);
}

static int run_child(const struct confined_task *task, const struct confinement *confinement,
		     int answer_fd)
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

	int r = close_others(task, answer_fd) ?: limit_memory(confinement->memory) ?: limit_calls(answer_fd)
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

int confined_run(const struct confined_task *task, struct confinement *confinement,
		 struct buffer *answer)
{
	struct rusage usage = { 0 };
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	pid_t child = fork();
	if (child == 0)
		_exit(run_child(task, confinement, ends[1]) < 0);

	int r = child < 0 ? -errno : 0;
	close(ends[1]);
	if (r == 0)
		r = read_answer(ends[0], task->answer_size_max, confinement, answer);
	close(ends[0]);
	/* One that is left running dies with this thread. */
	if (child > 0 && r != -ECANCELED)
		wait4(child, NULL, 0, &usage);
	confinement->cpu_time +=
		(uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
		(uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * USEC;
	return r;
}
