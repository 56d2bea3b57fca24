#include "answers/growth.h"

#include <string.h>

#include "profile/collector.h"

/* After each so many processes that have ended, the threshold doubles. */
#define ENDED_PER_THRESHOLD 1024
#define FIRST_THRESHOLD MIB

const char *growth_kind_name(enum growth_kind kind)
{
	return kind == GROWTH_MAPPING ? "mapping" : kind == GROWTH_POOL ? "pool" : "allocations";
}

bool growth_heap_is_whole(const struct growth_process *process)
{
	return process->heap <= HEAP_FOLLOWED &&
	       process->missed_bytes <= MAX(process->allocated_bytes / 10, MIB);
}

static const struct text *name_of(const struct file *file)
{
	return file ? file->path : NULL;
}

static void add_to(struct growth_row *row, const struct growth_row *more)
{
	row->mixed |= more->mixed || name_of(row->file) != name_of(more->file);
	row->bytes += more->bytes;
	row->reserved_bytes += more->reserved_bytes;
	row->scaled |= more->scaled;
	row->count += more->count;
	row->lines += more->lines;
	if (more->largest > row->largest) {
		file_ref(more->file);
		file_unref(row->file);
		row->file = more->file;
		row->largest = more->largest;
	}
}

/* Mappings share a row if they have one stack or else one name, and are of one sort. */
static int add_part(struct growth_count *counting, const struct mapping *made,
		    struct growth_row part)
{
	struct growth *growth = counting->growth;
	struct stack *stack = made->stack && made->stack->depth ? made->stack : NULL;
	uint64_t sort = part.split			  ? SHAPE_COUNT
			: part.kind == GROWTH_ALLOCATIONS ? SHAPE_COUNT + 1
							  : part.shape;
	uint64_t origin = (stack ? (uintptr_t)stack : (uintptr_t)name_of(part.file)) + sort;
	size_t number = idmap_get_number(&counting->rows, origin);

	_Static_assert(SHAPE_COUNT + 1 < sizeof(struct pooled), "no two origins are that close");
	part.process = growth->processes.n - 1;
	if (number) {
		add_to(&growth->rows.items[number - 1], &part);
	} else {
		if (array_push(&growth->rows, part) < 0)
			return -ENOMEM;
		file_ref(part.file);
		number = growth->rows.n;
		if (idmap_put_number(&counting->rows, origin, number) < 0)
			return -ENOMEM;
	}
	/* The collector is there for the names alone. */
	return stack ? collector_add(counting->collector, counting->process, 0, stack, 0, 0,
				     number - 1)
		     : 0;
}

static int count_older(struct growth_count *counting, const struct mapping *mapping, int sign)
{
	return add_part(counting, mapping,
			(struct growth_row){ .file = mapping->file,
					     .largest = mapping->end - mapping->start,
					     .count = sign,
					     .lines = mapping->joined ? 0 : sign,
					     .split = true });
}

static enum mapping_shape shape_of(const struct growth_count *counting,
				   const struct mapping *mapping, bool was_opened)
{
	const struct mapping *lasting =
		counting->later ? space_find(&counting->later->space, mapping->start) : NULL;

	if (lasting && lasting->born == mapping->born)
		return mapping_shape(counting->later, lasting, was_opened);
	return mapping_shape(counting->process->memory, mapping, was_opened);
}

static int count_mapping(struct growth_count *counting, const struct baseline *baseline,
			 const struct mapping *mapping, struct growth_process *totals)
{
	const struct mapping *opening = baseline_opening(baseline, mapping);
	const struct mapping *made = baseline_maker(baseline, mapping, opening);
	uint64_t size = mapping->end - mapping->start;

	if (made->born <= baseline->newest) {
		totals->older_bytes += size;
		return count_older(counting, mapping, 1);
	}

	const struct growth_row part = {
		.file = mapping->file,
		.largest = size,
		.bytes = size,
		.reserved_bytes = mapping_is_reserved(mapping) ? size : 0,
		.count = 1,
		.lines = !mapping->joined,
		.shape = shape_of(counting, mapping, opening),
	};
	if (part.shape != SHAPE_OTHER && baseline_missed(baseline, opening ?: mapping))
		totals->missed_bytes += size - part.reserved_bytes;
	return add_part(counting, made, part);
}

static int count_block(struct growth_count *counting, const struct mapping *block,
		       struct growth_process *totals)
{
	uint64_t size = block->end - block->start, weight = block_weight(block);

	totals->allocated_bytes += weight;
	totals->has_blocks = true;
	return add_part(counting, block,
			(struct growth_row){ .bytes = weight,
					     .count = (int64_t)(weight / size),
					     .kind = GROWTH_ALLOCATIONS,
					     .scaled = weight != size });
}

