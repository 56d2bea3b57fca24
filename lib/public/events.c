#include "answers/endings.h"
#include "public/convert.h"
#include "replay/feed.h"
#include "symbols/symbolizer.h"

_Static_assert(offsetof(struct mmapd_event, exit_code) % 8 == 0, "it starts at the released size");
_Static_assert((int)MMAPD_EVENT_FREE == EVENT_FREE, "types are passed on as they are");

struct mmapd_events {
	struct feed feed;
	char *strings[7]; /* Those of the selection. */
	bool has_looked_ahead;
	struct feed_item item;
	size_t next_frame;
	struct symbolizer *symbolizer; /* NULL until a frame is asked for. */
	struct mmapd_frame frame;
	struct mmapd_event event;
	struct mmapd_mapping mapping;
	struct mmapd_coverage coverage;
	char build_id[BUILD_ID_HEX_SIZE];
};

void mmapd_events_close(struct mmapd_events *events)
{
	if (!events)
		return;
	symbolizer_free(events->symbolizer);
	feed_done(&events->feed);
	for (size_t i = 0; i < ARRAY_SIZE(events->strings); i++)
		free(events->strings[i]);
	free(events);
}
DEFINE_CLEANUP(struct mmapd_events *, mmapd_events_close)

static int own_strings(struct mmapd_events *events, struct selection *selection)
{
	const char **fields[ARRAY_SIZE(events->strings)] = {
		&selection->pid,
		&selection->comm,
		&selection->unit,
		&selection->cgroup,
		&selection->container,
		&selection->pod,
		&selection->namespace_name,
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (!*fields[i])
			continue;
		*fields[i] = events->strings[i] = strdup(*fields[i]);
		if (!*fields[i])
			return -ENOMEM;
	}
	return 0;
}

int mmapd_events_open(const struct mmapd_log *log, const struct mmapd_query *query,
		      struct mmapd_events **ret, struct mmapd_error *err)
{
	struct public_query parsed;

	int r = query_from_public(log, query, &parsed, err);
	if (r < 0)
		return r;
	_cleanup_(mmapd_events_closep) struct mmapd_events *events = calloc(1, sizeof(*events));
	if (!events || own_strings(events, &parsed.selection) < 0)
		return error_no_memory(err);
	r = feed_open(&events->feed, log->dir, &parsed.selection, EVERY_EVENT_TYPE, err);
	if (r < 0)
		return r;
	*ret = take_ptr(&events);
	return 0;
}

static const char *bytes_of(const struct text *text)
{
	return text ? text->bytes : NULL;
}

static void set_range(struct mmapd_event *result, uint64_t start, uint64_t end)
{
	result->start = start;
	result->end = end;
}

