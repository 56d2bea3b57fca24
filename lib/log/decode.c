#include "log/codec.h"

struct block_task {
	uint32_t pid, tid;
};

/* Format 1 does not tell how many fields a type has. */
static const uint8_t format_1_fields[TYPE_MASK + 1] = {
	[EVENT_MOVE] = 1,   [EVENT_EXEC] = 1,	  [EVENT_EXIT] = 1, [EVENT_COMM] = 1,
	[EVENT_CGROUP] = 2, [EVENT_USAGE] = 1,	  [EVENT_JIT] = 1,  [EVENT_CLOCK] = 2,
	[EVENT_GAP] = 5,    [EVENT_SNAPSHOT] = 1,
};

struct event_decoder {
	struct unpacker unpacker;
	struct definition_decoder defined;
	struct delta_state deltas;
	ARRAY(struct block_task) tasks;
	struct log_position last_block;
	uint64_t scope;
	uint64_t events_left;
	uint8_t logged_fields[TYPE_MASK + 1]; /* Of the types that are counted in @deltas. */
	struct event event;
	struct object object;
	struct recording recording;
	struct range_coder ranges;
};

struct event_decoder *decoder_new(struct pool *pool)
{
	struct event_decoder *decoder = calloc(1, sizeof(*decoder));

	if (decoder)
		decoder->defined.pool = pool;
	return decoder;
}

void decoder_free(struct event_decoder *decoder)
{
	if (!decoder)
		return;
	unpacker_done(&decoder->unpacker);
	definition_decoder_done(&decoder->defined);
	free(decoder->tasks.items);
	free(decoder);
}

int decoder_start_block(struct event_decoder *decoder, const struct block *block,
			const uint8_t *payload)
{
	decoder->events_left = 0;
	if (block->counts.events == 0)
		return 0;
	if (block->counts.events > BLOCK_EVENTS_MAX)
		return -EBADMSG;
	if (block->position.segment != decoder->last_block.segment ||
	    block->position.offset <= decoder->last_block.offset || block->scope != decoder->scope)
		definition_decoder_done(&decoder->defined);
	decoder->last_block = block->position;
	decoder->scope = block->scope;

	int r = unpacker_start(&decoder->unpacker, block, payload);
	if (r < 0)
		return r;
	if (cursor_left(&decoder->unpacker.columns[COLUMN_TYPE]) != block->counts.events)
		return -EBADMSG;
	bool is_format_1 = !(block->flags & PAYLOAD_FORMAT_2);
	definition_decoder_start_block(&decoder->defined, decoder->unpacker.columns, is_format_1);
	if (decoder->defined.error)
		return decoder->defined.error;
	range_coder_reset(&decoder->ranges);
	decoder->tasks.n = 0;
	decoder->event = (struct event){ 0 };
	decoder->deltas = (struct delta_state){ .time = block->since };
	if (is_format_1) {
		decoder->deltas.counted_types = UINT64_MAX;
		memcpy(decoder->logged_fields, format_1_fields, sizeof(format_1_fields));
	}
	decoder->events_left = block->counts.events;
	return 0;
}

static int get_task(struct event_decoder *decoder)
{
	struct cursor *columns = decoder->unpacker.columns;
	uint64_t age = cursor_varint(&columns[COLUMN_TASK]);

	if (age > decoder->tasks.n)
		return -EBADMSG;
	if (age == 0) {
		uint32_t *pid = &decoder->deltas.newest_pid;

		*pid += (uint32_t)unzigzag(cursor_varint(&columns[COLUMN_NEW_TASK]));
		uint32_t tid = *pid + (uint32_t)unzigzag(cursor_varint(&columns[COLUMN_NEW_TASK]));
		if (array_push(&decoder->tasks, (struct block_task){ *pid, tid }) < 0)
			return -ENOMEM;
		age = 1;
	}
	decoder->event.pid = decoder->tasks.items[decoder->tasks.n - age].pid;
	decoder->event.tid = decoder->tasks.items[decoder->tasks.n - age].tid;
	return 0;
}

static uint64_t get_signed(struct cursor *in)
{
	return unzigzag(cursor_varint(in));
}

static uint64_t get_change(struct cursor *in, uint64_t *last)
{
	return *last += get_signed(in);
}

/* A member of an enumeration. One from a later version of the format becomes @otherwise. */
static uint8_t get_choice(struct cursor *in, unsigned count, uint8_t otherwise)
{
	uint8_t choice = cursor_byte(in);

	return choice < count ? choice : otherwise;
}

