/* Ends in the way that its argument names. It prints its pid first. */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#if __has_attribute(noipa)
#define KEPT __attribute__((noipa))
#else
#define KEPT __attribute__((noinline))
#endif
#define MIB ((size_t)1 << 20)

static sigjmp_buf recovery;
static char *const *arguments;

KEPT static void write_to(char *address)
{
	*(volatile char *)address = 1;
}

KEPT static void write_to_null(void)
{
	write_to((char *)24); /* NOLINT(performance-no-int-to-ptr) */
}

KEPT static int recurse(int depth) /* NOLINT(misc-no-recursion) */
{
	volatile char frame[200];

	frame[0] = (char)depth;
	return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

KEPT static void overflow(void)
{
	recurse(0);
}

/* Its frames lie far apart, with pages between them that are never touched. */
KEPT static void descend(int levels) /* NOLINT(misc-no-recursion) */
{
	volatile char frame[20000];

	frame[0] = 0;
	if (levels)
		descend(levels - 1);
	else
		write_to_null();
	frame[1] = frame[0];
}

static void deep(void)
{
	descend(8);
}

static void *run_named(void *function)
{
	prctl(PR_SET_NAME, "worker");
	((void (*)(void))function)();
	return NULL;
}

static void in_thread(void (*function)(void))
{
	pthread_t thread;

	pthread_create(&thread, NULL, run_named, (void *)function);
	pthread_join(thread, NULL);
}

static void thread_null(void)
{
	in_thread(write_to_null);
}

static void thread_overflow(void)
{
	in_thread(overflow);
}

static void exit_3(void)
{
	exit(3);
}

static void thread_exit(void)
{
	in_thread(exit_3);
}

static void handle(void (*handler)(int), int flags)
{
	static char stack[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
}

static void recover(int number)
{
	siglongjmp(recovery, number);
}

static void raise_again(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

static void just_return(int number)
{
	signal(number, SIG_DFL);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void probe_ever_deeper(int count)
{
	char room[256];

	if (!sigsetjmp(recovery, 1))
		write_to((char *)SIGSEGV); /* NOLINT(performance-no-int-to-ptr) */
	if (count > 1)
		probe_ever_deeper(count - 1);
	explicit_bzero(room, sizeof(room));
}

/* As a JVM does: it probes other addresses while it writes its report. */
static void probe_and_abort(int number)
{
	(void)number;
	handle(recover, SA_NODEFER);
	probe_ever_deeper(20);
	abort();
}

/* As Redis can, in the memory test of its crash report. */
static void fault_far_below(int number)
{
	char buffer[1 << 20];

	signal(number, SIG_DFL);
	explicit_bzero(buffer, sizeof(buffer));
	write_to((char *)(long)number); /* NOLINT(performance-no-int-to-ptr) */
	explicit_bzero(buffer, sizeof(buffer));
}

static void reraised(void)
{
	handle(raise_again, 0);
	write_to_null();
}

static void refaulted(void)
{
	handle(just_return, 0);
	write_to_null();
}

static void aborted_by_handler(void)
{
	handle(probe_and_abort, SA_NODEFER);
	write_to_null();
}

static void faulted_in_handler(void)
{
	handle(fault_far_below, SA_NODEFER);
	write_to_null();
}

static void handled_overflow(void)
{
	handle(raise_again, SA_ONSTACK | SA_NODEFER);
	overflow();
}

static void unstartable_handler(void)
{
	handle(raise_again, 0);
	overflow();
}

static void survives(void)
{
	handle(recover, 0);
	for (volatile long left = arguments[0] ? strtol(arguments[0], NULL, 10) : 20000; left > 0;
	     left--)
		if (!sigsetjmp(recovery, 1))
			write_to_null();
}

KEPT static void give_up(void)
{
	abort();
}

static void survives_and_aborts(void)
{
	survives();
	give_up();
}

static void truncated(void)
{
	int fd = memfd_create("table", 0);
	char *table = mmap(NULL, MIB, PROT_WRITE, MAP_SHARED, fd, 0);

	write_to(table + 8192);
}

static void unloaded(void)
{
	void *library = dlopen(arguments[0], RTLD_NOW);
	void (*on_timer)(void) = dlsym(library, "on_timer");

	dlclose(library);
	on_timer();
}

static void waits(void)
{
	pause();
}

static void cleans_up(void)
{
	signal(SIGTERM, raise_again);
	signal(SIGABRT, raise_again);
	puts("ready");
	fflush(stdout);
	pause();
}

KEPT static void *map(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void spike(void)
{
	munmap(memset(map(100 * MIB), 1, 100 * MIB), 100 * MIB);
}

static void fill(int resource)
{
	setrlimit(resource, &(struct rlimit){ 200 * MIB, 200 * MIB });
	while (map(7 * MIB) != MAP_FAILED)
		;
	for (int i = 0; i < 10000; i++)
		map(7 * MIB);
}

static void address_limit(void)
{
	fill(RLIMIT_AS);
}

static void data_limit(void)
{
	fill(RLIMIT_DATA);
}

static void too_large(void)
{
	map((size_t)1 << 60);
}

/* All of these are near a limit, or large, and are granted or fail for another reason. */
static void not_refused(void)
{
	char *large = map(150 * MIB);

	setrlimit(RLIMIT_AS, &(struct rlimit){ 200 * MIB, 200 * MIB });
	(void)mmap(large, 100 * MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	(void)mmap(large, 100 * MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
		   -1, 0);
	munmap(large, 150 * MIB);
	large = mremap(map(100 * MIB), 100 * MIB, 170 * MIB, MREMAP_MAYMOVE);
	exit(large == MAP_FAILED);
}

#define WAY(name)           \
	{                   \
#name, name \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} ways[] = {
		WAY(write_to_null),
		WAY(overflow),
		WAY(deep),
		WAY(thread_null),
		WAY(thread_overflow),
		WAY(exit_3),
		WAY(thread_exit),
		WAY(reraised),
		WAY(refaulted),
		WAY(aborted_by_handler),
		WAY(faulted_in_handler),
		WAY(handled_overflow),
		WAY(unstartable_handler),
		WAY(survives),
		WAY(give_up),
		WAY(survives_and_aborts),
		WAY(truncated),
		WAY(unloaded),
		WAY(waits),
		WAY(cleans_up),
		WAY(spike),
		WAY(address_limit),
		WAY(data_limit),
		WAY(too_large),
		WAY(not_refused),
	};

	arguments = argv + 2;
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	printf("%d\n", getpid());
	fflush(stdout);
	for (size_t i = 0; argc > 1 && i < sizeof(ways) / sizeof(*ways); i++) {
		if (strcmp(argv[1], ways[i].name) == 0) {
			ways[i].run();
			return 0;
		}
	}
	return 2;
}
