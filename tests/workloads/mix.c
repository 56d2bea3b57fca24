/*
 * mix SEED THREADS OPERATIONS: for each line of input, the threads share so many random changes to
 * the address space, flat out, and a line is printed. The kernel chooses most addresses, so one
 * thread's mappings merge with another's and take the places that another has just freed.
 */
#include "workload.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#define SLOTS 24
#define MAX_PAGES 24
#define MAX_CHILDREN 8
#define SHM_PAGES 6

/* Pages that only their thread may change. */
struct slot {
	char *start;
	size_t pages;
	bool is_one_mapping; /* Else a move might fail after clearing its destination. */
};

struct worker {
	uint64_t random;
	struct slot slots[SLOTS];
	char *attachment;
};

static int files[3], segment;
static char *heap_base;
static atomic_long operations_left, children;
static pthread_barrier_t barrier;

static unsigned below(struct worker *worker, size_t bound)
{
	return random_below(&worker->random, bound);
}

static struct slot *any_slot(struct worker *worker)
{
	return &worker->slots[below(worker, SLOTS)];
}

static struct slot any_part(struct worker *worker, const struct slot *slot)
{
	size_t first = below(worker, slot->pages);

	return (struct slot){ slot->start + first * PAGE, 1 + below(worker, slot->pages - first) };
}

static int any_protection(struct worker *worker)
{
	static const int choices[] = { PROT_READ | PROT_WRITE, PROT_READ | PROT_WRITE, PROT_READ,
				       PROT_READ | PROT_EXEC, PROT_NONE };

	return choices[below(worker, COUNT(choices))];
}

static char *map_anything(struct worker *worker, char *fixed, size_t pages)
{
	int fd = below(worker, 3) ? -1 : files[below(worker, COUNT(files))];
	bool shared = fd != files[0] && !below(worker, fd < 0 ? 8 : 2);
	int flags = (shared ? MAP_SHARED : MAP_PRIVATE) | (fd < 0 ? MAP_ANONYMOUS : 0) |
		    (fixed ? MAP_FIXED : 0);
	off_t offset = fd < 0 ? 0 : below(worker, 8) * PAGE;
	/* A length need not be whole pages. */
	size_t length = pages * PAGE - below(worker, 2) * below(worker, PAGE);
	char *start = mmap(fixed, length, any_protection(worker), flags, fd, offset);

	REQUIRE(start != MAP_FAILED);
	return start;
}

static void release(struct worker *worker, struct slot *slot)
{
	if (slot->pages)
		REQUIRE(munmap(slot->start, slot->pages * PAGE - below(worker, 2)) == 0);
	slot->pages = 0;
}

static void keep(struct worker *worker, struct slot new)
{
	struct slot *slot = any_slot(worker);

	release(worker, slot);
	*slot = new;
}

static void replace_part(struct worker *worker, struct slot *slot)
{
	struct slot part = any_part(worker, slot);

	map_anything(worker, part.start, part.pages);
	slot->is_one_mapping = false;
}

static void protect_part(struct worker *worker, struct slot *slot)
{
	struct slot part = any_part(worker, slot);

	REQUIRE(mprotect(part.start, part.pages * PAGE, any_protection(worker)) == 0);
	slot->is_one_mapping = false;
}

static void unmap_part(struct worker *worker, struct slot *slot)
{
	struct slot part = any_part(worker, slot);
	size_t head = (part.start - slot->start) / PAGE;
	struct slot tail = { part.start + part.pages * PAGE, slot->pages - head - part.pages,
			     slot->is_one_mapping };

	release(worker, &part);
	slot->pages = head;
	keep(worker, tail);
}

/* Touched pages merge less readily. It fails where the first page is not writable. */
static void touch(struct worker *worker, struct slot *slot)
{
	madvise(any_part(worker, slot).start, PAGE, MADV_POPULATE_WRITE);
}

/* Growing fails where there is no room, or over several mappings. */
static void resize(struct worker *worker, struct slot *slot)
{
	size_t pages = 1 + below(worker, MAX_PAGES);
	char *start = mremap(slot->start, slot->pages * PAGE, pages * PAGE,
			     below(worker, 4) ? MREMAP_MAYMOVE : 0);

	if (start != MAP_FAILED)
		*slot = (struct slot){ start, pages, slot->is_one_mapping };
}

static void move_onto_another(struct worker *worker, struct slot *slot)
{
	struct slot *target = any_slot(worker);

	if (target == slot || !target->pages || !slot->is_one_mapping)
		return;
	REQUIRE(mremap(slot->start, slot->pages * PAGE, target->pages * PAGE,
		       MREMAP_MAYMOVE | MREMAP_FIXED, target->start) == target->start);
	target->is_one_mapping = true;
	slot->pages = 0;
}

