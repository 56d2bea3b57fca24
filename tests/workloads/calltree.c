/*
 * calltree SCENE [MILLISECONDS]: spends that much CPU time below main() and a function named after
 * the scene. Build it without sibling calls, so that each function has a frame.
 */
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "workload.h"

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

/* So that two builds differ in their names and in nothing else. */
#ifndef HEAVY
#define HEAVY heavy
#endif

static long milliseconds;

FRAME static double cpu_milliseconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

FRAME static double deadline(double share)
{
	return cpu_milliseconds() + share * (double)milliseconds;
}

FRAME static void spin(double share)
{
	for (double end = deadline(share); cpu_milliseconds() < end;)
		for (volatile int turn = 0; turn < 200000; turn++)
			;
}

FRAME static void HEAVY(void)
{
	spin(0.75);
}

FRAME static void light(void)
{
	spin(0.25);
}

FRAME static void split(void)
{
	HEAVY();
	light();
}

/* For each line of input, a letter: h for heavy, l for light. */
FRAME static void serve(void)
{
	char line[8];

	say("ready");
	while (fgets(line, sizeof(line), stdin)) {
		if (line[0] == 'h')
			HEAVY();
		else
			light();
		say("done");
	}
}

FRAME static void handler(int number)
{
	spin(number == SIGUSR1);
}

FRAME static void signalled(void)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
}

FRAME static void vdso(void)
{
	struct timespec time;

	for (double end = deadline(1); cpu_milliseconds() < end;)
		for (int i = 0; i < 20000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
}

FRAME static void plt(void)
{
	for (double end = deadline(1); cpu_milliseconds() < end;)
		for (int i = 0; i < 20000; i++)
			sched_getcpu();
}

FRAME static void kernel(void)
{
	for (double end = deadline(1); cpu_milliseconds() < end;)
		for (int i = 0; i < 20000; i++)
			syscall(SYS_getppid);
}

FRAME static void *worker(void *name)
{
	prctl(PR_SET_NAME, name);
	spin(1);
	return NULL;
}

FRAME static void thread(void)
{
	pthread_join(start_thread(worker, "a;b \n\033[1m\xff"), NULL);
}

FRAME static void descend(int levels)
{
	volatile char ballast[1024];

	ballast[0] = 0;
	if (levels > 1)
		descend(levels - 1);
	else
		spin(1);
	ballast[0]++;
}

FRAME static void deep(void)
{
	descend(50);
}

/* Reads the secret from its input, so that no argument or file has it. */
FRAME static void secret(void)
{
	char copies[4096];

	REQUIRE(read(STDIN_FILENO, copies, 32) == 32);
	for (size_t i = 32; i < sizeof(copies); i++)
		copies[i] = copies[i - 32];
	__asm__ volatile("" : : "r"(copies) : "memory");
	spin(1);
	munmap(memset(map_anonymous(8, PROT_READ | PROT_WRITE), 1, 8 * PAGE), 8 * PAGE);
}

static int copy_code(struct dl_phdr_info *program, size_t size, void *context)
{
	(void)size, (void)context;
	for (int i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
		uintptr_t address = program->dlpi_addr + segment->p_vaddr;
		char *start = (char *)(address - address % PAGE);
		size_t pages = (address % PAGE + segment->p_memsz + PAGE - 1) / PAGE;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		char *copy = map_anonymous(pages, PROT_READ | PROT_WRITE);
		madvise(copy, pages * PAGE, MADV_HUGEPAGE);
		memcpy(copy, start, pages * PAGE);
		REQUIRE(mprotect(copy, pages * PAGE, PROT_READ | PROT_EXEC) == 0);
		REQUIRE(mremap(copy, pages * PAGE, pages * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
			       start) == start);
	}
	return 1;
}

/* As programs do that want their code on huge pages. */
FRAME static void copied(void)
{
	dl_iterate_phdr(copy_code, NULL);
	spin(1);
}

/* x86-64 code that no table describes. */
typedef void (*countdown)(long turns);

static countdown generate(const uint8_t *code, size_t size)
{
	char *page = map_anonymous(1, PROT_READ | PROT_WRITE | PROT_EXEC);

	return (countdown)memcpy(page, code, size);
}

/* Says where its code is, and after its work waits for a line. */
FRAME static void generated(void)
{
	static const uint8_t code[] = {
		0x55, 0x48, 0x89, 0xe5,	      /* push %rbp; mov %rsp, %rbp */
		0x48, 0xff, 0xcf, 0x75, 0xfb, /* 1: dec %rdi; jnz 1b */
		0x5d, 0xc3,		      /* pop %rbp; ret */
	};
	countdown function = generate(code, sizeof(code));

	for (double end = deadline(1); cpu_milliseconds() < end;)
		function(2000000);
	say("%d %lx %zx", getpid(), (unsigned long)function, sizeof(code));
	await_line();
}

/* Its frame names itself as its caller. */
FRAME static void looping(void)
{
	static const uint8_t code[] = {
		0x55,					  /* push %rbp */
		0x48, 0x8d, 0x05, 0x00, 0x00, 0x00, 0x00, /* lea 0(%rip), %rax */
		0x50, 0x50, 0x48, 0x89, 0xe5,		  /* push %rax; push %rax; mov %rsp, %rbp */
		0x48, 0x89, 0x2c, 0x24,			  /* mov %rbp, (%rsp) */
		0x48, 0xff, 0xcf, 0x75, 0xfb,		  /* 1: dec %rdi; jnz 1b */
		0x58, 0x58, 0x5d, 0xc3,			  /* pop %rax; pop %rax; pop %rbp; ret */
	};
	countdown function = generate(code, sizeof(code));

	for (double end = deadline(1); cpu_milliseconds() < end;)
		function(2000000);
}

int main(int argc, char **argv)
{
#define SCENE(name)         \
	{                   \
#name, name \
	}
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		SCENE(split),  SCENE(serve),  SCENE(signalled), SCENE(vdso),
		SCENE(plt),    SCENE(kernel), SCENE(thread),	SCENE(deep),
		SCENE(secret), SCENE(copied), SCENE(generated), SCENE(looping),
	};

	milliseconds = number_argument(argc, argv, 2, 100);
	for (size_t i = 0; argc > 1 && i < COUNT(scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) == 0) {
			scenes[i].play();
			return 0;
		}
	}
	errx(2, "no such scene");
}
