/* The calls of the simulated kernel. */
#include <sys/mman.h>

#include "../synthetic/random.h"
#include "rings.h"

#define INODES 4
#define CGROUPS 4

/* Pages. */
struct range {
	size_t start, end;
};

static size_t pick(struct sim_caller caller, size_t bound)
{
	return random_below(&caller.kernel->random, bound);
}

static struct range pick_range(struct sim_caller caller)
{
	size_t size = 1 + pick(caller, 6), start = pick(caller, SIM_PAGES - size + 1);

	return (struct range){ start, start + size };
}

static size_t count_mapped(const struct sim_space *space, struct range range)
{
	size_t count = 0;

	for (size_t page = range.start; page < range.end; page++)
		count += space->pages[page].mapped;
	return count;
}

static uint64_t total_pages(const struct sim_space *space)
{
	return count_mapped(space, (struct range){ 0, SIM_PAGES });
}

static bool is_free(const struct sim_space *space, struct range range)
{
	return range.end <= SIM_PAGES && count_mapped(space, range) == 0;
}

static bool continues(const struct sim_space *space, size_t page)
{
	const struct sim_page *below = &space->pages[page - 1], *above = &space->pages[page];

	return below->mapped == above->mapped && below->dontfork == above->dontfork &&
	       below->perms == above->perms && below->inode == above->inode &&
	       above->offset == (above->inode ? below->offset + 1 : 0);
}

/* The VMA or the hole. */
static struct range extent(const struct sim_space *space, size_t page)
{
	struct range range = { page, page + 1 };

	while (range.start > 0 && continues(space, range.start))
		range.start--;
	while (range.end < SIM_PAGES && continues(space, range.end))
		range.end++;
	return range;
}

struct region sim_line(const struct sim_space *space, size_t page)
{
	static const char *const paths[INODES] = { "", "/one", "/two", "/three" };
	struct range range = extent(space, page);
	const struct sim_page *first = &space->pages[range.start];

	return (struct region){
		.start = sim_address(range.start),
		.end = sim_address(range.end),
		.offset = first->offset * SIM_PAGE_SIZE,
		.inode = first->inode,
		.major = first->inode ? 8 : 0,
		.name = paths[first->inode],
		.name_size = (uint32_t)strlen(paths[first->inode]),
		.perms = first->perms,
	};
}

static void fill(struct sim_space *space, struct range range, struct sim_page first)
{
	for (size_t page = range.start; page < range.end; page++) {
		space->pages[page] = first;
		first.offset += first.inode != 0;
	}
}

static void clear(struct sim_space *space, struct range range)
{
	fill(space, range, (struct sim_page){ 0 });
}

static struct sim_page pick_page(struct sim_caller caller)
{
	uint8_t inode = pick(caller, 2) ? 0 : (uint8_t)pick(caller, INODES);

	return (struct sim_page){
		.mapped = true,
		.perms = (pick(caller, 3) ? PERM_READ | PERM_WRITE : PERM_READ) |
			 (inode && pick(caller, 2) ? PERM_SHARED : 0),
		.inode = inode,
		.offset = inode ? (uint16_t)pick(caller, 4) : 0,
	};
}

static struct raw_change change_of(struct sim_caller caller, enum raw_kind kind, struct range range)
{
	return (struct raw_change){
		.header.kind = kind,
		.total_pages = total_pages(&caller.process->space),
		.arguments = { sim_address(range.start),
			       (range.end - range.start) * SIM_PAGE_SIZE },
	};
}

static void add_spans(struct raw_change *change, const struct sim_space *space, struct range range,
		      bool only_holes)
{
	for (size_t page = range.start, end; page < MIN(range.end, SIM_PAGES); page = end) {
		const struct sim_page *first = &space->pages[page];

		end = MIN(extent(space, page).end, range.end);
		if (!first->mapped || !only_holes)
			change->spans[change->header.n_spans++] =
				(struct raw_span){ sim_address(page), sim_address(end),
						   first->offset * SIM_PAGE_SIZE, first->inode,
						   first->mapped ? SPAN_MAPPED | first->perms : 0 };
	}
}

