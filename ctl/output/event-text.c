/* Millions of lines pass through here, so the common types do without printf. */
#include <inttypes.h>

#include "answers/endings.h"
#include "base/escape.h"
#include "event/fields.h"
#include "output/event-row.h"
#include "output/fields.h"
#include "symbols/symbolizer.h"

#define SECOND_TEXT_SIZE (sizeof("2026-03-01 14:05:07") - 1)
#define COMM_WIDTH 16
#define TYPE_WIDTH 10
#define WORD_SIZE_MAX 32

void event_printer_done(struct event_printer *printer)
{
	for (size_t i = 0; i < ARRAY_SIZE(printer->tasks); i++)
		text_unref(printer->tasks[i].comm);
}

/* At least one space, and at most the widest column's. */
static void pad_to(struct buffer *line, size_t size)
{
	uint8_t *room = buffer_room(line, COMM_WIDTH);

	if (!room)
		return;
	memset(room, ' ', COMM_WIDTH);
	line->size += CLAMP(saturating_sub(size, line->size), 1, COMM_WIDTH);
}

/* For a few letters this is quicker than strlen() and memcpy(). */
static void put_short(struct buffer *line, const char *word)
{
	uint8_t *room = buffer_room(line, WORD_SIZE_MAX);
	size_t n = 0;

	for (; room && word[n] && n < WORD_SIZE_MAX; n++)
		room[n] = (uint8_t)word[n];
	line->size += n;
}

static void put_text(struct buffer *line, const struct text *text, const char *fallback)
{
	if (text)
		buffer_put_escaped(line, text->bytes, text->size);
	else
		put_short(line, fallback);
}

static void put_word(struct buffer *line, const char *word)
{
	buffer_put_byte(line, ' ');
	put_short(line, word);
}

static void put_range(struct buffer *line, uint64_t start, uint64_t end)
{
	buffer_put_hex(line, start, 8);
	buffer_put_byte(line, '-');
	buffer_put_hex(line, end, 8);
}

static void put_place(struct buffer *line, const struct file *file, uint64_t offset)
{
	buffer_put_byte(line, ' ');
	put_text(line, path_of(file), "[anon]");
	if (offset) {
		buffer_puts(line, "+0x");
		buffer_put_hex(line, offset, 1);
	}
}

static void put_leaf(struct buffer *line, const struct feed_item *item)
{
	const struct stack *stack = event_stack(item->event);

	if (!stack || stack->depth == 0)
		return;
	buffer_puts(line, " in");
	if (item->leaf) {
		buffer_put_byte(line, ' ');
		buffer_put_escaped(line, item->leaf, strlen(item->leaf));
	}
	if (stack->frames[0].kind != FRAME_SYMBOLIC)
		put_place(line, stack->frames[0].file, stack->frames[0].address);
}

static void put_map(struct buffer *line, const struct event *event)
{
	const struct event_map *map = &event->map;

	put_range(line, map->start, map->end);
	put_word(line, format_size(map->end - map->start).text);
	put_word(line, event->synthesized ? "found" : call_name(map->call));
	put_word(line, perms_name(map->perms));
	put_place(line, map->file, map->offset);
}

static void put_unmap(struct buffer *line, const struct event *event)
{
	const struct event_unmap *unmap = &event->unmap;

	put_range(line, unmap->start, unmap->end);
	put_word(line, format_size(unmap->bytes).text);
	if (unmap->since)
		buffer_printf(line, " within the last %s",
			      format_span(saturating_sub(event->time, unmap->since)).text);
	else
		put_word(line, call_name(unmap->call));
}

static void put_object(struct buffer *line, const struct event_object *event)
{
	char hex[BUILD_ID_HEX_SIZE];
	const char *build_id = object_build_id_hex(event->object, hex);

	buffer_puts(line, build_id ? build_id : "-");
	if (event->object && event->object->replaced_at)
		put_word(line, "replaced");
	put_place(line, event->file, 0);
}

