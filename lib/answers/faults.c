#include "answers/faults.h"

#include <string.h>

#include "profile/collector.h"

/* Raw stacks are named, and so merged, whenever this many have come together. */
#define UNNAMED_STACKS_MAX 65536

/* A selected process, or a descendant of one. */
struct member {
	uint64_t start;
	struct process_id id;
	uint64_t heap_serial, heap_start; /* The memory for which that was worked out. */
};

struct fault_count {
	struct faults *faults;
	struct replay *replay;
	enum fault_grouping grouping;
	struct symbolizer *symbolizer;
	struct collector *collector;
	struct hashset rows;
	struct idmap members; /* By pid. */
};

static struct member *known_member(const struct fault_count *counting,
				   const struct process *process)
{
	struct member *member = process ? idmap_get(&counting->members, process->pid) : NULL;

	return member && member->start == process->start ? member : NULL;
}

static bool descends(const struct fault_count *counting, const struct process *process)
{
	const struct model *model = replay_model(counting->replay);

	for (size_t steps = model->processes.n; process && steps > 0; steps--) {
		if (known_member(counting, process) || replay_selects(counting->replay, process))
			return true;
		const struct process *parent = model_process(model, process->ppid);
		/* A younger holder of the parent's number is no parent. */
		process = parent && parent->start <= process->start ? parent : NULL;
	}
	return false;
}

/* Gives NULL for a stranger. A member stays one when its ancestors have gone. */
static int admit(struct fault_count *counting, const struct process *process, struct member **ret)
{
	*ret = known_member(counting, process);
	if (*ret || !descends(counting, process))
		return 0;

	struct member *member = malloc(sizeof(*member));
	free(idmap_remove(&counting->members, process->pid));
	if (!member || idmap_put(&counting->members, process->pid, member) < 0) {
		free(member);
		return -ENOMEM;
	}
	*member = (struct member){ process->start,
				   process_id_of(replay_model(counting->replay), process) };
	counting->faults->met_process = true;
	*ret = member;
	return 0;
}

static uint64_t hash_row(const struct fault_row *row)
{
	const uint64_t key[] = { (uintptr_t)row->name, row->anchor, row->kind };

	return hash_bytes(key, sizeof(key), 0);
}

static bool same_place(const void *item, const void *key)
{
	const struct fault_row *a = item, *b = key;

	return a->name == b->name && a->anchor == b->anchor && a->kind == b->kind &&
	       a->unmapped == b->unmapped;
}

static int append_row(struct faults *faults, const struct fault_row *like)
{
	struct fault_row *row = malloc(sizeof(*row));

	if (!row || array_push(&faults->rows, row) < 0) {
		free(row);
		return -ENOMEM;
	}
	*row = *like;
	text_ref(row->name);
	return 0;
}

static int add_row(struct fault_count *counting, const struct fault_row *more)
{
	struct faults *faults = counting->faults;
	uint64_t hash = hash_row(more);
	struct fault_row *row = hashset_find(&counting->rows, hash, same_place, more);

	if (!row) {
		if (append_row(faults, more) < 0)
			return -ENOMEM;
		return hashset_add(&counting->rows, hash, faults->rows.items[faults->rows.n - 1]);
	}
	row->count += more->count;
	row->start = MIN(row->start, more->start);
	if (row->pid && strcmp(row->process.text, more->process.text) != 0)
		row->pid = 0;
	return 0;
}

static int compare_rows(const void *a, const void *b)
{
	const struct fault_row *x = *(struct fault_row *const *)a;
	const struct fault_row *y = *(struct fault_row *const *)b;
	int order = COMPARE(y->count, x->count) ?: COMPARE(x->anchor, y->anchor);

	return order ?: COMPARE(x->kind, y->kind);
}

static void row_free(struct fault_row *row)
{
	text_unref(row->name);
	free(row);
}

/* Sums the smaller half by name. If too many are left, the smallest lose their names too. */
static int fold_rows(struct fault_count *counting)
{
	struct faults *faults = counting->faults;

	array_sort(&faults->rows, compare_rows);
	_cleanup_free_ struct fault_row **old = take_ptr(&faults->rows.items);
	size_t n = faults->rows.n;
	int r = 0;

	faults->rows.n = faults->rows.capacity = 0;
	faults->folded = true;
	hashset_done(&counting->rows);
	for (size_t i = 0; i < n; i++) {
		struct fault_row row = *old[i];

		if (i >= n / 2)
			row.start = row.anchor = 0;
		if (faults->rows.n >= n / 4 * 3) {
			row.name = NULL;
			row.unmapped = true;
		}
		if (r == 0)
			r = add_row(counting, &row);
		row_free(old[i]);
	}
	return r;
}

