/*
 * scenes NAME [ARGUMENT…]: acts out one case that is hard to record. Wherever there is something
 * to see, it prints a pid and some numbers, and waits for a line. It ends by printing "end".
 */
#include "workload.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define READ_WRITE (PROT_READ | PROT_WRITE)

static char *self, **arguments;

static void show_of(pid_t pid, const void *address)
{
	say("%d %p %d", pid, address ? address : &self, gettid());
	if (!await_line())
		_exit(0);
}

static void show(const void *address)
{
	show_of(getpid(), address);
}

static void finish(void)
{
	say("end");
	await_line();
	_exit(0);
}

static void reap(pid_t child)
{
	int status;

	REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* Leaves a hole, so that neither a missed map nor a missed unmap goes unseen. */
static char *change_something(void)
{
	char *start = map_anonymous(9, PROT_READ | PROT_EXEC);

	REQUIRE(munmap(start + 2 * PAGE, 3 * PAGE) == 0);
	return start;
}

static void plain(void)
{
	show(NULL);
	show(change_something());
}

static void child_ends(void)
{
	plain();
	_exit(0);
}

static void exec_program(void)
{
	show(change_something());
	REQUIRE(execv(arguments[0], arguments) == 0);
}

static void *exec_self(void *unused)
{
	change_something();
	REQUIRE(execl(self, self, "plain", NULL) == 0);
	return unused;
}

static void exec_from_thread(void)
{
	show(NULL);
	pthread_join(start_thread(exec_self, NULL), NULL);
}

static void exec_with_huge_argv(const char *program)
{
	static char word[100000];

	memset(word, 'x', sizeof(word) - 1);
	execl(program, program, "plain", word, word, word, word, NULL);
}

static void huge_argv(void)
{
	exec_with_huge_argv(self);
	REQUIRE(!"reached");
}

/* The arguments are copied to the new stack before the file turns out to be no program. */
static void failed_exec(void)
{
	int fd = memfd_create("no-program", 0);
	char path[32];

	REQUIRE(write(fd, "text", 4) == 4);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	REQUIRE(open(path, O_RDONLY) >= 0);
	exec_with_huge_argv(path);
	REQUIRE(errno == ENOEXEC);
	plain();
}

static int change_shared_space(void *then_exec)
{
	show(change_something());
	show_of(getppid(), NULL);
	if (then_exec)
		execl(self, self, "child-ends", NULL);
	return 0;
}

static void share_space(int flags, bool then_exec)
{
	char *stack = map_anonymous(64, READ_WRITE) + 64 * PAGE;

	reap(clone(change_shared_space, stack, flags | SIGCHLD, then_exec ? stack : NULL));
	plain();
}

static void vfork_and_exec(void)
{
	share_space(CLONE_VM | CLONE_VFORK, true);
}

static void clone_vm(void)
{
	share_space(CLONE_VM, false);
}

static void spawn(void)
{
	pid_t child;

	REQUIRE(!posix_spawn(&child, self, NULL, NULL, (char *[]){ self, "child-ends", NULL },
			     NULL));
	reap(child);
	plain();
}

static void fork_and_diverge(void)
{
	char *start = change_something();
	pid_t child = fork();

	if (child == 0) {
		REQUIRE(munmap(start, PAGE) == 0);
		child_ends();
	}
	reap(child);
	plain();
}

static void dontfork(void)
{
	char *start = map_anonymous(8, READ_WRITE);

	REQUIRE(madvise(start + 2 * PAGE, 4 * PAGE, MADV_DONTFORK) == 0);
	REQUIRE(madvise(start + 3 * PAGE, PAGE, MADV_DOFORK) == 0);
	fork_and_diverge();
}

static void *outlive_leader(void *leader)
{
	pthread_join(*(pthread_t *)leader, NULL);
	plain();
	finish();
	return NULL;
}

static void leader_exits(void)
{
	static pthread_t leader;

	leader = pthread_self();
	start_thread(outlive_leader, &leader);
	pthread_exit(NULL);
}

static void *map_as_thread(void *tid)
{
	*(pid_t *)tid = gettid();
	show(change_something());
	return NULL;
}

/* A thread, and then two processes, have the same number. */
static void reused_id(void)
{
	pid_t id;

	pthread_join(start_thread(map_as_thread, &id), NULL);
	for (int i = 0; i < 2; i++) {
		struct clone_args request = { .exit_signal = SIGCHLD,
					      .set_tid = (uintptr_t)&id,
					      .set_tid_size = 1 };
		pid_t child;

		change_something();
		/* A thread's number is freed a little after it can be joined. */
		while ((child = syscall(SYS_clone3, &request, sizeof(request))) < 0)
			REQUIRE(errno == EEXIST);
		if (child == 0) {
			show(change_something());
			_exit(0);
		}
		reap(child);
	}
}

static void fail_to_replace(int fd)
{
	char *start = map_anonymous(5, READ_WRITE);

	REQUIRE(mmap(start + PAGE, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED);
	show(start);
}

/* Refused at once, the call spares what was there. Refused by the file, it has destroyed it. */
static void failed_fixed(void)
{
	fail_to_replace(-1);
	fail_to_replace(open("/sys/devices/system/cpu/online", O_RDONLY));
}

/* Some kernels clear the destination before they find that the source cannot grow. */
static void failed_move(void)
{
	char *source = change_something(), *target = map_anonymous(12, READ_WRITE);

	REQUIRE(mremap(source, 4 * PAGE, 6 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target) ==
		MAP_FAILED);
	show(target);
}

/* Each call may fail, as kernels differ. Whatever it leaves behind must be in the log. */
static void odd_moves(void)
{
	const int fixed = MREMAP_MAYMOVE | MREMAP_FIXED;
	char *pieces = change_something(), *target = map_anonymous(20, PROT_READ);

	show(mremap(pieces, 9 * PAGE, 9 * PAGE, fixed, target)); /* Two VMAs and a hole. */
	pieces = map_anonymous(8, READ_WRITE);
	show(mremap(pieces, 4 * PAGE, 4 * PAGE, fixed | MREMAP_DONTUNMAP, target + 10 * PAGE));
	show(mremap(pieces, 4 * PAGE, 4 * PAGE, fixed, pieces + 2 * PAGE)); /* They overlap. */
	show(mremap(pieces, 2 * PAGE, 6 * PAGE, fixed, pieces + 2 * PAGE));
	REQUIRE(munmap(target, 4 * PAGE) == 0);
	show(mremap(pieces + 4 * PAGE, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, target));
	/* So large that the kernel aligns it to a huge page. */
	show(mremap(pieces + 2 * PAGE, PAGE, 2048 * PAGE, MREMAP_MAYMOVE));

	/* Locked pages are populated afterwards, under the read lock. */
	pieces = map_anonymous(2, READ_WRITE);
	REQUIRE(mlock(pieces, PAGE) == 0);
	show(mremap(pieces, PAGE, 3 * PAGE, MREMAP_MAYMOVE));
}

static void replace(char *start, size_t pages, int protection)
{
	REQUIRE(mmap(start, pages * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		     0) == start);
}

/* These look like nothing, like an mprotect, and like a smaller mmap. */
static void fixed_over_alike(void)
{
	char *start = map_anonymous(16, PROT_EXEC);

	replace(start + PAGE, 1, PROT_EXEC);
	replace(start + 3 * PAGE, 1, READ_WRITE);
	REQUIRE(munmap(start + 7 * PAGE, PAGE) == 0);
	replace(start + 6 * PAGE, 3, PROT_EXEC);
	show(start);
}

/* The pages before the hole keep their new permissions. */
static void failed_mprotect(void)
{
	char *start = change_something();

	REQUIRE(mprotect(start + PAGE, 8 * PAGE, PROT_NONE) < 0);
	show(start);
}

static void aio(void)
{
	unsigned long context = 0;

	REQUIRE(syscall(SYS_io_setup, 8, &context) == 0);
	show((void *)context);
	REQUIRE(syscall(SYS_io_destroy, context) == 0);
	show((void *)context);
}

static void huge_munmaps(void)
{
	size_t length = (size_t)1 << 30;
	char *start = map_anonymous(length / PAGE, PROT_NONE);

	REQUIRE(munmap(start + PAGE, length - 3 * PAGE) == 0);
	show(start);
	REQUIRE(munmap(start, SIZE_MAX / 2) < 0);
	show(start);
	REQUIRE(munmap(start, length) == 0);
	show(start);
	REQUIRE(munmap(start, length) == 0);
	show(start);
}

static void stacks_grow(void)
{
	char *reserved = map_anonymous(1024, PROT_NONE);
	volatile char *top = reserved + 1023 * PAGE, *frame = __builtin_frame_address(0);

	REQUIRE(munmap(reserved, 1024 * PAGE) == 0);
	REQUIRE(mmap((char *)top, PAGE, READ_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1, 0) == top);
	for (size_t i = 1; i <= 200; i++)
		*(top - i * PAGE) = *(frame - i * PAGE);
	show(reserved);
}

/* These calls split lines without a record, and change nothing that exactness covers. */
static void silent_splits(void)
{
	char *start = map_anonymous(16, READ_WRITE);

	REQUIRE(madvise(start + PAGE, 2 * PAGE, MADV_DONTDUMP) == 0);
	REQUIRE(mlock(start + 5 * PAGE, PAGE) == 0);
	show(start);
	REQUIRE(mprotect(start, 8 * PAGE, PROT_READ) == 0);
	show(start);
}

static void remapped_pages(void)
{
	int fd = memfd_create("pages", 0);

	REQUIRE(ftruncate(fd, 8 * PAGE) == 0);
	char *start = mmap(NULL, 4 * PAGE, READ_WRITE, MAP_SHARED, fd, 0);
	REQUIRE(remap_file_pages(start + PAGE, PAGE, 0, 6, 0) == 0);
	show(start);
}

static void libraries(void)
{
	for (char **path = arguments; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);

		REQUIRE(library);
		void *function = dlsym(library, "function");
		show(function);
		REQUIRE(dlclose(library) == 0);
		show(function);
	}
}

static void files(void)
{
	for (char **path = arguments; *path; path++)
		REQUIRE(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open(*path, O_RDONLY), 0) !=
			MAP_FAILED);
	plain();
}

