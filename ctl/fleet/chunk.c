#include "fleet/chunk.h"

#include "base/clock.h"
#include "fleet/rowbinary.h"
#include "fleet/tags.h"
#include "replay/cgroup.h"

/* A distinct stack loads its chunk with its frames and this much more. */
#define STACK_LOAD 12
#define CHUNK_LOAD_MAX 100000
#define CHUNK_SAMPLES_MAX (1 << 24)

static void forget_stacks(struct chunker *chunker)
{
	struct stack *stack;

	IDMAP_FOREACH(&chunker->stacks, stack)
		stack_unref(stack);
	idmap_done(&chunker->stacks);
	chunker->stacks = (struct idmap){ 0 };
	chunker->load = chunker->samples = 0;
}

void chunker_done(struct chunker *chunker)
{
	forget_stacks(chunker);
}

bool event_is_in_chunk(const struct event *event)
{
	return event->pid != 0 && event->type != EVENT_GAP;
}

static int weigh(struct chunker *chunker, const struct event *event)
{
	struct stack *stack = event->sample.stack;
	uint64_t key = STABLE_HASH_NUMBERS((uintptr_t)stack, event->tid);

	chunker->samples++;
	if (!stack || idmap_get(&chunker->stacks, key))
		return 0;
	if (idmap_put(&chunker->stacks, key, stack) < 0)
		return -ENOMEM;
	/* The reference keeps another stack from getting this address. */
	stack_ref(stack);
	chunker->load += stack->depth + STACK_LOAD;
	return 0;
}

int chunker_take(struct chunker *chunker, const struct model *model, struct log_position epoch,
		 const struct event *event)
{
	uint64_t minute = model_wall_time(model, event->time) / MINUTE * MINUTE;
	bool afresh = !same_epoch(epoch, chunker->epoch) || minute > chunker->latest_minute;
	bool cuts = afresh || minute != chunker->minute ||
		    model->recording.id != chunker->recording || chunker->load >= CHUNK_LOAD_MAX ||
		    chunker->samples >= CHUNK_SAMPLES_MAX;

	if (cuts) {
		forget_stacks(chunker);
		chunker->epoch = epoch;
		chunker->recording = model->recording.id;
		chunker->minute = minute;
		chunker->latest_minute = afresh ? minute : chunker->latest_minute;
		chunker->repeat = afresh ? 0 : chunker->repeat + 1;
	}
	if (event->type == EVENT_SAMPLE && weigh(chunker, event) < 0)
		return -ENOMEM;
	return cuts;
}

struct row_owner row_owner_of(const struct model *model, const struct process *process)
{
	return (struct row_owner){
		.process = process_id_of(model, process),
		.pid = process->pid,
		.inner_pid = process->inner_pid,
		.comm = process->comm,
		.cgroup = process->cgroup,
		.pod = process->pod,
		.workload = pod_workload(&process->pod, process->cgroup, model->recording.host),
	};
}

struct slice row_owner_service(const struct row_owner *owner)
{
	struct slice unit = cgroup_unit(owner->cgroup);

	if (owner->workload.size)
		return owner->workload;
	if (slice_strip_suffix(&unit, ".service"))
		return unit;
	if (owner->comm && owner->comm->size)
		return slice_of_text(owner->comm);
	return slice_of("unknown");
}

struct log_chunk *chunk_new(const struct chunker *chunker, const struct model *model,
			    struct event_position start)
{
	struct log_chunk *chunk = calloc(1, sizeof(*chunk));
	if (!chunk)
		return NULL;

	chunk->start = start;
	chunk->minute = chunker->minute;
	chunk->since = chunk->until = model_wall_time(model, start.monotonic);
	chunk->recording = model->recording;
	chunk->id =
		STABLE_HASH_NUMBERS(stable_hash(model->recording.boot, BOOT_ID_SIZE, 0),
				    chunker->recording, chunker->epoch.segment,
				    chunker->epoch.offset, chunker->latest_minute, chunker->repeat);
	chunk->collector = collector_new(PROFILE_CPU, OWNER_THREAD_NAME);
	if (!chunk->collector) {
		free(chunk);
		return NULL;
	}
	return chunk;
}

struct row_owner row_owner_ref(struct row_owner owner)
{
	text_ref(owner.comm);
	text_ref(owner.cgroup);
	pod_ref(&owner.pod);
	return owner;
}

void row_owner_unref(const struct row_owner *owner)
{
	text_unref(owner->comm);
	text_unref(owner->cgroup);
	pod_unref(&owner->pod);
}

static void history_free(struct chunk_history *history)
{
	if (!history)
		return;
	for (size_t i = 0; i < history->grown.n; i++)
		row_owner_unref(&history->grown.items[i].owner);
	free(history->grown.items);
	profile_done(&history->growth);
	net_growth_done(&history->net);
	ending_search_done(&history->search);
	endings_done(&history->endings);
	free(history);
}