/* The heap and the stack grow in many steps. Each is one place, known by its fixed end. */
static void locate(struct fault_row *row, struct member *member, const struct memory *memory,
		   uint64_t address)
{
	const struct mapping *mapping = space_find(&memory->space, address), *part;

	row->unmapped = !mapping;
	if (!mapping)
		return;
	row->name = mapping->file ? mapping->file->path : NULL;
	row->start = row->anchor = mapping->start;
	if (mapping_kind(mapping) == KIND_STACK) {
		row->anchor = mapping->end;
		while ((part = space_find(&memory->space, row->anchor)) && part->joined)
			row->anchor = part->end;
	} else if (mapping_kind(mapping) == KIND_HEAP) {
		if (member->heap_serial != memory->serial) {
			while (mapping->joined &&
			       (part = space_find(&memory->space, mapping->start - 1)))
				mapping = part;
			member->heap_serial = memory->serial;
			member->heap_start = mapping->start;
		}
		row->start = row->anchor = member->heap_start;
	}
}

static int count_stack(struct fault_count *counting, const struct process *process,
		       const struct event *event)
{
	const struct event_fault *fault = &event->fault;
	struct stack *stack = fault->stack;

	if (!stack || stack->depth == 0)
		return profile_add_stack(&counting->faults->names,
					 (struct profile_owner){ .tag = fault->kind }, NULL, 0, 1,
					 fault->weight);
	return collector_add(counting->collector, process, event->tid, stack, 1, fault->weight,
			     fault->kind);
}

/* What the kernel touches during a system call counts for the function that made the call. */
static size_t first_user_frame(const struct profile *profile, const struct profile_stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++)
		if (strcmp(profile->functions.items[stack->functions[i]]->object, "[kernel]") != 0)
			return i;
	return 0;
}

/* Sums the collector's stacks again: without the thread's name, and perhaps by one function. */
static int name_stacks(struct fault_count *counting)
{
	struct profile *names = &counting->faults->names;
	_cleanup_(profile_done) struct profile named = { .by_line = names->by_line };
	uint32_t functions[STACK_DEPTH_MAX + 1];
	int r = collector_finish(counting->collector, counting->symbolizer, &named);

	names->type = named.type;
	r = r ?: unread_merge(&names->unread, &named.unread);
	for (size_t i = 0; r == 0 && i < named.stacks.n; i++) {
		const struct profile_stack *stack = named.stacks.items[i];
		size_t first = 0, depth = MIN(stack->depth, ARRAY_SIZE(functions));

		if (counting->grouping == FAULTS_BY_FUNCTION) {
			first = first_user_frame(&named, stack);
			depth = MIN(depth, 1);
		}
		for (size_t j = 0; r == 0 && j < depth; j++) {
			const struct profile_function *function =
				named.functions.items[stack->functions[first + j]];

			r = profile_add_like(names, function, &functions[j]);
		}
		if (r == 0)
			r = profile_add_stack(names,
					      (struct profile_owner){ .tag = stack->owner.tag },
					      functions, depth, stack->count, stack->weight);
	}
	return r;
}

static int count_fault(struct fault_count *counting, const struct process *process,
		       struct member *member, const struct event *event)
{
	struct faults *faults = counting->faults;

	faults->page_size = replay_model(counting->replay)->recording.page_size;
	faults->period = MAX(faults->period, event->fault.weight);
	if (counting->grouping == FAULTS_BY_FUNCTION || counting->grouping == FAULTS_BY_STACK) {
		if (count_stack(counting, process, event) < 0)
			return -ENOMEM;
		return collector_size(counting->collector) < UNNAMED_STACKS_MAX
			       ? 0
			       : name_stacks(counting);
	}

