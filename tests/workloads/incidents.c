/*
 * incidents NAME [PATH]: the troubles of docs/recipes.md. Each gets ready and says so, waits for a
 * line, misbehaves, says what a recorder should find, and stays until its input ends.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <time.h>

#include "workload.h"

/* It stays a frame of its own, under its own name. */
#define CULPRIT __attribute__((noinline, used)) static
#define READ_WRITE (PROT_READ | PROT_WRITE)

static void get_ready(void)
{
	say("ready");
	if (!await_line())
		exit(0);
}

static char *map_file(int fd, size_t pages, int protection, int flags)
{
	char *start = mmap(NULL, pages * PAGE, protection, flags, fd, 0);

	REQUIRE(start != MAP_FAILED);
	return start;
}

static int sized(int fd, size_t pages)
{
	REQUIRE(fd >= 0 && ftruncate(fd, (off_t)(pages * PAGE)) == 0);
	return fd;
}

CULPRIT char *open_session(void)
{
	char *session = map_anonymous(64, READ_WRITE);

	session[0] = 1;
	return session;
}

CULPRIT void serve_request(void)
{
	REQUIRE(munmap(map_anonymous(256, READ_WRITE), 256 * PAGE) == 0);
}

/* Returns how many of its pages are left. */
CULPRIT size_t rework_session(char *session, int how)
{
	char *elsewhere;

	switch (how) {
	case 0:
		REQUIRE(munmap(session + 10 * PAGE, 7 * PAGE) == 0);
		return 57;
	case 1:
		REQUIRE(mprotect(session + 3 * PAGE, 5 * PAGE, PROT_READ) == 0);
		return 64;
	case 2:
		elsewhere = map_anonymous(40, PROT_NONE);
		REQUIRE(mremap(session, 64 * PAGE, 40 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
			       elsewhere) == elsewhere);
		return 40;
	default:
		REQUIRE(munmap(session, 64 * PAGE) == 0);
		return 0;
	}
}

static void leak(void)
{
	get_ready();
	do {
		size_t pages = 0;

		for (int i = 0; i < 20; i++) {
			pages += rework_session(open_session(), i % 4);
			for (int j = 0; j < 10; j++)
				serve_request();
		}
		say("%zu", pages * PAGE);
	} while (await_line());
}

/* Like neighbours would merge, so these take turns. */
CULPRIT void start_coroutine(int number)
{
	map_anonymous(1, number % 2 ? PROT_READ : READ_WRITE);
}

CULPRIT void guard_page(char *page)
{
	REQUIRE(mprotect(page, PAGE, PROT_NONE) == 0);
}

static void crowd(void)
{
	char *arena = map_anonymous(256, READ_WRITE);

	get_ready();
	for (int i = 0; i < 4; i++)
		open_session();
	for (int i = 0; i < 50; i++)
		guard_page(arena + (2 * i + 1) * PAGE);
	for (int i = 0; i < 200; i++) {
		start_coroutine(i);
		usleep(2000);
	}
	say("200");
}

#define TOUCHER(name, access)                                 \
	CULPRIT void name(volatile char *start, size_t pages) \
	{                                                     \
		for (size_t i = 0; i < pages; i++)            \
			access;                               \
	}

TOUCHER(load_cache, start[i * PAGE] = 1)
TOUCHER(count_references, start[i * PAGE] = 2)
TOUCHER(fill_scratch, start[i * PAGE] = 3)
TOUCHER(post_status, start[i * PAGE] = 4)
TOUCHER(patch_table, start[i * PAGE] = 5)
TOUCHER(read_table, (void)start[i * PAGE])