static void get_map(struct event_decoder *decoder, struct event *event)
{
	struct cursor *columns = decoder->unpacker.columns, *offsets = &columns[COLUMN_MAP_OFFSET];
	struct delta_state *deltas = &decoder->deltas;
	struct event_map *map = &event->map;
	uint8_t shape = cursor_byte(&columns[COLUMN_MAP_SHAPE]);

	*map = (struct event_map){ .perms = shape & SHAPE_PERMS,
				   .call = CALL_MMAP,
				   .flags = shape >> SHAPE_FLAGS_SHIFT & SHAPE_FLAGS };
	if (shape & SHAPE_HAS_DETAILS)
		map->call = get_choice(&columns[COLUMN_MAP_CALL], CALL_COUNT, CALL_COUNT);
	struct range range = range_coder_get(&decoder->ranges, columns, event);
	map->start = range.start;
	map->end = range.end;
	if (!(shape & SHAPE_HAS_DETAILS))
		return;

	map->file = definitions_get_file(&decoder->defined, columns, COLUMN_MAP_FILE,
					 &deltas->last_file);
	map->stack = definitions_get_stack(&decoder->defined, columns, COLUMN_MAP_STACK);

	uint8_t coding = cursor_byte(offsets);
	if (coding == OFFSET_ZERO)
		map->offset = 0;
	else if (coding == OFFSET_IN_STEP)
		map->offset = expected_offset(deltas, map->start);
	else
		map->offset = from_pages(cursor_varint(offsets));
	deltas->map_start = map->start;
	deltas->offset = map->offset;
}

static void get_unmap(struct event_decoder *decoder, struct event *event)
{
	struct cursor *columns = decoder->unpacker.columns, *in = &columns[COLUMN_UNMAP];
	struct range range = range_coder_get(&decoder->ranges, columns, event);
	uint64_t shape = cursor_varint(in);

	event->unmap = (struct event_unmap){ .start = range.start,
					     .end = range.end,
					     .bytes = range.end - range.start,
					     .call = (uint8_t)MIN(shape >> 2, CALL_COUNT) };
	if (shape & UNMAP_HAS_HOLES)
		event->unmap.bytes -= from_pages(cursor_varint(in));
	if (shape & UNMAP_HAS_SINCE)
		event->unmap.since = event->time - cursor_varint(in);
}

static void get_move(struct event_decoder *decoder, struct event *event)
{
	struct cursor *columns = decoder->unpacker.columns;
	struct range range = range_coder_get(&decoder->ranges, columns, event);

	event->move.start = range.start;
	event->move.end = range.end;
	event->move.to = range.start + from_signed_pages(cursor_varint(&columns[COLUMN_OTHER]));
}

static void get_fork(struct event_decoder *decoder, struct event *event)
{
	struct cursor *in = &decoder->unpacker.columns[COLUMN_FORK];
	struct cursor *starts = &decoder->unpacker.columns[COLUMN_FORK_START];
	struct delta_state *deltas = &decoder->deltas;
	struct event_fork *fork = &event->fork;

	fork->kind = get_choice(in, FORK_KIND_COUNT, FORK_FOUND);
	fork->parent_pid = (uint32_t)get_change(in, &deltas->parent_pid);
	fork->parent_tid = fork->parent_pid + (uint32_t)get_signed(in);
	fork->space_pid = fork->parent_pid + (uint32_t)get_signed(in);

	uint8_t coding = cursor_byte(in);
	if (coding == START_NONE)
		fork->start = 0;
	else if (coding == START_BY_TIME)
		fork->start = event->time + get_change(starts, &deltas->start_offset);
	else
		fork->start = get_change(starts, &deltas->start_ticks) * START_TICK;
	if (fork->kind != FORK_THREAD)
		range_coder_forget(&decoder->ranges, event->pid);
}

static void get_fault(struct event_decoder *decoder, struct event_fault *fault)
{
	struct cursor *columns = decoder->unpacker.columns;
	struct delta_state *deltas = &decoder->deltas;

	fault->stack = definitions_get_stack(&decoder->defined, columns, COLUMN_STACK);
	fault->weight = get_change(&columns[COLUMN_WEIGHT], &deltas->fault_weight);
	fault->kind = get_choice(&columns[COLUMN_FAULT_KIND], FAULT_KIND_COUNT, FAULT_OTHER);
	fault->address = get_change(&columns[COLUMN_FAULT_PAGE], &deltas->fault_page) << 12;
	fault->address += cursor_varint(&columns[COLUMN_FAULT_BYTE]);
}

/* @string is zeroed. What does not fit is left out. */
static void get_string(struct cursor *in, char *string, size_t room)
{
	uint64_t size = cursor_varint(in);
	const uint8_t *bytes = cursor_take(in, size);

	if (bytes)
		memcpy(string, bytes, MIN(size, room - 1));
}