static void describe(struct mmapd_events *events, const struct event *event)
{
	const struct replay *replay = events->feed.replay;
	struct mmapd_event *result = &events->event;
	struct mapping mapping;

	switch (event->type) {
	case EVENT_MAP:
		mapping = mapping_of_event(event);
		events->mapping = public_mapping(&mapping, result->time.wall);
		result->mapping = &events->mapping;
		result->detail = events->mapping.call;
		set_range(result, mapping.start, mapping.end);
		break;
	case EVENT_UNMAP:
		set_range(result, event->unmap.start, event->unmap.end);
		result->amount = event->unmap.bytes;
		result->detail = call_name(event->unmap.call);
		if (event->unmap.since) {
			result->since = replay_wall_time(replay, event->unmap.since);
			result->until = result->time.wall;
		}
		break;
	case EVENT_MOVE:
		set_range(result, event->move.start, event->move.end);
		result->address = event->move.to;
		result->keeps_source = event->move.keeps_source;
		break;
	case EVENT_FORK:
		result->parent_pid = event->fork.parent_pid;
		result->detail = fork_kind_name(event->fork.kind);
		break;
	case EVENT_EXIT:
		result->detail = exit_kind_name(event->exit.kind);
		result->exit_code = exit_code_of(&event->exit);
		result->signal = fatal_signal_of(&event->exit);
		result->ends_process = model_ending_process(replay_model(replay), event);
		break;
	case EVENT_CGROUP:
		result->name = bytes_of(event->cgroup.path);
		result->pod_namespace = bytes_of(event->cgroup.pod.namespace_name);
		result->pod = bytes_of(event->cgroup.pod.name);
		result->container_name = bytes_of(event->cgroup.pod.container);
		break;
	case EVENT_SAMPLE:
		result->amount = event->sample.weight;
		break;
	case EVENT_FAULT:
		result->address = event->fault.address;
		result->amount = event->fault.weight;
		result->detail = fault_kind_name(event->fault.kind);
		break;
	case EVENT_USAGE:
		result->amount = event->usage.resident_bytes;
		break;
	case EVENT_OBJECT:
		result->name = event->object.file ? event->object.file->path->bytes : NULL;
		result->build_id = object_build_id_hex(event->object.object, events->build_id);
		break;
	case EVENT_JIT:
		set_range(result, event->jit.start, event->jit.end);
		result->name = bytes_of(event->jit.name);
		break;
	case EVENT_RECORDING:
		result->name = event->recording->target;
		break;
	case EVENT_GAP:
		result->detail = gap_cause_name(event->gap.cause);
		result->amount = event->gap.lost;
		result->since = replay_wall_time(replay, event->gap.since);
		result->until = replay_wall_time(replay, event->gap.until);
		result->samples_only = event->gap.samples_only;
		break;
	case EVENT_SNAPSHOT:
		result->exact = event->snapshot_exact;
		break;
	case EVENT_LIMITS:
		result->amount = event->limits.cgroup_bytes;
		break;
	case EVENT_SIGNAL:
		result->signal = event->signal.number;
		result->address = event->signal.address;
		result->detail = signal_reason_name(event->signal.reason);
		break;
	case EVENT_REFUSAL:
		result->amount = event->refusal.bytes;
		result->detail = limit_name(event->refusal.limit);
		break;
	case EVENT_HEAP:
		result->detail = heap_state_name(event->heap.state);
		break;
	case EVENT_RUNTIME:
		result->detail = runtime_state_name(event->runtime.state);
		break;
	case EVENT_ALLOCATION:
		set_range(result, event->allocation.address,
			  event->allocation.address + event->allocation.bytes);
		result->amount = event->allocation.weight;
		result->address = event->allocation.address;
		break;
	case EVENT_FREE:
		result->address = event->allocation.address;
		break;
	default:
		break;
	}
}

int mmapd_events_next(struct mmapd_events *events, const struct mmapd_event **ret,
		      struct mmapd_error *err)
{
	struct feed_item item;

	events->item.event = NULL;
	int r = feed_next(&events->feed, &item, err);
	if (r == 0 && replay_is_over(events->feed.replay) && !events->has_looked_ahead) {
		events->has_looked_ahead = true;
		return replay_look_for_gaps(events->feed.replay, err);
	}
	if (r <= 0)
		return r;

	events->event = (struct mmapd_event){
		.size = sizeof(struct mmapd_event),
		.time = public_time(item.time),
		.type = item.event->type,
		.pid = item.event->pid,
		.tid = item.event->tid,
		.type_name = event_type_name(item.event->type),
		.process = feed_process_id(&events->feed, item.process),
		.comm = bytes_of(item.comm),
		.synthesized = item.event->synthesized,
		.certain = item.certain,
		.exit_code = -1,
	};
	events->item = item;
	events->next_frame = 0;
	describe(events, item.event);
	*ret = &events->event;
	return 1;
}

int mmapd_events_next_frame(struct mmapd_events *events, const struct mmapd_frame **ret,
			    struct mmapd_error *err)
{
	const struct stack *stack = events->item.event ? event_stack(events->item.event) : NULL;
	struct symbol symbol;

	if (!stack || events->next_frame == stack->depth)
		return 0;

	const struct frame *frame = &stack->frames[events->next_frame];
	int r = events->symbolizer ? 0
				   : symbolizer_open(events->feed.dir, &events->symbolizer, err);
	if (r == 0)
		r = feed_name_frame(&events->feed, &events->item, *frame, events->symbolizer,
				    &symbol, err);
	if (r != 0)
		return r;
	events->next_frame++;
	events->frame = (struct mmapd_frame){
		.size = sizeof(struct mmapd_frame),
		.function = symbol.name,
		.object = symbol.object,
		.path = frame->file && frame->kind != FRAME_KERNEL ? frame->file->path->bytes
								   : NULL,
		.address = frame->function ? 0 : frame->address,
		.source = frame->function && frame->function->source->size
				  ? frame->function->source->bytes
				  : NULL,
		.line = frame->function ? (uint32_t)frame->address : 0,
	};
	*ret = &events->frame;
	return 1;
}

const struct mmapd_coverage *mmapd_events_coverage(struct mmapd_events *events)
{
	events->coverage = public_coverage(replay_coverage(events->feed.replay));
	return &events->coverage;
}