static void put_gap(struct buffer *line, struct gap gap)
{
	buffer_printf(line, "%s: %s for %s, until %s", gap_cause_name(gap.cause),
		      gap.samples_only ? "samples missed" : "events missed",
		      format_span(saturating_sub(gap.until, gap.since)).text,
		      format_local_time(gap.until, 6).text);
	if (gap.lost)
		buffer_printf(line, "; %" PRIu64 " lost", gap.lost);
}

static void put_signal(struct buffer *line, const struct event_signal *signal)
{
	buffer_printf(line, "%s %s", signal_name(signal->number).text,
		      signal_reason_name(signal->reason));
	if (signal->has_address)
		buffer_printf(line, " at %" PRIx64, signal->address);
	if (signal->reason == REASON_SENT) {
		buffer_printf(line, " by %" PRIu32 " ", signal->sender_pid);
		put_text(line, signal->sender_comm, "-");
	}
}

/* A text or a name speaks for itself, and a number needs its key. */
static void put_field(struct buffer *line, const struct replay *replay,
		      const struct event_field *field, union field_value value)
{
	switch (field->kind) {
	case FIELD_END:
	case FIELD_NUMBER:
	case FIELD_FLAG:
		buffer_printf(line, "%s=%" PRIu64, field->key, value.number);
		break;
	case FIELD_BYTES:
		buffer_printf(line, "%s=%s", field->key, format_size(value.number).text);
		break;
	case FIELD_ADDRESS:
		buffer_printf(line, "%s=%" PRIx64, field->key, value.number);
		break;
	case FIELD_TIME:
		buffer_printf(
			line, "%s=%s", field->key,
			value.number
				? format_local_time(replay_wall_time(replay, value.number), 6).text
				: "-");
		break;
	case FIELD_CHOICE:
		buffer_puts(line, field->choice_name((unsigned)value.number));
		break;
	case FIELD_TEXT:
		put_text(line, value.text, "-");
		break;
	case FIELD_FILE:
		put_text(line, path_of(value.file), "-");
		break;
	case FIELD_STACK:
		break;
	}
}

static void put_fields(struct buffer *line, const struct replay *replay, const struct event *event)
{
	const char *separator = "";

	FIELD_FOREACH(event_declaration(event->type), field) {
		if (!field->key || field->kind == FIELD_STACK)
			continue;
		buffer_puts(line, separator);
		put_field(line, replay, field, event_get_field(event, field));
		separator = " ";
	}
}

