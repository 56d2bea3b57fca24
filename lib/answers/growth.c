/*
 * A mapping keeps its birth and stack through splits, moves and partial unmaps, so the answer is
 * in the address space at the window's end. The one at its start tells what is older.
 */
#include "answers/growth.h"

#include <string.h>

#include "profile/collector.h"

struct start {
	struct space space;
	uint64_t newest; /* Whatever was born up to then is older than the window. */
	bool known;
};

static void start_done(struct start *start)
{
	space_done(&start->space);
}

static void start_from(struct start *start, const struct process *process)
{
	space_done(&start->space);
	*start = (struct start){ .space = space_copy(&process->memory->space), .known = true };
	SPACE_FOREACH(&start->space, mapping)
		start->newest = MAX(start->newest, mapping->born);
}

/* What a process inherits, or has when it is found, is as old as what came before the window. */
static int follow(struct replay *replay, uint32_t pid, struct start *start, struct mmapd_error *err)
{
	const struct event *event;
	bool being_found = false;
	int step;

	while ((step = replay_next(replay, &event, err)) > 0) {
		bool starts = step == REPLAY_STATE && !start->known;

		if (step == REPLAY_EVENT && event->pid == pid) {
			if (event->type == EVENT_FORK && event->fork.kind != FORK_THREAD) {
				being_found = event->fork.kind == FORK_FOUND;
				starts = true;
			} else if (event->type == EVENT_SNAPSHOT) {
				starts = being_found;
				being_found = false;
			} else if (event->type == EVENT_EXEC) {
				space_done(&start->space);
				being_found = false;
			}
			if (starts && replay_apply(replay) < 0)
				return error_no_memory(err);
		}
		const struct process *process =
			starts ? model_process(replay_model(replay), pid) : NULL;
		if (process && replay_selects(replay, process))
			start_from(start, process);
	}
	return step;
}

struct growth_groups {
	struct growth *growth;
	struct collector *collector;
	const struct process *process;
	struct idmap rows; /* By origin, a row's index plus one. */
};

static const struct text *name_of(const struct file *file)
{
	return file ? file->path : NULL;
}

static void add_to(struct growth_row *row, const struct growth_row *more)
{
	row->mixed |= more->mixed || name_of(row->file) != name_of(more->file);
	row->bytes += more->bytes;
	row->count += more->count;
	row->lines += more->lines;
	if (more->largest > row->largest) {
		file_ref(more->file);
		file_unref(row->file);
		row->file = more->file;
		row->largest = more->largest;
	}
}

static int count_mapping(struct growth_groups *grouping, const struct mapping *mapping, bool older,
			 int sign)
{
	struct growth *growth = grouping->growth;
	struct stack *stack = mapping->stack && mapping->stack->depth ? mapping->stack : NULL;
	uint64_t origin = (stack ? (uintptr_t)stack : (uintptr_t)name_of(mapping->file)) | older;
	size_t number = idmap_get_number(&grouping->rows, origin);
	struct growth_row one = {
		.file = mapping->file,
		.largest = mapping->end - mapping->start,
		.bytes = older ? 0 : mapping->end - mapping->start,
		.count = sign,
		.lines = mapping->joined ? 0 : sign,
		.split = older,
	};

	if (number) {
		add_to(&growth->rows.items[number - 1], &one);
	} else {
		if (array_push(&growth->rows, one) < 0)
			return -ENOMEM;
		file_ref(one.file);
		number = growth->rows.n;
		if (idmap_put_number(&grouping->rows, origin, number) < 0)
			return -ENOMEM;
	}
	if (!stack)
		return 0;
	/* An older mapping is no growth, but its row needs the stack's names too. */
	return collector_add(grouping->collector, grouping->process, mapping->tid, stack, !older,
			     one.bytes, number - 1);
}

