/* Every event is opened with PERF_SAMPLE_IDENTIFIER, _TID and _TIME, and with sample_id_all. */
#include "decode/record.h"

#include <sys/mman.h>

#define SAMPLE_ID_SIZE 24

/* x86's error code; no other architecture has the tracepoints that carry one. */
enum {
	FAULT_CODE_PRESENT = 1,
	FAULT_CODE_WRITE = 2,
};

static uint32_t take_id(struct cursor *body)
{
	uint32_t id = cursor_u32(body);

	return id == UINT32_MAX ? 0 : id; /* The task has been reaped. */
}

static inline void take_task_and_time(struct cursor *body, struct record *record)
{
	record->pid = take_id(body);
	record->tid = take_id(body);
	record->time = cursor_u64(body);
}

static const char *take_string(struct cursor *body, size_t *ret_size)
{
	*ret_size = strnlen((const char *)body->at, cursor_left(body));
	return (const char *)body->at;
}

static void decode_map(struct cursor *body, struct record *record)
{
	struct record_map *map = &record->map;
	struct region *region = &map->region;
	size_t name_size;

	*map = (struct record_map){ 0 };
	cursor_take(body, 8);
	region->start = cursor_u64(body);
	region->end = region->start + cursor_u64(body);
	region->offset = cursor_u64(body);
	region->major = cursor_u32(body);
	region->minor = cursor_u32(body);
	region->inode = cursor_u64(body);
	map->generation = cursor_u64(body);

	uint32_t protection = cursor_u32(body), flags = cursor_u32(body);
	region->perms = (protection & PROT_READ ? PERM_READ : 0) |
			(protection & PROT_WRITE ? PERM_WRITE : 0) |
			(protection & PROT_EXEC ? PERM_EXEC : 0) |
			(flags & MAP_SHARED ? PERM_SHARED : 0);
	region->name = take_string(body, &name_size);
	region->name_size = (uint32_t)name_size;
	if (region_is_named(region, "//anon"))
		region->name_size = 0;
	if (region->end <= region->start)
		cursor_fail(body);
	record->type = RECORD_MAP;
}

static void decode_side_band(const struct perf_event_header *header, struct cursor *body,
			     struct record *record)
{
	switch (header->type) {
	case PERF_RECORD_MMAP2:
		decode_map(body, record);
		break;
	case PERF_RECORD_COMM:
		/* One thread can name another. */
		record->pid = take_id(body);
		record->tid = take_id(body);
		record->comm.name = take_string(body, &record->comm.size);
		record->type =
			header->misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_COMM;
		break;
	case PERF_RECORD_FORK:
		record->fork = (struct record_fork){ .created_at = record->time };
		record->fork.pid = take_id(body);
		cursor_take(body, 4);
		record->fork.tid = take_id(body);
		record->type = RECORD_FORK;
		break;
	case PERF_RECORD_EXIT:
		record->type = RECORD_EXIT;
		break;
	case PERF_RECORD_THROTTLE:
		record->gap = (struct event_gap){
			.since = record->time,
			.until = record->time,
			.cause = GAP_THROTTLED,
			.samples_only = probe_has_stack(record->probe),
		};
		record->pid = record->tid = 0;
		record->type = RECORD_GAP;
		break;
	default:
		break;
	}
}

static inline void take_fields(struct cursor *body, const struct layout *layout, uint64_t *values)
{
	uint32_t size = cursor_u32(body);
	const uint8_t *raw = cursor_take(body, size);

	for (unsigned i = 0; raw && i < layout->n_fields; i++) {
		struct cursor field = cursor_over(raw, size);

		cursor_take(&field, layout->fields[i].offset);
		values[i] = layout->fields[i].size == 8 ? cursor_u64(&field)
							: cursor_le(&field, layout->fields[i].size);
		if (field.failed)
			cursor_fail(body);
	}
}

static const uint64_t *take_words(struct cursor *body, uint64_t count)
{
	if (count > UINT16_MAX || (uintptr_t)body->at % 8 != 0)
		cursor_fail(body);
	return body->failed ? NULL : (const void *)cursor_take(body, count * 8);
}

static void decode_sample(struct cursor *body, struct record *record)
{
	const struct source *source = record->source;
	struct record_sample *sample = &record->sample;
	struct raw_stack *stack = &sample->stack;

	*sample = (struct record_sample){ .weight = source->period };
	if (source->sample_type & PERF_SAMPLE_ADDR)
		sample->address = cursor_u64(body);
	stack->callchain_size = cursor_u64(body);
	stack->callchain = take_words(body, stack->callchain_size);
	if (source->sample_type & PERF_SAMPLE_RAW) {
		uint64_t fields[PROBE_FIELDS_MAX] = { 0 };

		take_fields(body, &source->layout, fields);
		sample->address = fields[0];
		sample->present = fields[1] & FAULT_CODE_PRESENT;
		sample->write = fields[1] & FAULT_CODE_WRITE;
		sample->knows_write = true;
	}
	stack->abi = cursor_u64(body);
	if (stack->abi != PERF_SAMPLE_REGS_ABI_NONE)
		stack->registers = take_words(body, source->n_registers);

	uint64_t room = cursor_u64(body);
	if (room) {
		stack->bytes = cursor_take(body, room);
		uint64_t filled = cursor_u64(body);
		stack->size = MIN(filled, room);
	}
	if (source->sample_type & PERF_SAMPLE_DATA_PAGE_SIZE)
		sample->present = cursor_u64(body) != 0;
	record->type = RECORD_SAMPLE;
}

static bool find_source(const struct idmap *sources, uint64_t id, struct record *record)
{
	record->source = idmap_get(sources, id);
	if (record->source)
		record->probe = record->source->probe;
	return record->source;
}

bool record_decode(struct cursor *ring, const struct idmap *sources, struct record *ret)
{
	struct perf_event_header header = record_peek(ring);
	struct cursor body = record_skip(ring);

	ret->type = RECORD_NONE;
	if (ring->failed || cursor_left(&body) < SAMPLE_ID_SIZE)
		return false;

	if (header.type != PERF_RECORD_SAMPLE) {
		body.end -= SAMPLE_ID_SIZE;
		struct cursor trailer = cursor_over(body.end, SAMPLE_ID_SIZE);

		take_task_and_time(&trailer, ret);
		if (find_source(sources, cursor_u64(&trailer), ret))
			decode_side_band(&header, &body, ret);
		return !body.failed;
	}

	uint64_t id = cursor_u64(&body);
	take_task_and_time(&body, ret);
	if (!find_source(sources, id, ret))
		return true;
	if (probe_has_stack(ret->probe)) {
		decode_sample(&body, ret);
		return !body.failed;
	}
	ret->type = RECORD_CALL;
	ret->call = (struct record_call){ 0 };
	if (ret->source->sample_type & PERF_SAMPLE_RAW)
		take_fields(&body, &ret->source->layout, ret->call.arguments);
	return !body.failed;
}