static void get_recording(struct cursor *in, struct recording *recording)
{
	memset(recording, 0, sizeof(*recording));
	cursor_copy(in, recording->boot, BOOT_ID_SIZE);
	recording->id = cursor_varint(in);
	get_string(in, recording->host, sizeof(recording->host));
	get_string(in, recording->kernel, sizeof(recording->kernel));
	get_string(in, recording->machine, sizeof(recording->machine));
	get_string(in, recording->version, sizeof(recording->version));
	get_string(in, recording->target, sizeof(recording->target));
	recording->map_stacks_size = cursor_varint(in);
	recording->fault_period = cursor_varint(in);
	recording->frequency = (uint32_t)cursor_varint(in);
	recording->page_size = (uint32_t)cursor_varint(in);
	recording->cpus = (uint32_t)cursor_varint(in);
	recording->max_map_count = (uint32_t)cursor_varint(in);
	recording->unmaps = get_choice(in, UNMAPS_SOURCE_COUNT, UNMAPS_POLL);
	recording->no_data = cursor_byte(in);
}

static void get_packed_part(struct event_decoder *decoder, struct event *event)
{
	struct cursor *columns = decoder->unpacker.columns, *other = &columns[COLUMN_OTHER];
	struct definition_decoder *defined = &decoder->defined;
	struct delta_state *deltas = &decoder->deltas;

	switch (event->type) {
	case EVENT_MAP:
		get_map(decoder, event);
		break;
	case EVENT_UNMAP:
		get_unmap(decoder, event);
		break;
	case EVENT_MOVE:
		get_move(decoder, event);
		break;
	case EVENT_FORK:
		get_fork(decoder, event);
		break;
	case EVENT_EXEC:
		range_coder_forget(&decoder->ranges, event->pid);
		break;
	case EVENT_SAMPLE:
		event->sample.stack = definitions_get_stack(defined, columns, COLUMN_STACK);
		event->sample.weight = get_change(&columns[COLUMN_WEIGHT], &deltas->sample_weight);
		break;
	case EVENT_FAULT:
		get_fault(decoder, &event->fault);
		break;
	case EVENT_OBJECT:
		event->object.file =
			definitions_get_file(defined, columns, COLUMN_OTHER, &deltas->last_file);
		event->object.object = &decoder->object;
		definitions_get_object(columns, &decoder->object);
		break;
	case EVENT_JIT:
		event->jit.start = deltas->jit_end + get_signed(other);
		event->jit.end = deltas->jit_end = event->jit.start + cursor_varint(other);
		break;
	case EVENT_RECORDING:
		get_recording(other, &decoder->recording);
		decoder->recording.is_format_1 = decoder->defined.is_format_1;
		event->recording = &decoder->recording;
		break;
	default:
		break;
	}
}

static void get_fields(struct event_decoder *decoder, struct event *event)
{
	const struct event_declaration *declaration = event_declaration(event->type);
	struct cursor *columns = decoder->unpacker.columns;
	uint8_t *n_logged = &decoder->logged_fields[event->type];
	uint64_t type = UINT64_C(1) << event->type;

	if (!(decoder->deltas.counted_types & type)) {
		uint64_t n = cursor_varint(&columns[COLUMN_OTHER]);

		if (n > LOGGED_FIELDS_MAX)
			cursor_fail(&columns[COLUMN_OTHER]);
		*n_logged = (uint8_t)n;
		decoder->deltas.counted_types |= type;
	}
	if (*n_logged > 0 || declaration->fields[0].kind != FIELD_END)
		fields_get(&decoder->defined, columns, declaration, *n_logged, event);
}

/* Every lost file has the same stand-in, which must not take on the content of one of them. */
static bool is_for_caller(const struct event_decoder *decoder, const struct event *event)
{
	if (event->type == EVENT_OBJECT)
		return event->object.file && event->object.file != decoder->defined.unknown;
	return event->type < EVENT_TYPE_COUNT;
}

static int get_event(struct event_decoder *decoder, struct event *event)
{
	struct cursor *columns = decoder->unpacker.columns;
	uint8_t type = cursor_byte(&columns[COLUMN_TYPE]);

	int r = type & TYPE_OTHER_TASK ? get_task(decoder) : 0;
	if (r < 0)
		return r;
	event->type = type & TYPE_MASK;
	event->synthesized = type & TYPE_SYNTHESIZED;
	decoder->deltas.time += (get_signed(&columns[time_column(event->type)]) << 8) +
				cursor_byte(&columns[COLUMN_TIME_LOW]);
	event->time = decoder->deltas.time;
	definition_decoder_start_event(&decoder->defined, columns);
	get_packed_part(decoder, event);
	get_fields(decoder, event);
	return decoder->defined.error;
}

static bool a_column_has_failed(const struct event_decoder *decoder)
{
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		if (decoder->unpacker.columns[i].failed)
			return true;
	return false;
}

int decoder_next(struct event_decoder *decoder, const struct event **ret)
{
	while (decoder->events_left > 0) {
		int r = get_event(decoder, &decoder->event);

		/* Once a block will do: this is behind the checksum, and zeros harm no one. */
		if (--decoder->events_left == 0 && r == 0 && a_column_has_failed(decoder))
			r = -EBADMSG;
		if (r < 0) {
			decoder->events_left = 0;
			return r;
		}
		if (is_for_caller(decoder, &decoder->event)) {
			*ret = &decoder->event;
			return 1;
		}
	}
	return 0;
}
