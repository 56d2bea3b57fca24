#include "log/codec.h"

#define SCOPE_WEIGHT_MAX (4 * MIB)
/* Larger blocks would compress hardly better, and take more memory. */
#define BLOCK_EVENTS_WANTED (BLOCK_EVENTS_MAX / 2)

void encoder_done(struct event_encoder *encoder)
{
	packer_done(&encoder->packer);
	definition_encoder_done(&encoder->defined);
	idmap_done(&encoder->tasks);
	free(encoder->ranges);
	memset(encoder, 0, sizeof(*encoder));
}

bool encoder_scope_is_full(const struct event_encoder *encoder)
{
	return encoder->defined.weight >= SCOPE_WEIGHT_MAX;
}

bool encoder_block_is_full(const struct event_encoder *encoder)
{
	return encoder->counts.events >= BLOCK_EVENTS_WANTED || encoder_scope_is_full(encoder) ||
	       encoder->packer.columns[COLUMN_OTHER].size >= MIB;
}

void encoder_new_scope(struct event_encoder *encoder)
{
	definition_encoder_done(&encoder->defined);
}

static int start_block(struct event_encoder *encoder, uint64_t since)
{
	if (!encoder->ranges)
		encoder->ranges = calloc(1, sizeof(*encoder->ranges));
	if (!encoder->ranges)
		return -ENOMEM;
	range_coder_reset(encoder->ranges);
	definition_encoder_start_block(&encoder->defined, encoder->packer.columns);
	idmap_done(&encoder->tasks);
	encoder->task_key = 0;
	encoder->late_since = UINT64_MAX;
	encoder->deltas = (struct delta_state){ .time = since };
	return 0;
}

static int put_task(struct event_encoder *encoder, const struct event *event)
{
	struct buffer *columns = encoder->packer.columns;
	uint64_t pid = event->pid, tid = event->tid;
	uint64_t known = idmap_get_number(&encoder->tasks, encoder->task_key);

	/* Counted from the newest, since old tasks are mostly gone. */
	buffer_put_varint(&columns[COLUMN_TASK], known ? encoder->tasks.n + 1 - known : 0);
	if (known)
		return 0;
	buffer_put_varint(&columns[COLUMN_NEW_TASK], zigzag(pid - encoder->deltas.newest_pid));
	buffer_put_varint(&columns[COLUMN_NEW_TASK], zigzag(tid - pid));
	encoder->deltas.newest_pid = event->pid;
	return idmap_put_number(&encoder->tasks, encoder->task_key, encoder->tasks.n + 1);
}

/* The low byte is noise, and would spoil the statistics of the rest. */
static void put_time(struct event_encoder *encoder, const struct event *event)
{
	struct buffer *columns = encoder->packer.columns;
	uint64_t step = event->time - encoder->deltas.time;

	buffer_put_byte(&columns[COLUMN_TIME_LOW], (uint8_t)step);
	buffer_put_varint(&columns[time_column(event->type)],
			  zigzag((uint64_t)((int64_t)step >> 8)));
	encoder->deltas.time = event->time;
}

static void put_change(struct buffer *out, uint64_t value, uint64_t *last)
{
	buffer_put_varint(out, zigzag(value - *last));
	*last = value;
}

static void put_map(struct event_encoder *encoder, const struct event *event)
{
	struct buffer *columns = encoder->packer.columns, *offsets = &columns[COLUMN_MAP_OFFSET];
	struct delta_state *deltas = &encoder->deltas;
	const struct event_map *map = &event->map;
	bool has_details = map->file || map->stack || map->offset || map->call != CALL_MMAP;

	buffer_put_byte(&columns[COLUMN_MAP_SHAPE], map->perms | map->flags << SHAPE_FLAGS_SHIFT |
							    (has_details ? SHAPE_HAS_DETAILS : 0));
	range_coder_put(encoder->ranges, columns, event, (struct range){ map->start, map->end });
	if (!has_details)
		return;

	buffer_put_byte(&columns[COLUMN_MAP_CALL], map->call);
	definitions_put_file(&encoder->defined, columns, COLUMN_MAP_FILE, map->file,
			     &deltas->last_file);
	definitions_put_stack(&encoder->defined, columns, COLUMN_MAP_STACK, map->stack);

	if (map->offset == 0) {
		buffer_put_byte(offsets, OFFSET_ZERO);
	} else if (map->offset == expected_offset(deltas, map->start)) {
		buffer_put_byte(offsets, OFFSET_IN_STEP);
	} else {
		buffer_put_byte(offsets, OFFSET_GIVEN);
		buffer_put_varint(offsets, to_pages(map->offset));
	}
	deltas->map_start = map->start;
	deltas->offset = map->offset;
}