static int group(struct growth_groups *grouping, const struct start *start)
{
	int r = 0;

	SPACE_FOREACH(&grouping->process->memory->space, mapping) {
		bool older = mapping->born <= start->newest;

		if (older)
			grouping->growth->older_bytes += mapping->end - mapping->start;
		if (r == 0)
			r = count_mapping(grouping, mapping, older, 1);
	}
	SPACE_FOREACH(&start->space, mapping)
		if (r == 0)
			r = count_mapping(grouping, mapping, true, -1);
	idmap_done(&grouping->rows);
	return r;
}

static int compare_origins(const void *a, const void *b)
{
	const struct growth_row *x = a, *y = b;

	if (x->split != y->split)
		return x->split - y->split;
	if (!x->stack && !y->stack)
		return strcmp(x->file ? x->file->path->bytes : "",
			      y->file ? y->file->path->bytes : "");
	if (!x->stack || !y->stack)
		return x->stack ? -1 : 1;
	return COMPARE(x->stack->depth, y->stack->depth)
		       ?: memcmp(x->stack->functions, y->stack->functions,
				 x->stack->depth * sizeof(uint32_t));
}

/* Stacks that differ only within their functions read the same, and so make one row. */
static void merge_namesakes(struct growth *growth)
{
	struct growth_row *rows = growth->rows.items;
	size_t n = 0;

	array_sort(&growth->rows, compare_origins);
	for (size_t i = 0; i < growth->rows.n; i++) {
		if (n > 0 && compare_origins(&rows[n - 1], &rows[i]) == 0) {
			add_to(&rows[n - 1], &rows[i]);
			file_unref(rows[i].file);
		} else {
			rows[n++] = rows[i];
		}
	}
	growth->rows.n = 0;
	for (size_t i = 0; i < n; i++) {
		if (rows[i].split && (rows[i].count <= 0 || rows[i].lines <= 0))
			file_unref(rows[i].file);
		else
			rows[growth->rows.n++] = rows[i];
	}
}

int growth_measure(struct replay *replay, uint32_t pid, struct symbolizer *symbolizer,
		   struct growth *growth, struct mmapd_error *err)
{
	_cleanup_(start_done) struct start start = { 0 };

	replay_focus(replay, pid);
	int r = follow(replay, pid, &start, err);
	if (r == 0)
		r = replay_look_ahead(replay, err);
	if (r < 0)
		return r;

	const struct process *process = model_process(replay_model(replay), pid);
	if (!process)
		return error_set(err, ESRCH, "process %u is not alive at the end of the window",
				 pid);

	_cleanup_(collector_freep) struct collector *collector =
		collector_new(PROFILE_BYTES, false);
	struct growth_groups grouping = { growth, collector, process };
	if (!collector || group(&grouping, &start) < 0 ||
	    collector_finish(collector, symbolizer, &growth->names) < 0)
		return error_no_memory(err);

	for (size_t i = 0; i < growth->names.stacks.n; i++) {
		const struct profile_stack *stack = growth->names.stacks.items[i];

		growth->rows.items[stack->owner.tag].stack = stack;
	}
	merge_namesakes(growth);
	return 0;
}

static uint64_t measure(const struct growth_row *row, enum growth_order order)
{
	if (order == GROWTH_BY_BYTES)
		return row->bytes;
	return (uint64_t)(order == GROWTH_BY_COUNT ? row->count : row->lines);
}

static int compare_sizes(const void *a, const void *b, void *order)
{
	const enum growth_order orders[] = { *(enum growth_order *)order, GROWTH_BY_BYTES,
					     GROWTH_BY_COUNT };

	for (size_t i = 0; i < ARRAY_SIZE(orders); i++)
		if (measure(a, orders[i]) != measure(b, orders[i]))
			return measure(a, orders[i]) > measure(b, orders[i]) ? -1 : 1;
	return compare_origins(a, b);
}

void growth_sort(struct growth *growth, enum growth_order order)
{
	if (growth->rows.n > 1)
		qsort_r(growth->rows.items, growth->rows.n, sizeof(*growth->rows.items),
			compare_sizes, &order);
}

void growth_done(struct growth *growth)
{
	for (size_t i = 0; i < growth->rows.n; i++)
		file_unref(growth->rows.items[i].file);
	free(growth->rows.items);
	profile_done(&growth->names);
}
