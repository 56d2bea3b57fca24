#include "fleet/window.h"

#include "base/clock.h"

/* A distinct stack loads its window with its frames and this much more. */
#define STACK_LOAD 12
#define WINDOW_LOAD_MAX 100000
#define WINDOW_SAMPLES_MAX (1 << 24)

static void forget_stacks(struct cutter *cutter)
{
	struct stack *stack;

	IDMAP_FOREACH(&cutter->stacks, stack)
		stack_unref(stack);
	idmap_done(&cutter->stacks);
	cutter->stacks = (struct idmap){ 0 };
	cutter->load = cutter->samples = 0;
}

void cutter_done(struct cutter *cutter)
{
	forget_stacks(cutter);
}

bool event_is_in_window(const struct event *event)
{
	return event->pid != 0 && event->type != EVENT_GAP;
}

static int weigh(struct cutter *cutter, const struct event *event)
{
	struct stack *stack = event->sample.stack;
	uint64_t key = STABLE_HASH_NUMBERS((uintptr_t)stack, event->tid);

	cutter->samples++;
	if (!stack || idmap_get(&cutter->stacks, key))
		return 0;
	if (idmap_put(&cutter->stacks, key, stack) < 0)
		return -ENOMEM;
	/* The reference keeps another stack from getting this address. */
	stack_ref(stack);
	cutter->load += stack->depth + STACK_LOAD;
	return 0;
}

int cutter_take(struct cutter *cutter, const struct model *model, struct log_position epoch,
		const struct event *event)
{
	uint64_t minute = model_wall_time(model, event->time) / MINUTE * MINUTE;
	bool afresh = !same_epoch(epoch, cutter->epoch) || minute > cutter->latest_minute;
	bool cuts = afresh || minute != cutter->minute ||
		    model->recording.id != cutter->recording || cutter->load >= WINDOW_LOAD_MAX ||
		    cutter->samples >= WINDOW_SAMPLES_MAX;

	if (cuts) {
		forget_stacks(cutter);
		cutter->epoch = epoch;
		cutter->recording = model->recording.id;
		cutter->minute = minute;
		cutter->latest_minute = afresh ? minute : cutter->latest_minute;
		cutter->repeat = afresh ? 0 : cutter->repeat + 1;
	}
	if (event->type == EVENT_SAMPLE && weigh(cutter, event) < 0)
		return -ENOMEM;
	return cuts;
}

struct owner owner_of(const struct model *model, const struct process *process)
{
	return (struct owner){
		.process = process_id_of(model, process),
		.pid = process->pid,
		.inner_pid = process->inner_pid,
		.comm = process->comm,
		.cgroup = process->cgroup,
	};
}

struct window *window_new(const struct cutter *cutter, const struct model *model,
			  struct place start)
{
	struct window *window = calloc(1, sizeof(*window));
	if (!window)
		return NULL;

	window->start = start;
	window->minute = cutter->minute;
	window->since = window->until = model_wall_time(model, start.monotonic);
	window->recording = model->recording;
	window->id = STABLE_HASH_NUMBERS(
		stable_hash(model->recording.boot, BOOT_ID_SIZE, 0), cutter->recording,
		cutter->epoch.segment, cutter->epoch.offset, cutter->latest_minute, cutter->repeat);
	window->collector = collector_new(PROFILE_CPU, false);
	if (!window->collector) {
		free(window);
		return NULL;
	}
	return window;
}

void window_free(struct window *window)
{
	for (size_t i = 0; i < window->shares.n; i++) {
		text_unref(window->shares.items[i]->owner.comm);
		text_unref(window->shares.items[i]->owner.cgroup);
		free(window->shares.items[i]);
	}
	free(window->shares.items);
	idmap_done(&window->shares_by_id);
	collector_free(window->collector);
	free(window);
}

static struct share *share_for(struct window *window, const struct model *model,
			       const struct process *process)
{
	uint64_t id = STABLE_HASH_NUMBERS(window->id, process->pid, process->start,
					  stable_hash_text(process->comm),
					  stable_hash_text(process->cgroup));
	struct share *share = idmap_get(&window->shares_by_id, id);
	if (share)
		return share;

	share = malloc(sizeof(*share));
	if (!share || array_push(&window->shares, share) < 0) {
		free(share);
		return NULL;
	}
	*share = (struct share){ .owner = owner_of(model, process),
				 .id = id,
				 .since = UINT64_MAX,
				 .index = (uint32_t)window->shares.n - 1 };
	text_ref(process->comm);
	text_ref(process->cgroup);
	return idmap_put(&window->shares_by_id, id, share) < 0 ? NULL : share;
}

int window_add_sample(struct window *window, const struct replay *replay, const struct event *event)
{
	const struct model *model = replay_model(replay);
	const struct process *process = model_process(model, event->pid);
	if (!process)
		return 0;

	struct share *share = share_for(window, model, process);
	if (!share)
		return -ENOMEM;

	uint64_t time = model_wall_time(model, event->time);
	share->since = MIN(share->since, time);
	share->until = MAX(share->until, time);
	window->until = MAX(window->until, time);
	return collector_take(window->collector, replay, event, share->index);
}