static void put_unmap(struct event_encoder *encoder, const struct event *event)
{
	struct buffer *columns = encoder->packer.columns, *out = &columns[COLUMN_UNMAP];
	const struct event_unmap *unmap = &event->unmap;
	uint64_t holes = unmap->end - unmap->start - unmap->bytes;

	range_coder_put(encoder->ranges, columns, event,
			(struct range){ unmap->start, unmap->end });
	buffer_put_varint(out, (uint64_t)unmap->call << 2 | (holes ? UNMAP_HAS_HOLES : 0) |
				       (unmap->since ? UNMAP_HAS_SINCE : 0));
	if (holes)
		buffer_put_varint(out, to_pages(holes));
	if (unmap->since)
		buffer_put_varint(out, event->time - unmap->since);
}

static void put_move(struct event_encoder *encoder, const struct event *event)
{
	struct buffer *columns = encoder->packer.columns;
	const struct event_move *move = &event->move;

	range_coder_put(encoder->ranges, columns, event, (struct range){ move->start, move->end });
	buffer_put_varint(&columns[COLUMN_OTHER], to_signed_pages(move->to - move->start));
}

static void put_fork(struct event_encoder *encoder, const struct event *event)
{
	struct buffer *out = &encoder->packer.columns[COLUMN_FORK];
	struct buffer *starts = &encoder->packer.columns[COLUMN_FORK_START];
	struct delta_state *deltas = &encoder->deltas;
	const struct event_fork *fork = &event->fork;

	buffer_put_byte(out, fork->kind);
	put_change(out, fork->parent_pid, &deltas->parent_pid);
	buffer_put_varint(out, zigzag((uint64_t)fork->parent_tid - fork->parent_pid));
	buffer_put_varint(out, zigzag((uint64_t)fork->space_pid - fork->parent_pid));
	if (fork->start == 0) {
		buffer_put_byte(out, START_NONE);
	} else if (fork->start % START_TICK == 0) {
		buffer_put_byte(out, START_BY_TICKS);
		put_change(starts, fork->start / START_TICK, &deltas->start_ticks);
	} else {
		buffer_put_byte(out, START_BY_TIME);
		put_change(starts, fork->start - event->time, &deltas->start_offset);
	}
	if (fork->kind != FORK_THREAD)
		range_coder_forget(encoder->ranges, event->pid);
}

static void put_fault(struct event_encoder *encoder, const struct event_fault *fault)
{
	struct buffer *columns = encoder->packer.columns;
	struct delta_state *deltas = &encoder->deltas;

	definitions_put_stack(&encoder->defined, columns, COLUMN_STACK, fault->stack);
	put_change(&columns[COLUMN_WEIGHT], fault->weight, &deltas->fault_weight);
	buffer_put_byte(&columns[COLUMN_FAULT_KIND], fault->kind);
	put_change(&columns[COLUMN_FAULT_PAGE], fault->address >> 12, &deltas->fault_page);
	buffer_put_varint(&columns[COLUMN_FAULT_BYTE], fault->address & 0xfff);
}

static void put_string(struct buffer *out, const char *string, size_t room)
{
	size_t size = strnlen(string, room - 1);

	buffer_put_varint(out, size);
	buffer_append(out, string, size);
}

static void put_recording(struct buffer *out, const struct recording *recording)
{
	buffer_append(out, recording->boot, BOOT_ID_SIZE);
	buffer_put_varint(out, recording->id);
	put_string(out, recording->host, sizeof(recording->host));
	put_string(out, recording->kernel, sizeof(recording->kernel));
	put_string(out, recording->machine, sizeof(recording->machine));
	put_string(out, recording->version, sizeof(recording->version));
	put_string(out, recording->target, sizeof(recording->target));
	buffer_put_varint(out, recording->map_stacks_size);
	buffer_put_varint(out, recording->fault_period);
	buffer_put_varint(out, recording->frequency);
	buffer_put_varint(out, recording->page_size);
	buffer_put_varint(out, recording->cpus);
	buffer_put_varint(out, recording->max_map_count);
	buffer_put_byte(out, recording->unmaps);
	buffer_put_byte(out, recording->no_data);
}

