#include "attach/self-test.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "decode/procfs.h"
#include "decode/record.h"

#define PAGES 8

enum step {
	PROTECT,
	UNMAP,
	UNMAP_AGAIN,
	MOVE,
	GROW_HEAP,
	SHRINK_HEAP,
	FORK,
	STEP_COUNT,
};

struct test_run {
	uint64_t page, base, moved_to, brk;
	uint32_t child;
	struct buffer bytes; /* Of every ring. */
	ARRAY(struct record) records;
};

static void test_run_done(struct test_run *run)
{
	buffer_done(&run->bytes);
	free(run->records.items);
}

/* By syscall(), so that neither libc nor a sanitizer adds calls of its own. */
static long take_step(struct test_run *run, enum step step)
{
	uint64_t page = run->page, base = run->base;
	long r;

	switch (step) {
	case PROTECT:
		return syscall(SYS_mprotect, base + 5 * page, page, PROT_READ);
	case UNMAP:
	case UNMAP_AGAIN:
		return syscall(SYS_munmap, base + 2 * page, 2 * page);
	case MOVE: /* The protected page is in the way. */
		r = syscall(SYS_mremap, base + 4 * page, page, 4 * page, MREMAP_MAYMOVE);
		run->moved_to = r < 0 ? 0 : (uint64_t)r;
		return r;
	case GROW_HEAP:
		return syscall(SYS_brk, run->brk + page);
	case SHRINK_HEAP:
		return syscall(SYS_brk, run->brk);
	default:
		r = syscall(SYS_clone, 0, 0, 0, 0, 0);
		if (r == 0)
			syscall(SYS_exit, 0);
		run->child = r < 0 ? 0 : (uint32_t)r;
		return r;
	}
}