static void release_lock(struct sim_caller caller, enum raw_kind kind)
{
	struct raw_change change = change_of(caller, kind, (struct range){ 0 });

	sim_write_change(caller, &change);
}

static void call_mmap(struct sim_caller caller)
{
	struct sim_space *space = &caller.process->space;
	struct range range = pick_range(caller);

	if (!is_free(space, range))
		return;
	fill(space, range, pick_page(caller));
	sim_write_line(caller, sim_line(space, range.start));
}

static void call_mmap_fixed(struct sim_caller caller)
{
	struct sim_space *space = &caller.process->space;
	struct range range = pick_range(caller);
	size_t outcome = pick(caller, 6); /* It can fail late, or early. */

	if (outcome == 0) {
		clear(space, range);
	} else if (outcome > 1) {
		fill(space, range, pick_page(caller));
		sim_write_line(caller, sim_line(space, range.start));
	}
	struct raw_change change = change_of(caller, RAW_MAP_FIXED, range);
	add_spans(&change, space, range, false);
	sim_write_change(caller, &change);
}

static void call_mprotect(struct sim_caller caller)
{
	struct sim_space *space = &caller.process->space;
	struct range range = pick_range(caller);
	uint8_t perms = pick(caller, 2) ? PERM_READ : PERM_READ | PERM_WRITE;

	for (size_t page = range.start, end; page < range.end && space->pages[page].mapped;
	     page = end) {
		struct sim_page first = space->pages[page];

		end = MIN(extent(space, page).end, range.end);
		if ((first.perms & ~PERM_SHARED) == perms)
			continue;
		first.perms = (first.perms & PERM_SHARED) | perms;
		fill(space, (struct range){ page, end }, first);
		sim_write_line(caller, sim_line(space, page));
	}
	release_lock(caller, RAW_OTHER);
}

static void call_munmap(struct sim_caller caller)
{
	struct sim_space *space = &caller.process->space;
	struct range range = pick_range(caller);
	struct raw_change change = change_of(caller, RAW_MUNMAP, range);
	bool removes = !is_free(space, range);

	clear(space, range);
	if (removes && caller.kernel->reports_at_downgrade)
		change.header.flags = RAW_TOTAL_IS_EARLIER;
	else
		change.total_pages = total_pages(space);
	if (!removes)
		add_spans(&change, space, range, false);
	caller.process->owes_record =
		removes && caller.process->enrolled && caller.kernel->faults.withheld_munmaps;
	if (caller.process->owes_record)
		caller.kernel->faults.withheld_munmaps--;
	else
		sim_write_change(caller, &change);
}

/* Returns the window: the range in which it has looked for room, or has been told to go. */
static struct range remap(struct sim_caller caller, struct range from, struct range to, int flags)
{
	struct sim_space *space = &caller.process->space;
	struct sim_page first = space->pages[from.start];
	size_t old_size = from.end - from.start, new_size = to.end - to.start;
	bool is_fixed = flags & MREMAP_FIXED;
	struct range none = { 0 }, window = is_fixed ? to : none;

	if (!first.mapped || (is_fixed && to.start < from.end && from.start < to.end))
		return window;
	if (is_fixed)
		clear(space, to);
	if (extent(space, from.start).end < from.start + MIN(old_size, new_size))
		return window;

	struct range in_place = { from.start, from.start + new_size };
	if (!(flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) &&
	    (new_size <= old_size || is_free(space, (struct range){ from.end, in_place.end })))
		to = in_place;
	else if (is_free(space, to))
		window = to;
	else
		return none;
	if (!(flags & MREMAP_DONTUNMAP))
		clear(space, from);
	fill(space, to, first);
	return window;
}