/* By MREMAP_DONTUNMAP, or by a length of 0, which fails unless the mapping is shared. */
static void duplicate(struct worker *worker, struct slot *slot)
{
	size_t length = slot->pages * PAGE;
	bool by_flag = below(worker, 2);

	if (!slot->is_one_mapping)
		return;
	char *copy = mremap(slot->start, by_flag ? length : 0, length,
			    MREMAP_MAYMOVE | (by_flag ? MREMAP_DONTUNMAP : 0), NULL);
	if (copy != MAP_FAILED)
		keep(worker, (struct slot){ copy, slot->pages, true });
}

static void fail_a_call(struct worker *worker, struct slot *slot)
{
	switch (below(worker, 6)) {
	case 0:
		REQUIRE(munmap(slot->start + 1, PAGE) < 0);
		break;
	case 1:
		REQUIRE(munmap(slot->start, SIZE_MAX / 2) < 0);
		break;
	case 2:
		REQUIRE(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, -1, 0) == MAP_FAILED);
		break;
	case 3:
		REQUIRE(mprotect(slot->start + 1, PAGE, PROT_NONE) < 0);
		break;
	case 4:
		REQUIRE(mremap(slot->start, PAGE, 0, MREMAP_MAYMOVE) == MAP_FAILED);
		break;
	default:
		REQUIRE(shmdt(slot->start) < 0);
	}
}

/* A break below the heap's start is refused, and the call returns the old one. */
static void move_break(struct worker *worker)
{
	syscall(SYS_brk, below(worker, 8) ? heap_base + below(worker, 32 * PAGE) : (char *)1);
}

static void attach_or_detach(struct worker *worker)
{
	char *start = worker->attachment;

	if (!start) {
		worker->attachment = shmat(segment, NULL, below(worker, 2) ? SHM_RDONLY : 0);
		REQUIRE(worker->attachment != MAP_FAILED);
		return;
	}
	/* shmdt removes every piece, and spares whatever has moved into the hole. */
	if (below(worker, 2))
		REQUIRE(mprotect(start + PAGE, PAGE, PROT_NONE) == 0);
	if (below(worker, 2))
		REQUIRE(munmap(start + 3 * PAGE, 2 * PAGE) == 0);
	REQUIRE(shmdt(start) == 0);
	worker->attachment = NULL;
}

static void operate(struct worker *worker)
{
	static void (*const changes[])(struct worker *, struct slot *) = {
		release, release, replace_part,	     protect_part, unmap_part,	touch,
		resize,	 resize,  move_onto_another, duplicate,	   fail_a_call,
	};
	struct slot *slot = any_slot(worker);
	unsigned choice = below(worker, 500);

	if (choice == 0 && children++ < MAX_CHILDREN) {
		/* It keeps the copy that it got while the other threads were busy. */
		start_sleeper();
	} else if (choice < 25) {
		move_break(worker);
	} else if (choice < 50) {
		attach_or_detach(worker);
	} else if (slot->pages) {
		changes[below(worker, COUNT(changes))](worker, slot);
	} else {
		size_t pages = 1 + below(worker, MAX_PAGES);

		*slot = (struct slot){ map_anything(worker, NULL, pages), pages, true };
	}
}

static void *work(void *seed)
{
	struct worker worker = { .random = (uintptr_t)seed };

	for (;;) {
		pthread_barrier_wait(&barrier);
		while (operations_left-- > 0)
			operate(&worker);
		pthread_barrier_wait(&barrier);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	long seed = number_argument(argc, argv, 1, 1), threads = number_argument(argc, argv, 2, 4);

	files[0] = open("/proc/self/exe", O_RDONLY);
	/* Two files of one name, which only their inodes tell apart. */
	for (size_t i = 1; i < COUNT(files); i++) {
		files[i] = memfd_create("mix", 0);
		REQUIRE(ftruncate(files[i], (8 + MAX_PAGES) * PAGE) == 0);
	}
	segment = shmget(IPC_PRIVATE, SHM_PAGES * PAGE, 0600);
	/* It lives on, and can be attached, for as long as this attachment does. */
	REQUIRE(shmat(segment, NULL, 0) != MAP_FAILED && shmctl(segment, IPC_RMID, NULL) == 0);

	pthread_barrier_init(&barrier, NULL, threads + 1);
	for (long i = 0; i < threads; i++)
		start_thread(work, (void *)(seed * 1000 + i));
	heap_base = sbrk(0); /* Nothing allocates from here on. */

	while (await_line()) {
		operations_left = number_argument(argc, argv, 3, 1000);
		pthread_barrier_wait(&barrier);
		pthread_barrier_wait(&barrier);
		say("done");
	}
	_exit(0);
}
