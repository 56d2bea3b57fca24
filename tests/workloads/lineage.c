/*
 * lineage: starts processes in ways that are hard to follow. It reads lines of "COMMAND
 * [ARGUMENT]", and answers each with a pid.
 */
#include "workload.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static pid_t clone_with(struct clone_args request)
{
	request.exit_signal = SIGCHLD;

	pid_t child = (pid_t)syscall(SYS_clone3, &request, sizeof(request));
	REQUIRE(child >= 0);
	return child;
}

static void map_marker(const char *name)
{
	REQUIRE(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, memfd_create(name, 0), 0) != MAP_FAILED);
}

/* Maps a file called @name at each SIGUSR1. */
static _Noreturn void serve(const char *name)
{
	sigset_t set;
	int number;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	while (sigwait(&set, &number) == 0)
		map_marker(name);
	_exit(1);
}

/* Enough to fill a small ring, which is this CPU's for good. */
static pid_t flood(const char *unused)
{
	cpu_set_t here;

	(void)unused;
	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	REQUIRE(sched_setaffinity(0, sizeof(here), &here) == 0);
	for (int i = 0; i < 3000; i++)
		REQUIRE(munmap(map_anonymous(1, PROT_READ), PAGE) == 0);
	return getpid();
}

/* By a double fork, so that nothing in /proc tells where it came from. */
static pid_t start_daemon(const char *name)
{
	int ends[2];
	pid_t daemon;

	REQUIRE(pipe(ends) == 0);
	pid_t middle = fork();
	if (middle == 0) {
		daemon = fork();
		if (daemon == 0)
			serve(name);
		_exit(write(ends[1], &daemon, sizeof(daemon)) < 0);
	}
	REQUIRE(read(ends[0], &daemon, sizeof(daemon)) == sizeof(daemon));
	REQUIRE(waitpid(middle, NULL, 0) == middle);
	return daemon;
}

/* With the number that is given. It serves under that name. */
static pid_t start_as(const char *number)
{
	pid_t wanted = (pid_t)strtol(number, NULL, 10);
	pid_t child =
		clone_with((struct clone_args){ .set_tid = (uintptr_t)&wanted, .set_tid_size = 1 });

	if (child == 0)
		serve(number);
	return child;
}

static pid_t end_child(const char *number)
{
	pid_t child = (pid_t)strtol(number, NULL, 10);

	REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
	return child;
}

/* It is born in a cgroup, and is gone within a millisecond. */
static pid_t run_in(const char *directory)
{
	int fd = open(directory, O_RDONLY);
	pid_t child = clone_with((struct clone_args){ .flags = CLONE_INTO_CGROUP, .cgroup = fd });

	if (child == 0)
		_exit(0);
	REQUIRE(waitpid(child, NULL, 0) == child && close(fd) == 0);
	return child;
}

/* It maps "before", moves itself to a cgroup, maps "after", and is gone. */
static pid_t run_moving_to(const char *directory)
{
	pid_t child = fork();

	if (child == 0) {
		map_marker("before");
		REQUIRE(chdir(directory) == 0 &&
			write(open("cgroup.procs", O_WRONLY), "0", 1) == 1);
		map_marker("after");
		_exit(0);
	}
	REQUIRE(waitpid(child, NULL, 0) == child);
	return child;
}

/* So many separate pages will not be in any child. */
static pid_t keep_from_children(const char *count)
{
	size_t pages = 2 * strtoul(count, NULL, 10);
	char *start = map_anonymous(pages, PROT_READ | PROT_WRITE);

	for (size_t i = 0; i < pages; i += 2)
		REQUIRE(madvise(start + i * PAGE, PAGE, MADV_DONTFORK) == 0);
	return getpid();
}

static const struct {
	const char *name;
	pid_t (*run)(const char *);
} commands[] = {
	{ "as", start_as },	   { "daemon", start_daemon }, { "dontfork", keep_from_children },
	{ "end", end_child },	   { "flood", flood },	       { "in", run_in },
	{ "move", run_moving_to },
};

int main(void)
{
	char line[4096];
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigprocmask(SIG_BLOCK, &set, NULL);
	while (fgets(line, sizeof(line), stdin)) {
		char *argument = line, *name = strsep(&argument, " \n");
		size_t i = 0;

		while (i < COUNT(commands) && strcmp(name, commands[i].name) != 0)
			i++;
		say("%d",
		    i < COUNT(commands) ? commands[i].run(strsep(&argument, "\n")) : getpid());
	}
	return 0;
}
