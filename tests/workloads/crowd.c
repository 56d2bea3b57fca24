/* crowd: makes many of something. It reads lines of "COMMAND N", and answers each with its pid. */
#include "workload.h"

#include <linux/perf_event.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

static sem_t may_mark, has_marked;
static atomic_long threads_to_start, children_to_bear;
static atomic_bool relay_halts;
static long n_threads;
static char *baton;
static int marker;

static void processes(long count)
{
	while (count--)
		start_sleeper();
}

/* Children that map a page and end, eight at a time. */
static void forks(long count)
{
	pid_t children[8] = { 0 };

	for (long i = 0; i < count + (long)COUNT(children); i++) {
		pid_t *child = &children[i % COUNT(children)];

		if (*child)
			REQUIRE(waitpid(*child, NULL, 0) == *child);
		if (i >= count)
			continue;
		REQUIRE((*child = fork()) >= 0);
		if (*child == 0)
			_exit(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, marker, 0) == MAP_FAILED);
	}
}

static void execs(long count)
{
	while (count--) {
		pid_t child = fork();
		int status;

		if (child == 0)
			_exit(execlp("ls", "ls", "--ignore=*", "/", NULL));
		REQUIRE(waitpid(child, &status, 0) == child && status == 0);
	}
}

/* Neighbours differ in permissions, so each stays a line of its own. */
static void mappings(long count)
{
	while (count--)
		map_anonymous(1, count % 2 ? PROT_READ : PROT_READ | PROT_WRITE);
}

/* These merge, so vm.max_map_count does not limit them. */
static void mmaps(long count)
{
	while (count--)
		map_anonymous(1, PROT_READ);
}

static void pairs(long count)
{
	while (count--)
		REQUIRE(munmap(map_anonymous(1, PROT_READ), PAGE) == 0);
}

static void calls(long count)
{
	while (count--)
		getppid();
}

static void faults(long count)
{
	char *start = map_anonymous(count, PROT_READ | PROT_WRITE);

	madvise(start, count * PAGE, MADV_NOHUGEPAGE);
	for (long i = 0; i < count; i++)
		start[i * PAGE] = 1;
	REQUIRE(munmap(start, count * PAGE) == 0);
}

static void writes(long count)
{
	while (count--)
		REQUIRE(pwrite(marker, "x", 1, 0) == 1);
}

static void *churn_for_ever(void *size)
{
	long count = (long)size;
	pid_t *children = calloc(count, sizeof(*children));

	REQUIRE(children);
	for (long i = 0;; i++) {
		pid_t *child = &children[i % count];

		if (*child) {
			REQUIRE(kill(*child, SIGKILL) == 0 && waitpid(*child, NULL, 0) == *child);
			execs(1);
			pairs(20);
			usleep(20000);
		}
		*child = start_sleeper();
	}
	return NULL;
}

/* Answers at once. Keeps so many processes, replacing the oldest some 40 times a second. */
static void churn(long count)
{
	start_thread(churn_for_ever, (void *)count);
}

static void *mark_when_asked(void)
{
	sem_wait(&may_mark);
	REQUIRE(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, marker, 0) != MAP_FAILED);
	sem_post(&has_marked);
	pause();
	return NULL;
}

static void *start_next_and_mark(void *unused)
{
	usleep(1000);
	if (--threads_to_start > 0)
		start_thread(start_next_and_mark, unused);
	return mark_when_asked();
}

/* Answers at once: each thread starts the next, a millisecond later. */
static void threads(long count)
{
	threads_to_start = n_threads = count;
	start_thread(start_next_and_mark, NULL);
}

/* The child stops, unmaps a page once it is continued, and stops again. */
static void bear_child(void)
{
	pid_t child = fork();

	REQUIRE(child >= 0);
	if (child > 0)
		return;
	raise(SIGSTOP);
	REQUIRE(munmap(baton, PAGE) == 0);
	raise(SIGSTOP);
	_exit(0);
}

static void *run_leg(void *microseconds)
{
	usleep((long)microseconds);
	if (children_to_bear > 0) {
		bear_child();
		children_to_bear--;
	}
	if (!relay_halts) {
		pthread_detach(start_thread(run_leg, microseconds));
		return NULL;
	}
	REQUIRE(munmap(baton, PAGE) == 0);
	sem_post(&has_marked);
	return mark_when_asked();
}

/* Answers at once: each thread starts the next after so many microseconds, and ends. */
static void relay(long microseconds)
{
	baton = map_anonymous(1, PROT_EXEC);
	n_threads = 1;
	pthread_detach(start_thread(run_leg, (void *)microseconds));
}

/* The relay's next threads fork a child each. */
static void bear(long count)
{
	for (children_to_bear = count; children_to_bear > 0;)
		usleep(1000);
}

static void *serve(void *unused)
{
	usleep(2000);
	return unused;
}

static void *start_servers(void *microseconds)
{
	for (;;) {
		pthread_detach(start_thread(serve, NULL));
		usleep((long)microseconds);
	}
	return NULL;
}

/* Answers at once: from now on, a short-lived thread starts every so many microseconds. */
static void requests(long microseconds)
{
	start_thread(start_servers, (void *)microseconds);
}

/* The relay's thread of the moment unmaps a page, and stays. */
static void halt(long unused)
{
	(void)unused;
	relay_halts = true;
	sem_wait(&has_marked);
}

/* Has each of those threads map the file called "marker" once. */
static void mark(long unused)
{
	(void)unused;
	for (long i = 0; i < n_threads; i++)
		sem_post(&may_mark);
	for (long i = 0; i < n_threads; i++)
		sem_wait(&has_marked);
}

static void spin(long milliseconds)
{
	for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

/* Takes all the locked memory that this user may have for perf's rings. */
static void rings(long most_pages)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_DUMMY,
					.exclude_kernel = 1 };

	for (long pages = most_pages; pages > 0;) {
		int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

		REQUIRE(fd >= 0);
		if (mmap(NULL, (pages + 1) * PAGE, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED)
			pages /= 2;
	}
}

static const struct {
	const char *name;
	void (*run)(long);
} commands[] = {
	{ "bear", bear },	  { "calls", calls },	      { "churn", churn },
	{ "execs", execs },	  { "forks", forks },	      { "halt", halt },
	{ "mappings", mappings }, { "mark", mark },	      { "mmaps", mmaps },
	{ "pairs", pairs },	  { "processes", processes }, { "relay", relay },
	{ "requests", requests }, { "rings", rings },	      { "spin", spin },
	{ "threads", threads },	  { "faults", faults },	      { "writes", writes },
};

int main(void)
{
	char line[64];

	marker = memfd_create("marker", 0);
	sem_init(&may_mark, 0, 0);
	sem_init(&has_marked, 0, 0);
	while (fgets(line, sizeof(line), stdin)) {
		size_t length = strcspn(line, " \n"), i = 0;
		long count = strtol(line + length, NULL, 0);

		line[length] = '\0';
		while (i < COUNT(commands) && strcmp(line, commands[i].name) != 0)
			i++;
		if (i < COUNT(commands))
			commands[i].run(count);
		else if (length)
			errx(2, "there is no command %s", line);
		say("%d", getpid());
	}
	return 0;
}