	struct fault_row row = { .count = event->fault.weight,
				 .kind = event->fault.kind,
				 .pid = process->pid,
				 .process = member->id };
	if (counting->grouping == FAULTS_BY_MAPPING) {
		locate(&row, member, process->memory, event->fault.address);
	} else {
		row.name = process->comm;
		row.anchor = hash_bytes(member->id.text, strlen(member->id.text), 0);
	}
	if (add_row(counting, &row) < 0)
		return -ENOMEM;
	return faults->rows.n < FAULT_ROWS_MAX ? 0 : fold_rows(counting);
}

static int take_event(struct fault_count *counting, const struct event *event)
{
	struct replay *replay = counting->replay;
	const struct model *model = replay_model(replay);
	struct member *member;

	if (collector_take(counting->collector, replay, event, 0) < 0)
		return -ENOMEM;
	if (model_ending_process(model, event))
		free(idmap_remove(&counting->members, event->pid));
	if (event->type != EVENT_FORK && event->type != EVENT_FAULT && event->type != EVENT_GAP)
		return 0;
	if (event->type == EVENT_FORK && replay_apply(replay) < 0)
		return -ENOMEM;

	const struct process *process = model_process(model, event->pid);
	int r = admit(counting, process, &member);
	if (r < 0 || !member || event->type == EVENT_FORK)
		return r;
	if (event->type == EVENT_FAULT)
		return count_fault(counting, process, member, event);
	if (replay_selects(replay, process))
		return 0; /* The replay has this gap. */

	struct gap gap = replay_gap(replay, event);
	return coverage_add_gap(&counting->faults->coverage, &gap);
}

static int take_state(struct fault_count *counting)
{
	const struct process *process;
	struct member *member;

	IDMAP_FOREACH(&replay_model(counting->replay)->processes, process)
		if (admit(counting, process, &member) < 0)
			return -ENOMEM;
	return 0;
}

static int take_coverage(struct coverage *own, const struct coverage *selected)
{
	_cleanup_(coverage_done) struct coverage descendants = *own;
	int r = 0;

	*own = coverage_summary(selected);
	for (size_t i = 0; r == 0 && i < selected->gaps.n; i++)
		r = array_push(&own->gaps, selected->gaps.items[i]);
	for (size_t i = 0; r == 0 && i < descendants.gaps.n; i++)
		r = coverage_add_gap(own, &descendants.gaps.items[i]);
	return r;
}

static int finish(struct fault_count *counting)
{
	struct faults *faults = counting->faults;
	int r = take_coverage(&faults->coverage, replay_coverage(counting->replay));

	if (r == 0)
		r = name_stacks(counting);
	for (size_t i = 0; r == 0 && i < faults->names.stacks.n; i++) {
		const struct profile_stack *stack = faults->names.stacks.items[i];

		r = append_row(faults, &(struct fault_row){ .count = stack->weight,
							    .kind = (uint8_t)stack->owner.tag,
							    .stack = stack,
							    .anchor = i });
	}
	array_sort(&faults->rows, compare_rows);
	return r;
}

static void counting_done(struct fault_count *counting)
{
	collector_free(counting->collector);
	hashset_done(&counting->rows);
	idmap_free_values(&counting->members);
}

int faults_measure(struct replay *replay, enum fault_grouping grouping,
		   struct symbolizer *symbolizer, struct faults *faults, struct mmapd_error *err)
{
	_cleanup_(counting_done) struct fault_count counting = {
		faults, replay, grouping, symbolizer,
		collector_new(PROFILE_FAULTS, OWNER_THREAD_NAME)
	};
	const struct event *event;
	int r;

	if (!counting.collector)
		return error_no_memory(err);
	if (grouping != FAULTS_BY_MAPPING)
		replay_skip_mappings(replay);
	while ((r = replay_next(replay, &event, err)) > 0)
		if ((r == REPLAY_STATE ? take_state(&counting) : take_event(&counting, event)) < 0)
			return error_no_memory(err);
	if (r == 0)
		r = replay_look_ahead(replay, err);
	if (r == 0)
		r = coverage_require(replay_coverage(replay), RECORDED_FAULTS, err);
	if (r < 0)
		return r;
	return finish(&counting) < 0 ? error_no_memory(err) : 0;
}

void faults_done(struct faults *faults)
{
	for (size_t i = 0; i < faults->rows.n; i++)
		row_free(faults->rows.items[i]);
	free(faults->rows.items);
	profile_done(&faults->names);
	coverage_done(&faults->coverage);
}