void chunk_free(struct log_chunk *chunk)
{
	history_free(chunk->history);
	for (size_t i = 0; i < chunk->profile_rows.n; i++) {
		row_owner_unref(&chunk->profile_rows.items[i]->owner);
		free(chunk->profile_rows.items[i]->unread.items);
		free(chunk->profile_rows.items[i]);
	}
	free(chunk->profile_rows.items);
	idmap_done(&chunk->profile_rows_by_id);
	collector_free(chunk->collector);
	free(chunk);
}

static struct profile_row *profile_row_for(struct log_chunk *chunk, const struct model *model,
					   const struct process *process)
{
	uint64_t id = STABLE_HASH_NUMBERS(chunk->id, process->pid, process->start,
					  stable_hash_text(process->comm),
					  stable_hash_text(process->cgroup));

	if (process->pod.name)
		id = STABLE_HASH_NUMBERS(id, stable_hash_text(process->pod.name),
					 stable_hash_text(process->pod.container));
	struct profile_row *profile_row = idmap_get(&chunk->profile_rows_by_id, id);
	if (profile_row)
		return profile_row;

	profile_row = malloc(sizeof(*profile_row));
	if (!profile_row || array_push(&chunk->profile_rows, profile_row) < 0) {
		free(profile_row);
		return NULL;
	}
	*profile_row = (struct profile_row){ .owner = row_owner_ref(row_owner_of(model, process)),
					     .id = id,
					     .since = UINT64_MAX,
					     .index = (uint32_t)chunk->profile_rows.n - 1 };
	return idmap_put(&chunk->profile_rows_by_id, id, profile_row) < 0 ? NULL : profile_row;
}

int chunk_add_sample(struct log_chunk *chunk, const struct replay *replay,
		     const struct event *event)
{
	const struct model *model = replay_model(replay);
	const struct process *process = model_process(model, event->pid);
	if (!process)
		return 0;

	struct profile_row *profile_row = profile_row_for(chunk, model, process);
	if (!profile_row)
		return -ENOMEM;

	uint64_t time = model_wall_time(model, event->time);
	profile_row->since = MIN(profile_row->since, time);
	profile_row->until = MAX(profile_row->until, time);
	chunk->until = MAX(chunk->until, time);
	profile_row->has_exited_children |= stack_is_of_exited_children(event->sample.stack);
	return unread_note(&profile_row->unread, process, event->sample.stack, event->sample.weight)
		       ?: collector_take(chunk->collector, replay, event, profile_row->index);
}

static int add_grown(void *context, const struct process *process, struct memory_changes changes)
{
	struct chunk_history *history = context;

	if (array_reserve(&history->grown, history->grown.n + 1) < 0)
		return -ENOMEM;
	history->grown.items[history->grown.n++] = (struct growth_owner){
		row_owner_ref(row_owner_of(replay_model(history->search.replay), process)), changes,
		process->heap.state > HEAP_FOLLOWED
	};
	return 0;
}

int chunk_keep_history(struct log_chunk *chunk, struct replay *replay)
{
	struct chunk_history *history = chunk->history = calloc(1, sizeof(*history));

	if (!history || ending_search_start(&history->search, &history->endings, replay) < 0)
		return -ENOMEM;
	history->search.takes_unknown = true;
	return net_growth_start(&history->net, replay, add_grown, history);
}

int chunk_take(struct log_chunk *chunk, const struct replay *replay, const struct event *event)
{
	struct chunk_history *history = chunk->history;

	int r = collector_take(chunk->collector, replay, event, 0);
	if (r == 0 && model_is_new_boot(replay_model(replay), event))
		r = chunk_close(chunk);
	if (r < 0 || !history)
		return r;
	history->was_polled |=
		!history->net.is_stopped && replay_model(replay)->recording.unmaps == UNMAPS_POLL;
	return ending_search_take(&history->search, event) ?: net_growth_take(&history->net, event);
}

int chunk_close(struct log_chunk *chunk)
{
	struct chunk_history *history = chunk->history;

	return history ? ending_search_stop(&history->search) ?: net_growth_stop(&history->net) : 0;
}

static void note_dumped_names(void *chunk, uint64_t tag)
{
	((struct log_chunk *)chunk)->profile_rows.items[tag]->has_dumped_names = true;
}

int chunk_finish(struct log_chunk *chunk, struct symbolizer *symbolizer, struct profile *profile)
{
	struct chunk_history *history = chunk->history;

	collector_visit_dumped(chunk->collector, note_dumped_names, chunk);
	int r = collector_finish(chunk->collector, symbolizer, profile);
	profile_sort_by_tag(profile);
	if (r < 0 || !history)
		return r;

	r = ending_search_finish(&history->search, symbolizer)
		    ?: net_growth_finish(&history->net, symbolizer, &history->growth);
	profile_sort_by_tag(&history->growth);
	return r;
}