static void call_mremap(struct sim_caller caller)
{
	static const int choices[] = { 0, 0, MREMAP_FIXED, MREMAP_DONTUNMAP,
				       MREMAP_FIXED | MREMAP_DONTUNMAP };
	const struct sim_space *space = &caller.process->space;
	struct range from = pick_range(caller), to = pick_range(caller);
	int flags = MREMAP_MAYMOVE | choices[pick(caller, ARRAY_SIZE(choices))];

	if (flags & MREMAP_DONTUNMAP) {
		from.end = MIN(from.end, from.start + to.end - to.start);
		to.end = to.start + from.end - from.start;
	}
	struct range window = remap(caller, from, to, flags);
	struct raw_change change = change_of(caller, RAW_MREMAP, from);

	change.arguments[MREMAP_NEW_SIZE] = (to.end - to.start) * SIM_PAGE_SIZE;
	change.arguments[MREMAP_FLAGS] = (unsigned)flags;
	change.arguments[MREMAP_WINDOW] = window.end ? sim_address(window.start) : 0;
	change.arguments[MREMAP_WINDOW_SIZE] = (window.end - window.start) * SIM_PAGE_SIZE;
	add_spans(&change, space, from, false);
	if (to.end - to.start > from.end - from.start && from.end < SIM_PAGES)
		add_spans(&change, space,
			  (struct range){ from.end, MIN(extent(space, from.end).end,
							from.start + to.end - to.start) },
			  false);
	add_spans(&change, space, window, false);
	sim_write_change(caller, &change);
}

static void call_madvise(struct sim_caller caller)
{
	struct range range = pick_range(caller);

	for (size_t page = range.start; page < range.end; page++)
		caller.process->space.pages[page].dontfork =
			caller.process->space.pages[page].mapped;
	release_lock(caller, RAW_OTHER);
}

static void start_threads(struct sim_caller leader)
{
	for (unsigned thread = 1; thread < SIM_THREADS; thread++)
		sim_write_fork(leader, leader.process->pid, sim_tid(leader.process, thread));
}

static void end_other_threads(struct sim_caller caller)
{
	caller.process->is_forking = false;
	for (unsigned thread = 1; thread < SIM_THREADS; thread++) {
		caller.tid = sim_tid(caller.process, thread);
		sim_write_exit(caller);
	}
}

static void begin_fork(struct sim_caller caller)
{
	struct sim_process *parent = caller.process;

	parent->is_forking = true;
	parent->copy = parent->space;
	parent->pages_at_copy = total_pages(&parent->space);
	for (size_t page = 0; page < SIM_PAGES; page++)
		if (parent->copy.pages[page].dontfork)
			parent->copy.pages[page] = (struct sim_page){ 0 };
	release_lock(caller, RAW_FORK_COPY);
}

static void end_fork(struct sim_caller caller)
{
	struct sim_kernel *kernel = caller.kernel;
	struct sim_process *parent = caller.process,
			   *child = &kernel->processes[pick(caller, SIM_PIDS)];
	bool was_enrolled = child->enrolled;

	parent->is_forking = false;
	/* /proc tells two holders of a number apart by the tick in which they started. */
	if (child->alive || kernel->now < child->start + 2 * SIM_TICK)
		return;
	*child = (struct sim_process){
		.alive = true,
		.enrolled = parent->enrolled,
		.pid = child->pid,
		.ppid = parent->pid,
		.cgroup = pick(caller, 3) ? parent->cgroup : (uint32_t)pick(caller, CGROUPS),
		.start = kernel->now,
		.space = parent->copy,
	};
	sim_write_fork(caller, child->pid, child->pid);

	struct raw_change holes = { .header.kind = RAW_FORK_HOLES };
	add_spans(&holes, &child->space, (struct range){ 0, SIM_PAGES }, true);
	if (total_pages(&child->space) != parent->pages_at_copy)
		sim_write_change(caller, &holes);

	struct raw_task birth = {
		.header = { .kind = RAW_BIRTH, .flags = child->enrolled ? RAW_RECORDED : 0 },
		.start = child->start,
		.total_pages = total_pages(&child->space),
		.pid = child->pid,
		.parent_pid = parent->pid,
		.parent_tid = caller.tid,
	};
	if (child->enrolled || was_enrolled)
		sim_write_task(caller, birth, child->cgroup);
	start_threads((struct sim_caller){ kernel, child, child->pid });
}