static void prefork(const char *path)
{
	int table = sized(open(path, O_RDWR | O_CREAT, 0600), 64);
	char *cache = map_anonymous(202, PROT_NONE) + PAGE; /* Guards keep it a line of its own. */
	char *board = map_file(sized(memfd_create("board", 0), 30), 30, READ_WRITE, MAP_SHARED);
	char *scratch = map_anonymous(120, READ_WRITE | PROT_EXEC); /* Unlike the cache. */
	char *readable = map_file(table, 64, PROT_READ, MAP_PRIVATE);
	char *patched = map_file(table, 20, READ_WRITE, MAP_PRIVATE);

	REQUIRE(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
	REQUIRE(mprotect(cache, 200 * PAGE, READ_WRITE) == 0);
	load_cache(cache, 200);
	get_ready();
	for (int i = 0; i < 2; i++) {
		if (fork() == 0) {
			count_references(cache, 200);
			fill_scratch(scratch, 120);
			post_status(board, 30);
			read_table(readable, 64);
			patch_table(patched, 20);
			_exit(0);
		}
		REQUIRE(wait(NULL) > 0);
	}
	say("%p %p %p %p %p", cache, scratch, board, readable, patched);
}

/* This process writes. One child reads; another gives up writing, and ends. */
static void share(const char *path)
{
	get_ready();

	int fds[] = { sized(memfd_create("frames", 0), 4),
		      sized(open(path, O_RDWR | O_CREAT, 0600), 4) };
	int segment = shmget(IPC_PRIVATE, 4 * PAGE, 0600), attached[2];
	void *held = shmat(segment, NULL, 0);
	char byte = 0;

	/* Linux lets a removed segment be attached to, and it cannot be left behind. */
	REQUIRE(segment >= 0 && shmctl(segment, IPC_RMID, NULL) == 0 && pipe(attached) == 0);
	pid_t reader = fork();
	if (reader == 0) {
		REQUIRE((intptr_t)shmat(segment, NULL, SHM_RDONLY) != -1 && shmdt(held) == 0);
		for (size_t i = 0; i < COUNT(fds); i++)
			map_file(fds[i], 4, PROT_READ, MAP_SHARED);
		REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && write(attached[1], &byte, 1) == 1);
		pause();
	}
	pid_t visitor = fork();
	if (visitor == 0)
		_exit(mprotect(map_file(fds[0], 4, READ_WRITE, MAP_SHARED), 4 * PAGE, PROT_READ));
	for (size_t i = 0; i < COUNT(fds); i++)
		map_file(fds[i], 4, READ_WRITE, MAP_SHARED);
	REQUIRE(read(attached[0], &byte, 1) == 1 && waitpid(visitor, NULL, 0) == visitor);
	say("%d %d %d", segment, reader, visitor);
}

/* Closes a library, and says where its function was. */
static void unload(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	void *function = library ? dlsym(library, "on_timer") : NULL;

	REQUIRE(function);
	get_ready();
	REQUIRE(dlclose(library) == 0);
	say("%p", function);
}

#define SPINNER(name, seed)                                      \
	CULPRIT void name(void)                                  \
	{                                                        \
		clock_t until = clock() + CLOCKS_PER_SEC / 8;    \
		while (clock() < until)                          \
			for (volatile int i = seed; i < 100000;) \
				i++;                             \
	}

SPINNER(parse_headers, 0)
SPINNER(compress_body, 1)

/* For each line it spins in another function and leaks, under the name @path. */
static void release(const char *path)
{
	map_file(sized(open(path, O_RDWR | O_CREAT, 0600), 2048), 2048, PROT_READ, MAP_SHARED);
	REQUIRE(prctl(PR_SET_NAME, strrchr(path, '/') + 1) == 0);
	get_ready();
	parse_headers();
	get_ready();
	for (int i = 0; i < 8; i++)
		open_session();
	compress_body();
	say("done");
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "", *path = argc > 2 ? argv[2] : "/";

	if (strcmp(name, "leak") == 0)
		leak();
	else if (strcmp(name, "crowd") == 0)
		crowd();
	else if (strcmp(name, "prefork") == 0)
		prefork(path);
	else if (strcmp(name, "share") == 0)
		share(path);
	else if (strcmp(name, "unload") == 0)
		unload(path);
	else if (strcmp(name, "release") == 0)
		release(path);
	else
		errx(2, "there is no incident '%s'", name);
	while (await_line()) {
	}
	return 0;
}