static const struct {
	const char *name;
	void (*act)(void);
} scenes[] = {
	{ "aio", aio },
	{ "child-ends", child_ends },
	{ "clone-vm", clone_vm },
	{ "dontfork", dontfork },
	{ "exec", exec_program },
	{ "exec-from-thread", exec_from_thread },
	{ "failed-exec", failed_exec },
	{ "failed-fixed", failed_fixed },
	{ "failed-move", failed_move },
	{ "failed-mprotect", failed_mprotect },
	{ "files", files },
	{ "fixed-over-alike", fixed_over_alike },
	{ "fork", fork_and_diverge },
	{ "huge-argv", huge_argv },
	{ "huge-munmaps", huge_munmaps },
	{ "leader-exits", leader_exits },
	{ "libraries", libraries },
	{ "odd-moves", odd_moves },
	{ "plain", plain },
	{ "remapped-pages", remapped_pages },
	{ "reused-id", reused_id },
	{ "silent-splits", silent_splits },
	{ "spawn", spawn },
	{ "stacks-grow", stacks_grow },
	{ "vfork", vfork_and_exec },
};

int main(int argc, char **argv)
{
	REQUIRE(argc >= 2);
	self = argv[0];
	arguments = argv + 2;
	for (size_t i = 0; i < COUNT(scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].act();
			finish();
		}
	}
	errx(2, "there is no scene %s", argv[1]);
}