/* The image is mapped whole, and then trimmed without a record. */
static void call_exec(struct sim_caller caller)
{
	struct sim_space *space = &caller.process->space;
	struct sim_page stack = { .mapped = true, .perms = PERM_READ | PERM_WRITE };
	struct sim_page image = { .mapped = true, .perms = PERM_READ, .inode = 1 };
	size_t base = pick(caller, 20);

	caller.tid = caller.process->pid;
	end_other_threads(caller);
	caller.process->exec_count++;
	clear(space, (struct range){ 0, SIM_PAGES });
	sim_write_exec(caller);
	fill(space, (struct range){ SIM_PAGES - 2, SIM_PAGES }, stack);
	sim_write_line(caller, sim_line(space, SIM_PAGES - 1));
	release_lock(caller, RAW_EXEC);

	fill(space, (struct range){ base, base + 10 }, image);
	sim_write_line(caller, sim_line(space, base));
	release_lock(caller, RAW_EXEC);
	clear(space, (struct range){ base + 2, base + 10 });
	release_lock(caller, RAW_EXEC);

	image.perms |= PERM_WRITE;
	image.offset = 2;
	fill(space, (struct range){ base + 8, base + 10 }, image);
	sim_write_line(caller, sim_line(space, base + 8));
	release_lock(caller, RAW_EXEC);
	release_lock(caller, RAW_OTHER);
	start_threads(caller);
}

static void call_exit(struct sim_caller caller)
{
	if (caller.process->pid < SIM_FIRST_PID + 2)
		return;
	caller.tid = caller.process->pid;
	end_other_threads(caller);

	bool is_status_first = pick(caller, 2);
	if (is_status_first)
		sim_write_status(caller);
	sim_write_exit(caller);
	if (!is_status_first)
		sim_write_status(caller);
	caller.process->alive = false;
}

static void move_to_cgroup(struct sim_caller caller)
{
	struct raw_task move = { .header = { .kind = RAW_CGROUP_MOVE, .flags = RAW_RECORDED },
				 .pid = caller.process->pid };

	caller.process->cgroup = (uint32_t)pick(caller, CGROUPS);
	if (caller.process->enrolled)
		sim_write_task(caller, move, caller.process->cgroup);
}

void sim_make_call(struct sim_kernel *kernel)
{
	static const struct {
		void (*make)(struct sim_caller caller);
		unsigned weight;
	} calls[] = {
		{ call_mmap, 60 },     { call_mmap_fixed, 15 }, { call_mprotect, 15 },
		{ call_munmap, 30 },   { call_mremap, 40 },	{ call_madvise, 2 },
		{ begin_fork, 8 },     { call_exec, 1 },	{ call_exit, 1 },
		{ move_to_cgroup, 1 },
	};
	struct sim_caller caller = { kernel };
	size_t total = 0, index = 0;

	caller.process = &kernel->processes[pick(caller, SIM_PIDS)];
	if (!caller.process->alive)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		total += calls[i].weight;
	for (size_t left = pick(caller, total); left >= calls[index].weight; index++)
		left -= calls[index].weight;

	unsigned last = SIM_THREADS - 1;
	unsigned thread =
		calls[index].make == begin_fork ? last : (unsigned)pick(caller, SIM_THREADS);
	caller.tid = sim_tid(caller.process, thread);
	if (caller.process->owes_record) {
		caller.tid = caller.process->pid;
		caller.process->owes_record = false;
		release_lock(caller, RAW_OTHER);
	} else if (thread == last && caller.process->is_forking) {
		end_fork(caller);
	} else {
		calls[index].make(caller);
	}
}

void sim_kernel_init(struct sim_kernel *kernel, uint64_t seed)
{
	*kernel = (struct sim_kernel){ .random = seed,
				       .now = HOUR,
				       .reports_at_downgrade = seed % 2 };
	for (uint32_t i = 0; i < SIM_PIDS; i++) {
		struct sim_process *process = &kernel->processes[i];

		*process = (struct sim_process){ .alive = i < 2,
						 .enrolled = i == 0,
						 .pid = SIM_FIRST_PID + i,
						 .ppid = 1,
						 .start = MINUTE };
		for (struct sim_caller caller = { kernel };
		     total_pages(&process->space) < SIM_PAGES / 2;)
			fill(&process->space, pick_range(caller), pick_page(caller));
	}
}

void sim_kernel_done(struct sim_kernel *kernel)
{
	for (size_t i = 0; i < SIM_CPUS; i++)
		buffer_done(&kernel->rings[i].unread);
	free(kernel->lost_births.items);
	free(kernel->readings.items);
}