int growth_count_process(struct growth_count *counting, const struct process *process,
			 const struct baseline *baseline)
{
	struct growth *growth = counting->growth;
	struct growth_process fresh = { process_id_of(replay_model(counting->replay), process),
					process->pid, process->comm, process->heap.state };
	int r = 0;

	if (!baseline)
		return 0;
	if (process->heap.state > HEAP_FOLLOWED && process->heap_at <= baseline->since)
		fresh.heap = HEAP_UNFOLLOWED;
	if (fresh.heap > HEAP_FOLLOWED)
		fresh.heap_stopped_at = replay_wall_time(counting->replay, process->heap_at);
	if (array_push(&growth->processes, fresh) < 0)
		return -ENOMEM;
	text_ref(fresh.comm);

	struct growth_process *totals = &growth->processes.items[growth->processes.n - 1];
	counting->process = process;
	SPACE_FOREACH(&process->memory->space, mapping)
		r = r ?: count_mapping(counting, baseline, mapping, totals);
	SPACE_FOREACH(&baseline->space, mapping)
		r = r ?: count_older(counting, mapping, -1);
	SPACE_FOREACH(&process->memory->blocks, block)
		if (r == 0 && block->born > baseline->since && block_weight(block))
			r = count_block(counting, block, totals);
	idmap_done(&counting->rows);
	return r;
}

bool growth_keeps_ended(struct growth *growth, size_t n_kept, const struct process *process,
			uint64_t grown)
{
	if (grown < growth->threshold && process->memory->blocks.n_mappings == 0) {
		growth->n_left_out++;
		return false;
	}
	if ((n_kept + 1) % ENDED_PER_THRESHOLD == 0)
		growth->threshold = MAX(2 * growth->threshold, FIRST_THRESHOLD);
	return true;
}

static int count_process(struct growth_count *counting, const struct process *process)
{
	return growth_count_process(counting, process,
				    idmap_get(&counting->baselines.by_pid, process->pid));
}

static int count_ending(struct growth_count *counting, const struct process *process)
{
	const struct baseline *baseline = idmap_get(&counting->baselines.by_pid, process->pid);
	struct growth *growth = counting->growth;
	uint64_t grown = saturating_sub(space_total_bytes(&process->memory->space),
					baseline ? space_total_bytes(&baseline->space) : 0);

	return growth_keeps_ended(growth, growth->processes.n, process, grown)
		       ? count_process(counting, process)
		       : 0;
}

static int take_event(struct growth_count *counting, const struct event *event)
{
	const struct process *ending = model_ending_process(replay_model(counting->replay), event);

	if (replay_selects(counting->replay, ending) && count_ending(counting, ending) < 0)
		return -ENOMEM;
	return collector_take(counting->collector, counting->replay, event, 0)
		       ?: baselines_take_event(&counting->baselines, counting->replay, event);
}