static void put_details(struct buffer *line, const struct replay *replay, const struct event *event)
{
	switch (event->type) {
	case EVENT_MAP:
		put_map(line, event);
		break;
	case EVENT_UNMAP:
		put_unmap(line, event);
		break;
	case EVENT_MOVE:
		put_range(line, event->move.start, event->move.end);
		put_word(line, format_size(event->move.end - event->move.start).text);
		put_word(line, event->move.keeps_source ? "also to " : "to ");
		buffer_put_hex(line, event->move.to, 8);
		break;
	case EVENT_FORK:
		buffer_puts(line, fork_kind_name(event->fork.kind));
		if (event->fork.parent_pid && event->fork.kind != FORK_THREAD)
			buffer_printf(line, ", child of %" PRIu32, event->fork.parent_pid);
		break;
	case EVENT_EXEC:
	case EVENT_COMM:
		put_text(line, event->comm, "-");
		break;
	case EVENT_EXIT:
		buffer_puts(line, model_ending_process(replay_model(replay), event) ? "process"
										    : "thread");
		put_word(line, exit_kind_name(event->exit.kind));
		if (exit_code_of(&event->exit) >= 0)
			buffer_printf(line, " with %d", exit_code_of(&event->exit));
		else if (fatal_signal_of(&event->exit))
			buffer_printf(line, " by %s",
				      signal_name(fatal_signal_of(&event->exit)).text);
		break;
	case EVENT_SAMPLE:
		put_short(line, format_span(event->sample.weight).text);
		break;
	case EVENT_FAULT:
		buffer_put_hex(line, event->fault.address, 8);
		put_word(line, fault_kind_name(event->fault.kind));
		break;
	case EVENT_USAGE:
		buffer_printf(line, "%s resident",
			      event->usage.resident_bytes
				      ? format_size(event->usage.resident_bytes).text
				      : "-");
		if (event->usage.peak_bytes)
			buffer_printf(line, ", peak %s", format_size(event->usage.peak_bytes).text);
		break;
	case EVENT_SIGNAL:
		put_signal(line, &event->signal);
		break;
	case EVENT_OBJECT:
		put_object(line, &event->object);
		break;
	case EVENT_JIT:
		put_range(line, event->jit.start, event->jit.end);
		buffer_put_byte(line, ' ');
		put_text(line, event->jit.name, "-");
		break;
	case EVENT_RECORDING:
		buffer_puts(line, "mmapd ");
		put_recording_options(line, event->recording);
		break;
	case EVENT_CLOCK: {
		uint64_t stamp = event->time + event->clock.kernel_log_offset;

		buffer_printf(line, "[%" PRIu64 ".%06" PRIu64 "] in the kernel's log",
			      stamp / SECOND, stamp % SECOND / USEC);
		break;
	}
	case EVENT_GAP:
		put_gap(line, replay_gap(replay, event));
		break;
	case EVENT_SNAPSHOT:
		buffer_puts(line, event->snapshot_exact ? "exact" : "not exact");
		break;
	default:
		put_fields(line, replay, event);
		break;
	}
}

static void put_time(struct event_printer *printer, struct buffer *line, uint64_t wall)
{
	if (printer->second != wall / SECOND + 1) {
		printer->second = wall / SECOND + 1;
		printer->second_text = format_local_time(wall, 1);
	}
	buffer_append(line, printer->second_text.text, SECOND_TEXT_SIZE + 1);
	buffer_put_padded(line, wall % SECOND / USEC, 6, '0');
}

static void put_task(struct buffer *line, const struct feed_item *item)
{
	if (item->event->pid) {
		buffer_put_padded(line, item->event->pid, 8, ' ');
		buffer_put_padded(line, item->event->tid, 8, ' ');
	} else {
		buffer_puts(line, "       -       -");
	}
	buffer_put_byte(line, ' ');

	size_t column = line->size;
	put_text(line, item->comm, "-");
	pad_to(line, column + COMM_WIDTH);
}

/* Busy threads take turns, so the text of several is kept. */
static void put_known_task(struct event_printer *printer, struct buffer *line,
			   const struct feed_item *item)
{
	const struct event *event = item->event;
	struct task_text *known = &printer->tasks[event->tid % ARRAY_SIZE(printer->tasks)];
	size_t start = line->size;

	if (known->comm && known->comm == item->comm && known->pid == event->pid &&
	    known->tid == event->tid) {
		buffer_append(line, known->text, sizeof(known->text));
		return;
	}
	put_task(line, item);
	if (line->size - start != sizeof(known->text))
		return;
	memcpy(known->text, line->data + start, sizeof(known->text));
	text_assign(&known->comm, (struct text *)item->comm);
	known->pid = event->pid;
	known->tid = event->tid;
}

void put_event_line(struct event_printer *printer, struct buffer *line, const struct replay *replay,
		    const struct feed_item *item)
{
	put_time(printer, line, item->time->wall);
	put_known_task(printer, line, item);

	size_t column = line->size;
	put_short(line, event_type_name(item->event->type));
	if (!item->certain && item->event->type != EVENT_GAP)
		buffer_put_byte(line, '?');
	pad_to(line, column + TYPE_WIDTH);
	put_details(line, replay, item->event);
	put_leaf(line, item);
	buffer_put_byte(line, '\n');
}
