/* Every event is opened with PERF_SAMPLE_IDENTIFIER, _TID and _TIME, and with sample_id_all. */
#include "decode/record.h"

#include <sys/mman.h>

#define SAMPLE_ID_SIZE 24

/* x86's error code; no other architecture has tracepoints that carry one. */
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

static void decode_ksymbol(struct cursor *body, struct record *record)
{
	struct record_ksymbol *symbol = &record->ksymbol;
	size_t name_size;

	symbol->start = cursor_u64(body);
	symbol->size = cursor_u32(body);
	cursor_take(body, 2);
	symbol->is_gone = cursor_le(body, 2) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	symbol->name = take_string(body, &name_size);
	symbol->name_size = (uint32_t)name_size;
	record->pid = record->tid = 0;
	record->type = RECORD_KSYMBOL;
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
		record->fork.pid = take_id(body);
		cursor_take(body, 4);
		record->fork.tid = take_id(body);
		record->type = RECORD_FORK;
		break;
	case PERF_RECORD_EXIT:
		record->type = RECORD_EXIT;
		break;
	case PERF_RECORD_KSYMBOL:
		decode_ksymbol(body, record);
		break;
	case PERF_RECORD_THROTTLE:
		record->gap = (struct event_gap){
			.since = record->time,
			.until = record->time,
			.cause = GAP_THROTTLED,
			.samples_only = probe_has_stack(record->source->probe),
		};
		record->pid = record->tid = 0;
		record->type = RECORD_GAP;
		break;
	default:
		break;
	}
}

/* Lends a BPF program's record, whose header starts with the size that perf has written. */
static inline const struct raw_header *take_raw(struct cursor *body, size_t *ret_size)
{
	const struct raw_header *header = (const void *)body->at;

	*ret_size = sizeof(header->size) + cursor_u32(body);
	cursor_take(body, *ret_size - sizeof(header->size));
	if (*ret_size < sizeof(*header))
		cursor_fail(body);
	return body->failed ? NULL : header;
}

static bool is_whole_change(const struct raw_change *change, size_t size)
{
	size_t n_spans = change->header.n_spans, n_arguments = 2;

	switch (change->header.kind) {
	case RAW_OTHER:
	case RAW_FORK_COPY:
	case RAW_FORK_HOLES:
		n_arguments = 0;
		break;
	case RAW_EXEC:
		n_arguments = 1;
		break;
	case RAW_MREMAP:
		n_arguments = RAW_ARGUMENTS_MAX;
		break;
	default:
		break;
	}
	if (n_spans == 0)
		return size >= offsetof(struct raw_change, arguments) + n_arguments * sizeof(__u64);
	return n_spans <= RAW_SPANS_MAX &&
	       size >= offsetof(struct raw_change, spans) + n_spans * sizeof(struct raw_span);
}

static void set_task(struct record *record, const struct raw_task *task, const char *cgroup_names)
{
	record->type = task->header.kind == RAW_BIRTH ? RECORD_BIRTH : RECORD_CGROUP_MOVE;
	record->pid = record->tid = task->pid;
	record->task = (struct record_task){ *task, cgroup_names };
}

static bool decode_notice(const struct raw_header *header, size_t size, struct record *record)
{
	static const size_t sizes[RAW_KIND_COUNT] = {
		[RAW_REQUEST] = sizeof(struct raw_request),
		[RAW_SIGNAL] = sizeof(struct raw_signal),
		[RAW_STACK_PAGE] = sizeof(struct raw_stack_page),
		[RAW_SAMPLED_PAGE] = sizeof(struct raw_stack_page),
		[RAW_CRASH] = sizeof(struct raw_crash),
		[RAW_STATUS] = sizeof(struct raw_status),
		[RAW_FREE] = sizeof(struct raw_free),
		[RAW_PROBE_COST] = sizeof(struct raw_probe_cost),
		[RAW_ACCESS] = sizeof(struct raw_access),
		[RAW_CAPTURE] = offsetof(struct raw_capture, bytes),
	};
	const struct raw_capture *capture = (const void *)header;

	if (header->kind >= RAW_KIND_COUNT || size < sizes[header->kind])
		return false;
	if (header->kind == RAW_CAPTURE &&
	    (capture->kind >= CAPTURE_KIND_COUNT ||
	     capture->size > MIN(size - sizes[RAW_CAPTURE], (size_t)RAW_CAPTURE_MAX)))
		return false;
	record->type = RECORD_NOTICE;
	record->notice = header;
	if (header->kind == RAW_SIGNAL) /* It was written by the sender. */
		record->pid = record->tid = ((const struct raw_signal *)header)->pid;
	return true;
}

