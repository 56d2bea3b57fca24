#include "replay/feed.h"

int feed_open(struct feed *feed, const char *dir, const struct selection *selection, uint32_t types,
	      struct mmapd_error *err)
{
	int r = replay_open(dir, selection, &feed->replay, err);
	if (r < 0)
		return r;

	feed->dir = strdup(dir);
	if (!feed->dir)
		return error_no_memory(err);
	replay_skip_mappings(feed->replay);
	feed->types = types;
	feed->is_filtered = selection->pid || selection_has_name_filter(selection);
	return 0;
}

void feed_done(struct feed *feed)
{
	scout_done(&feed->scout);
	replay_free(feed->replay);
	free(feed->dir);
	*feed = (struct feed){ 0 };
}

static bool is_change_certain(const struct replay *replay, const struct process *process,
			      const struct event *event)
{
	const struct model *model = replay_model(replay);

	if (!process || model->recording.unmaps != UNMAPS_TRACE)
		return false;
	/* The first snapshot of a process is doubtful only while it is incomplete. */
	if (event->synthesized && process->synthesized && process->memory->checked_at == 0)
		return true;
	return !process->memory->uncertain;
}

static bool is_certain(const struct replay *replay, const struct process *process,
		       const struct event *event)
{
	switch (event->type) {
	case EVENT_MAP:
		return !(event->map.flags & MAP_UNCERTAIN) &&
		       is_change_certain(replay, process, event);
	case EVENT_UNMAP:
		return event->unmap.since == 0 && is_change_certain(replay, process, event);
	case EVENT_MOVE:
		return is_change_certain(replay, process, event);
	case EVENT_EXIT:
		return event->exit.kind != EXIT_MISSED;
	default:
		return event->type != EVENT_GAP;
	}
}

static void note_state(struct feed *feed)
{
	const struct process *process;

	feed->id_pid = 0;
	IDMAP_FOREACH(&replay_model(feed->replay)->processes, process)
		feed->saw_process |= replay_selects(feed->replay, process);
}

/* An event that makes or renames a process counts if it is selected before it or after. */
static int find_process(struct feed *feed, const struct event *event, const struct process **ret)
{
	const struct model *model = replay_model(feed->replay);
	const struct process *process = model_process(model, event->pid);
	bool selected = event->type != EVENT_FORK && replay_selects(feed->replay, process);

	if (event_names_process(event)) {
		if (replay_apply(feed->replay) < 0)
			return -ENOMEM;
		process = model_process(model, event->pid);
		selected |= replay_selects(feed->replay, process);
	}
	feed->saw_process |= selected;
	*ret = process;
	return selected || !feed->is_filtered || (event->pid == 0 && event->type == EVENT_GAP);
}

int feed_next(struct feed *feed, struct feed_item *ret, struct mmapd_error *err)
{
	const struct process *process;
	const struct event *event;
	int r;

	while ((r = replay_next(feed->replay, &event, err)) > REPLAY_END) {
		if (r == REPLAY_STATE) {
			note_state(feed);
			continue;
		}
		if (event->type == EVENT_RECORDING)
			feed->id_pid = 0;
		r = find_process(feed, event, &process);
		if (r < 0)
			return error_no_memory(err);
		if (r == 0 || event->type >= EVENT_TYPE_COUNT || !(feed->types & 1U << event->type))
			continue;

		const struct thread *thread = process && event->tid != event->pid
						      ? idmap_get(&process->threads, event->tid)
						      : NULL;
		*ret = (struct feed_item){
			.event = event,
			.time = replay_instant(feed->replay),
			.process = process,
			.comm = process ? process->comm : NULL,
			.certain = is_certain(feed->replay, process, event),
		};
		if (thread && thread->comm)
			ret->comm = thread->comm;
		return 1;
	}
	return r;
}

int feed_name_frame(struct feed *feed, const struct feed_item *item, struct frame frame,
		    struct symbolizer *symbolizer, struct symbol *ret, struct mmapd_error *err)
{
	const struct mapping *code =
		frame.kind == FRAME_ANONYMOUS && item->process
			? space_find(&item->process->memory->jit, frame.address)
			: NULL;

	int r = scout_find_object(&feed->scout, feed->dir, feed->replay, frame.file, err);
	if (r < 0)
		return r;
	return symbolizer_lookup(symbolizer, code ? &code->stack->frames[0] : &frame, ret) < 0
		       ? error_no_memory(err)
		       : 0;
}

const char *feed_process_id(struct feed *feed, const struct process *process)
{
	if (!process)
		return NULL;
	if (feed->id_pid != process->pid || feed->id_start != process->start) {
		feed->id = process_id_of(replay_model(feed->replay), process);
		feed->id_pid = process->pid;
		feed->id_start = process->start;
	}
	return feed->id.text;
}