static void count_gap(struct event_encoder *encoder, const struct event *event)
{
	const struct event_gap *gap = &event->gap;

	if (saturating_sub(event->time, gap->since) > LATE_GAP_DELAY)
		encoder->late_since = MIN(encoder->late_since, gap->since);
	encoder->counts.gaps++;
	encoder->counts.lost += gap->lost;
}

static void put_packed_part(struct event_encoder *encoder, const struct event *event)
{
	struct buffer *columns = encoder->packer.columns, *other = &columns[COLUMN_OTHER];
	struct definition_encoder *defined = &encoder->defined;
	struct delta_state *deltas = &encoder->deltas;

	switch (event->type) {
	case EVENT_MAP:
		put_map(encoder, event);
		break;
	case EVENT_UNMAP:
		put_unmap(encoder, event);
		break;
	case EVENT_MOVE:
		put_move(encoder, event);
		break;
	case EVENT_FORK:
		put_fork(encoder, event);
		break;
	case EVENT_EXEC:
		range_coder_forget(encoder->ranges, event->pid);
		break;
	case EVENT_SAMPLE:
		definitions_put_stack(defined, columns, COLUMN_STACK, event->sample.stack);
		put_change(&columns[COLUMN_WEIGHT], event->sample.weight, &deltas->sample_weight);
		break;
	case EVENT_FAULT:
		put_fault(encoder, &event->fault);
		break;
	case EVENT_OBJECT:
		definitions_put_file(defined, columns, COLUMN_OTHER, event->object.file,
				     &deltas->last_file);
		definitions_put_object(columns, event->object.object);
		break;
	case EVENT_JIT:
		buffer_put_varint(other, zigzag(event->jit.start - deltas->jit_end));
		buffer_put_varint(other, event->jit.end - event->jit.start);
		deltas->jit_end = event->jit.end;
		break;
	case EVENT_RECORDING:
		put_recording(other, event->recording);
		break;
	default:
		break;
	}
}

static void put_fields(struct event_encoder *encoder, const struct event *event,
		       const struct event_declaration *declaration)
{
	struct buffer *columns = encoder->packer.columns;
	uint64_t type = UINT64_C(1) << event->type;

	if (!(encoder->deltas.counted_types & type))
		buffer_put_varint(&columns[COLUMN_OTHER], declared_fields(declaration));
	encoder->deltas.counted_types |= type;
	if (declaration->fields[0].kind != FIELD_END)
		fields_put(&encoder->defined, columns, declaration, event);
}

int encoder_put_declared(struct event_encoder *encoder, uint64_t since, const struct event *event,
			 const struct event_declaration *declaration)
{
	uint64_t task_key = (uint64_t)event->tid << 32 | (event->tid - event->pid);
	uint8_t type = event->type | (event->synthesized ? TYPE_SYNTHESIZED : 0);

	if (encoder->counts.events == 0 && start_block(encoder, since) < 0)
		return -ENOMEM;
	encoder->counts.events++;
	if (task_key != encoder->task_key) {
		type |= TYPE_OTHER_TASK;
		encoder->task_key = task_key;
		if (put_task(encoder, event) < 0)
			return -ENOMEM;
	}
	buffer_put_byte(&encoder->packer.columns[COLUMN_TYPE], type);
	put_time(encoder, event);
	put_packed_part(encoder, event);
	put_fields(encoder, event, declaration);
	definition_encoder_end_event(&encoder->defined);
	if (event->type == EVENT_GAP)
		count_gap(encoder, event);
	return 0;
}

int encoder_end_block(struct event_encoder *encoder, struct block *block, struct buffer *out)
{
	block->flags |= PAYLOAD_FORMAT_2;
	block->counts = encoder->counts;
	encoder->counts = (struct log_counts){ 0 };
	if (block->counts.gaps > 0)
		block->reach = saturating_sub(block->until, encoder->late_since);
	if (block->counts.events > 0)
		return packer_finish(&encoder->packer, block, out);
	block->size = block->raw_size = 0;
	block->checksum = log_checksum("", 0, 0);
	return 0;
}