static int compare_origins(const void *a, const void *b)
{
	const struct growth_row *x = a, *y = b;
	int order = COMPARE(x->process, y->process) ?: COMPARE(x->kind, y->kind) ?: COMPARE(x->pool, y->pool) ?: x->split - y->split;

	if (order || x->pool)
		return order;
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

void growth_find_pool(struct growth_row *row, const struct profile *names, bool is_followed)
{
	if (row->kind != GROWTH_MAPPING || row->split)
		return;
	row->pool = pool_of(row->shape, names, row->stack, is_followed);
	if (!row->pool)
		return;
	row->kind = GROWTH_POOL;
	row->stack = NULL;
	row->bytes -= row->reserved_bytes;
	row->reserved_bytes = 0;
}

enum growth_hosting growth_hosting_of(const struct growth_row *row)
{
	if (row->pool)
		return row->pool <= POOL_LAST_MALLOC ? HOSTS_SURELY : HOSTS_NOTHING;
	return row->kind == GROWTH_MAPPING && !row->split && !row->file &&
			       (!row->stack || row->stack->depth <= 2)
		       ? HOSTS_MAYBE
		       : HOSTS_NOTHING;
}

/* Or those bytes would be in two rows. */
static int take_allocations_from_pools(struct growth *growth)
{
	_cleanup_free_ uint64_t *taken = calloc(growth->processes.n + 1, sizeof(*taken));
	size_t n = 0;

	if (!taken)
		return -ENOMEM;
	growth_sort(growth, GROWTH_BY_BYTES);
	for (unsigned hosting = HOSTS_SURELY; hosting > HOSTS_NOTHING; hosting--) {
		for (size_t i = 0; i < growth->rows.n; i++) {
			struct growth_row *row = &growth->rows.items[i];
			uint64_t left = growth->processes.items[row->process].allocated_bytes -
					taken[row->process];
			uint64_t part = growth_hosting_of(row) == hosting
						? MIN(left, row->bytes - row->reserved_bytes)
						: 0;

			taken[row->process] += part;
			row->bytes -= part;
			row->scaled |= part > 0;
		}
	}
	for (size_t i = 0; i < growth->rows.n; i++) {
		if (growth->rows.items[i].scaled && growth->rows.items[i].bytes == 0)
			file_unref(growth->rows.items[i].file);
		else
			growth->rows.items[n++] = growth->rows.items[i];
	}
	growth->rows.n = n;
	return 0;
}

int growth_count_start(struct growth_count *counting, struct growth *growth, struct replay *replay)
{
	*counting = (struct growth_count){ growth, replay,
					   collector_new(PROFILE_BYTES, OWNER_THREAD_NAME) };
	return counting->collector ? 0 : -ENOMEM;
}

int growth_count_finish(struct growth_count *counting, struct symbolizer *symbolizer)
{
	struct growth *growth = counting->growth;

	if (collector_finish(counting->collector, symbolizer, &growth->names) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < growth->names.stacks.n; i++) {
		const struct profile_stack *stack = growth->names.stacks.items[i];

		growth->rows.items[stack->owner.tag].stack = stack;
	}
	for (size_t i = 0; i < growth->rows.n; i++) {
		struct growth_row *row = &growth->rows.items[i];

		growth_find_pool(row, &growth->names,
				 growth->processes.items[row->process].has_blocks);
	}
	merge_namesakes(growth);
	return take_allocations_from_pools(growth);
}

void growth_count_done(struct growth_count *counting)
{
	collector_free(counting->collector);
	baselines_done(&counting->baselines);
}

int growth_measure(struct replay *replay, struct symbolizer *symbolizer, struct growth *growth,
		   struct mmapd_error *err)
{
	_cleanup_(growth_count_done) struct growth_count counting = { 0 };
	const struct process *process;
	const struct event *event;
	int r;

	if (growth_count_start(&counting, growth, replay) < 0)
		return error_no_memory(err);
	while ((r = replay_next(replay, &event, err)) > REPLAY_END)
		if ((r == REPLAY_STATE ? baselines_take_state(&counting.baselines, replay)
				       : take_event(&counting, event)) < 0)
			return error_no_memory(err);
	if (r == 0)
		r = replay_look_ahead(replay, err);
	if (r < 0)
		return r;

	IDMAP_FOREACH(&replay_model(replay)->processes, process)
		if (replay_selects(replay, process) && count_process(&counting, process) < 0)
			return error_no_memory(err);
	return growth_count_finish(&counting, symbolizer) < 0 ? error_no_memory(err) : 0;
}

static uint64_t measure(const struct growth_row *row, enum growth_order order)
{
	if (order == GROWTH_BY_BYTES)
		return row->bytes;
	return (uint64_t)(order == GROWTH_BY_COUNT ? row->count : row->lines);
}

static bool is_remainder(const struct growth_row *row)
{
	return row->kind != GROWTH_ALLOCATIONS && row->scaled;
}

static int compare_sizes(const void *a, const void *b, void *order)
{
	const enum growth_order orders[] = { *(enum growth_order *)order, GROWTH_BY_BYTES,
					     GROWTH_BY_COUNT };

	if (is_remainder(a) != is_remainder(b))
		return is_remainder(a) - is_remainder(b);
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

int growth_add_stack(struct profile *profile, struct profile_owner owner,
		     const struct growth *growth, const struct growth_row *row, uint64_t count,
		     uint64_t bytes)
{
	_cleanup_(buffer_done) struct buffer label = { 0 };

	if (row->stack && row->stack->depth > 0)
		return profile_copy_stack(profile, owner, &growth->names, row->stack, count, bytes);
	if (row->pool)
		buffer_printf(&label, "[%s pool]", pool_name(row->pool));
	else
		buffer_puts(&label, row->file ? row->file->path->bytes : "[anon]");
	return buffer_string(&label)
		       ? profile_add_label(profile, owner, buffer_string(&label), count, bytes)
		       : -ENOMEM;
}

void growth_done(struct growth *growth)
{
	for (size_t i = 0; i < growth->rows.n; i++)
		file_unref(growth->rows.items[i].file);
	for (size_t i = 0; i < growth->processes.n; i++)
		text_unref(growth->processes.items[i].comm);
	free(growth->processes.items);
	free(growth->rows.items);
	profile_done(&growth->names);
}