static bool decode_from_bpf(struct cursor *body, struct record *record)
{
	size_t size;
	const struct raw_header *header = take_raw(body, &size);
	const struct raw_task *task = (const void *)header;

	if (!header)
		return false;
	if (header->kind >= RAW_FIRST_NOTICE)
		return decode_notice(header, size, record);
	if (header->kind < RAW_BIRTH) {
		record->type = RECORD_CHANGE;
		record->change = (const void *)header;
		return is_whole_change(record->change, size);
	}
	if (header->kind > RAW_CGROUP_MOVE || size < sizeof(*task) ||
	    size - sizeof(*task) < task->cgroup_names_size)
		return false;
	set_task(record, task, (const char *)(task + 1));
	return true;
}

struct record record_of_lost_birth(const struct raw_task *birth)
{
	struct record record = { .time = birth->time };

	set_task(&record, birth, NULL);
	record.task.facts.header.flags &= ~RAW_HAS_CGROUP;
	record.task.facts.cgroup_names_size = 0;
	return record;
}

void record_put_cgroup_path(const struct record_task *task, struct buffer *path)
{
	const char *names = task->cgroup_names;
	size_t size_before = path->size;

	for (size_t i = 0; i < MIN(task->facts.cgroup_steps_up, RAW_CGROUP_NAMES_MAX); i++)
		buffer_puts(path, "/..");
	for (size_t end = task->facts.cgroup_names_size; end > 0;) {
		const char *before = memrchr(names, '\0', end - 1);
		size_t start = before ? (size_t)(before - names) + 1 : 0;

		buffer_put_byte(path, '/');
		buffer_append(path, names + start, end - 1 - start);
		end = start;
	}
	if (path->size == size_before)
		buffer_put_byte(path, '/');
}

static void take_stack_reason(struct cursor *body, struct record_sample *sample)
{
	size_t size;
	const struct raw_stack_reason *reason = (const void *)take_raw(body, &size);

	if (reason && reason->header.kind == RAW_CALL_STACK) {
		sample->kind = SAMPLE_CALL;
	} else if (reason && reason->header.kind == RAW_ALLOCATION &&
		   size >= sizeof(struct raw_allocation)) {
		sample->kind = SAMPLE_ALLOCATION;
		sample->allocation = (const void *)reason;
	} else if (reason && reason->header.kind == RAW_FAULT && size >= sizeof(*reason)) {
		sample->address = reason->address;
		sample->weight = reason->period;
		sample->present = reason->error_code & FAULT_CODE_PRESENT;
		sample->write = reason->error_code & FAULT_CODE_WRITE;
		sample->knows_write = true;
		sample->page = (uint8_t)reason->page;
	} else {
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

	*sample = (struct record_sample){
		.stack.time = record->time,
		.weight = source->period,
		.kind = source->probe == PROBE_CLOCK ? SAMPLE_CPU : SAMPLE_FAULT,
	};
	if (source->sample_type & PERF_SAMPLE_ADDR)
		sample->address = cursor_u64(body);
	stack->callchain_size = cursor_u64(body);
	stack->callchain = take_words(body, stack->callchain_size);
	if (source->sample_type & PERF_SAMPLE_RAW)
		take_stack_reason(body, sample);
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
		ret->source = idmap_get(sources, cursor_u64(&trailer));
		if (ret->source)
			decode_side_band(&header, &body, ret);
		return !body.failed;
	}

	ret->source = idmap_get(sources, cursor_u64(&body));
	take_task_and_time(&body, ret);
	if (!ret->source)
		return true;
	/* Its address, and its empty call chain. */
	if (ret->source->probe == PROBE_BPF_PAGES)
		cursor_take(&body, 2 * sizeof(uint64_t));
	if (ret->source->probe == PROBE_BPF_PAGES || !probe_has_stack(ret->source->probe))
		return decode_from_bpf(&body, ret);
	decode_sample(&body, ret);
	return !body.failed;
}