static int take_steps(struct test_run *run)
{
	long base = syscall(SYS_mmap, 0, PAGES * run->page, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (base < 0)
		return -errno;

	run->base = (uint64_t)base;
	run->brk = (uint64_t)syscall(SYS_brk, 0);
	int r = syscall(SYS_madvise, base, run->page, MADV_DONTFORK) < 0 ? -errno : 0;
	for (enum step step = 0; r == 0 && step < STEP_COUNT; step++)
		r = take_step(run, step) < 0 ? -errno : 0;

	if (run->child)
		waitpid((pid_t)run->child, NULL, __WALL);
	syscall(SYS_munmap, base, PAGES * run->page);
	if (run->moved_to)
		syscall(SYS_munmap, run->moved_to, 4 * run->page);
	return r;
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(((const struct record *)a)->time, ((const struct record *)b)->time);
}

static int collect(struct test_run *run, struct rings *rings, const struct idmap *sources)
{
	for (struct ring *ring = rings->items; ring < rings->items + rings->n; ring++) {
		size_t size = ring_unread(ring);
		uint8_t *room = buffer_room(&run->bytes, size);

		if (!room)
			return -ENOMEM;
		ring_copy(ring, 0, room, size);
		ring_consume(ring, size);
		run->bytes.size += size;
	}
	for (struct cursor rest = cursor_over(run->bytes.data, run->bytes.size);
	     cursor_left(&rest);) {
		struct record record;

		if (record_decode(&rest, sources, &record) && record.type != RECORD_NONE &&
		    array_push(&run->records, record) < 0)
			return -ENOMEM;
	}
	array_sort(&run->records, compare_times);
	return 0;
}

/* Moves *@position past the next record of @kind. */
static const struct raw_change *take_change(const struct test_run *run, size_t *position,
					    enum raw_kind kind)
{
	while (*position < run->records.n) {
		const struct record *record = &run->records.items[(*position)++];

		if (record->type == RECORD_CHANGE && record->pid == (uint32_t)getpid() &&
		    record->change->header.kind == kind)
			return record->change;
	}
	return NULL;
}

static bool shows(const struct raw_change *change, uint64_t start, uint64_t end, unsigned flags)
{
	for (size_t i = 0; change && i < change->header.n_spans; i++)
		if (change->spans[i].start <= start && change->spans[i].end >= end &&
		    change->spans[i].flags == flags)
			return true;
	return false;
}

static bool has_total(const struct raw_change *change, uint64_t before, uint64_t after)
{
	return change && change->total_pages ==
				 (change->header.flags & RAW_TOTAL_IS_EARLIER ? before : after);
}

/* Returns the call that was reported wrongly, or NULL. */
static const char *check_changes(const struct test_run *run, size_t *position)
{
	uint64_t page = run->page, hole = run->base + 2 * page, source = run->base + 4 * page;

	take_change(run, position, RAW_BRK);
	const struct raw_change *change = take_change(run, position, RAW_OTHER);
	if (!change)
		return "mprotect";

	uint64_t total = change->total_pages;
	change = take_change(run, position, RAW_MUNMAP);
	if (!has_total(change, total, total - 2) || change->arguments[0] != hole ||
	    change->arguments[1] != 2 * page)
		return "munmap";
	change = take_change(run, position, RAW_MUNMAP);
	if (!has_total(change, 0, total - 2) || !shows(change, hole, hole + 2 * page, 0))
		return "munmap of a hole";
	change = take_change(run, position, RAW_MREMAP);
	if (!has_total(change, 0, total + 1) || !shows(change, source, source + page, 0) ||
	    !shows(change, run->moved_to, run->moved_to + 4 * page,
		   SPAN_MAPPED | PERM_READ | PERM_WRITE))
		return "mremap";

	/* A limit may have refused the growth. */
	const struct raw_change *growth = take_change(run, position, RAW_BRK);
	uint64_t heap_end = align_up(run->brk, page);
	change = take_change(run, position, RAW_BRK);
	if (!growth || !has_total(change, growth->total_pages, total + 1) ||
	    change->arguments[0] != run->brk ||
	    (growth->arguments[0] != run->brk && !shows(change, heap_end, heap_end + page, 0)))
		return "brk";
	return NULL;
}

static bool is_own_cgroup(struct broker_channel *channel, const struct record_task *task)
{
	_cleanup_(buffer_done) struct buffer file = { 0 };
	_cleanup_(buffer_done) struct buffer path = { 0 };

	/* What cannot be read says nothing against the kernel. */
	if (broker_read_proc(channel, (uint32_t)getpid(), 0, PROC_CGROUP, &file) < 0)
		return true;

	struct cursor own = cgroup_file_path(file.data, file.size);
	record_put_cgroup_path(task, &path);
	return path.failed || !cursor_left(&own) ||
	       (path.size == cursor_left(&own) && memcmp(path.data, own.at, path.size) == 0);
}

static const char *check_fork(const struct test_run *run, size_t position,
			      struct broker_channel *channel)
{
	const struct raw_change *copy = take_change(run, &position, RAW_FORK_COPY), *holes;
	bool is_left_out = false;

	for (size_t at = position; (holes = take_change(run, &at, RAW_FORK_HOLES));)
		is_left_out |= shows(holes, run->base, run->base + run->page, 0);
	for (; copy && is_left_out && position < run->records.n; position++) {
		const struct record *record = &run->records.items[position];
		const struct raw_task *birth = &record->task.facts;

		if (record->type == RECORD_BIRTH && birth->pid == run->child &&
		    birth->parent_pid == (uint32_t)getpid() &&
		    birth->total_pages < copy->total_pages)
			return is_own_cgroup(channel, &record->task) ? NULL : "cgroup";
	}
	return "fork";
}

int self_test(struct broker_channel *channel, struct rings *rings, const struct idmap *sources,
	      struct mmapd_error *err)
{
	_cleanup_(test_run_done) struct test_run run = { .page = (uint64_t)getpagesize() };
	const struct hook_plan hooks = { HOOKS_TASKS | HOOKS_CHANGES, SCOPE_LINEAGE };
	uint32_t self = (uint32_t)getpid();

	int r = broker_set_hooks(channel, &hooks);
	if (r < 0)
		return error_set(err, r, "cannot attach the BPF programs: %m");
	r = broker_enrol(channel, self, true);
	if (r == 0)
		r = take_steps(&run);
	if (r == 0)
		r = broker_enrol(channel, self, false);
	if (r == 0)
		r = collect(&run, rings, sources);
	if (r < 0)
		return error_set(err, r, "cannot test the BPF programs: %m");

	size_t position = 0;
	const char *wrong = check_changes(&run, &position) ?: check_fork(&run, position, channel);
	if (wrong)
		return error_set(
			err, EPROTO,
			"the BPF programs misread this kernel, and failed their test of %s; "
			"use a newer mmapd, or report the kernel's version",
			wrong);
	return 0;
}
