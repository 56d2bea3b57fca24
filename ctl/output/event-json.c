#include "event/fields.h"
#include "output/event-row.h"
#include "output/fields.h"
#include "symbols/symbolizer.h"

static void output_range(struct output *out, uint64_t start, uint64_t end)
{
	output_address(out, "start", NULL, start);
	output_address(out, "end", NULL, end);
}

static void output_leaf(struct output *out, const struct feed_item *item)
{
	const struct stack *stack = event_stack(item->event);

	if (!stack || stack->depth == 0) {
		output_null(out, "leaf", NULL);
		return;
	}
	output_open(out, "leaf");
	output_string(out, "function", NULL, item->leaf);
	output_path(out, NULL, path_of(stack->frames[0].file));
	output_address(out, "offset", NULL,
		       stack->frames[0].kind == FRAME_SYMBOLIC ? 0 : stack->frames[0].address);
	output_close(out);
	output_count(out, "depth", NULL, stack->depth);
	output_bool(out, "truncated", NULL, stack->truncated);
}

static void output_map(struct output *out, const struct feed_item *item)
{
	struct mapping mapping = mapping_of_event(item->event);

	output_mapping(out, &mapping);
	if (mapping.stack)
		output_leaf(out, item);
}

static void output_unmap(struct output *out, const struct replay *replay,
			 const struct event_unmap *unmap)
{
	output_range(out, unmap->start, unmap->end);
	output_size(out, "bytes", NULL, unmap->bytes);
	output_string(out, "call", NULL, call_name(unmap->call));
	output_time(out, "since", NULL, unmap->since ? replay_wall_time(replay, unmap->since) : 0);
}

static void output_object(struct output *out, const struct event_object *event)
{
	char hex[BUILD_ID_HEX_SIZE];

	output_path(out, NULL, path_of(event->file));
	output_string(out, "build_id", NULL, object_build_id_hex(event->object, hex));
	output_time(out, "replaced_at", NULL, event->object ? event->object->replaced_at : 0);
}

static void output_gap(struct output *out, struct gap gap)
{
	output_string(out, "cause", NULL, gap_cause_name(gap.cause));
	output_string(out, "scope", NULL, gap.pid ? "process" : "host");
	output_bool(out, "samples_only", NULL, gap.samples_only);
	output_count(out, "lost", NULL, gap.lost);
	output_time(out, "since", NULL, gap.since);
	output_time(out, "until", NULL, gap.until);
}

static void output_packed_part(struct output *out, const struct replay *replay,
			       const struct feed_item *item)
{
	const struct event *event = item->event;

	switch (event->type) {
	case EVENT_MAP:
		output_map(out, item);
		break;
	case EVENT_UNMAP:
		output_unmap(out, replay, &event->unmap);
		break;
	case EVENT_MOVE:
		output_range(out, event->move.start, event->move.end);
		output_address(out, "to", NULL, event->move.to);
		break;
	case EVENT_FORK:
		output_string(out, "kind", NULL, fork_kind_name(event->fork.kind));
		output_count(out, "ppid", NULL, event->fork.parent_pid);
		output_count(out, "ptid", NULL, event->fork.parent_tid);
		break;
	case EVENT_SAMPLE:
		output_span(out, "weight", NULL, event->sample.weight);
		output_leaf(out, item);
		break;
	case EVENT_FAULT:
		output_address(out, "address", NULL, event->fault.address);
		output_string(out, "kind", NULL, fault_kind_name(event->fault.kind));
		output_count(out, "weight", NULL, event->fault.weight);
		output_leaf(out, item);
		break;
	case EVENT_OBJECT:
		output_object(out, &event->object);
		break;
	case EVENT_JIT:
		output_range(out, event->jit.start, event->jit.end);
		break;
	case EVENT_RECORDING:
		output_recording(out, event->recording);
		break;
	default:
		break;
	}
}

static void output_field(struct output *out, const struct replay *replay,
			 const struct feed_item *item, const struct event_field *field,
			 union field_value value)
{
	switch (field->kind) {
	case FIELD_END:
	case FIELD_NUMBER:
		output_count(out, field->key, NULL, value.number);
		break;
	case FIELD_BYTES:
		output_size(out, field->key, NULL, value.number);
		break;
	case FIELD_ADDRESS:
		output_address(out, field->key, NULL, value.number);
		break;
	case FIELD_FLAG:
		output_bool(out, field->key, NULL, value.number);
		break;
	case FIELD_CHOICE:
		output_string(out, field->key, NULL, field->choice_name((unsigned)value.number));
		break;
	case FIELD_TIME:
		output_time(out, field->key, NULL,
			    value.number ? replay_wall_time(replay, value.number) : 0);
		break;
	case FIELD_TEXT:
		output_text(out, field->key, NULL, value.text);
		break;
	case FIELD_FILE:
		output_text(out, field->key, NULL, path_of(value.file));
		break;
	case FIELD_STACK:
		output_leaf(out, item);
		break;
	}
}

/* Keys that take more than one field, or the model. */
static void output_derived(struct output *out, const struct replay *replay,
			   const struct event *event)
{
	switch (event->type) {
	case EVENT_EXIT:
		output_bool(out, "last", NULL, model_ending_process(replay_model(replay), event));
		output_exit_status(out, NULL, &event->exit);
		break;
	case EVENT_USAGE:
		output_resident(out, &event->usage, false);
		break;
	case EVENT_SIGNAL:
		output_string(out, "signal", NULL, signal_name(event->signal.number).text);
		output_signal_origin(out, &event->signal);
		break;
	case EVENT_CGROUP:
		output_slice(out, "unit", NULL, cgroup_unit(event->cgroup.path));
		output_slice(out, "container", NULL, cgroup_container(event->cgroup.path));
		output_count(out, "inner_pid", NULL,
			     event->cgroup.inner_pid ? event->cgroup.inner_pid : event->pid);
		break;
	case EVENT_CLOCK:
		output_count(out, "boottime", NULL, event->clock.boottime);
		break;
	case EVENT_GAP:
		output_gap(out, replay_gap(replay, event));
		break;
	default:
		break;
	}
}

void output_event(struct output *out, struct feed *feed, const struct feed_item *item)
{
	const struct event *event = item->event;

	output_instant(out, item->time);
	output_string(out, "type", NULL, event_type_name(event->type));
	if (event->pid) {
		output_process(out, event->pid, feed_process_id(feed, item->process));
		output_count(out, "tid", NULL, event->tid);
	} else {
		output_null(out, "pid", NULL);
		output_null(out, "process", NULL);
		output_null(out, "tid", NULL);
	}
	output_text(out, "comm", NULL, item->comm);
	output_packed_part(out, feed->replay, item);
	FIELD_FOREACH(event_declaration(event->type), field)
		if (field->key)
			output_field(out, feed->replay, item, field, event_get_field(event, field));
	output_derived(out, feed->replay, event);
	if (event->type != EVENT_MAP) /* A mapping has that key already. */
		output_bool(out, "synthesized", NULL, event->synthesized);
	output_end_row(out, item->certain);
}
