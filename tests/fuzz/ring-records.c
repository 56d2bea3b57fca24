/*
 * The contents of a ring, through trimming; and through decoding and ordering. A source's
 * id is its probe plus 1.
 */
#include "base/cleanup.h"
#include "drain/trim.h"
#include "fuzz.h"
#include "order/dedup.h"
#include "order/order.h"

struct stages {
	struct dedup dedup;
	struct buffer borrowed; /* Everything that records point to, so that it is all read. */
	uint64_t last_time;
};

static void read_record(struct stages *stages, const struct record *record)
{
	const struct raw_stack *stack = &record->sample.stack;

	FUZZ_ASSERT(record->time >= stages->last_time);
	stages->last_time = record->time;
	stages->borrowed.size = 0;
	if (record->type == RECORD_MAP)
		buffer_append(&stages->borrowed, record->map.region.name,
			      record->map.region.name_size);
	if (record->type == RECORD_COMM || record->type == RECORD_EXEC)
		buffer_append(&stages->borrowed, record->comm.name, record->comm.size);
	if (record->type == RECORD_BIRTH || record->type == RECORD_CGROUP_MOVE)
		record_put_cgroup_path(&record->task, &stages->borrowed);
	if (record->type == RECORD_CHANGE && record->change->header.n_spans)
		buffer_append(&stages->borrowed, record->change->spans,
			      record->change->header.n_spans * sizeof(struct raw_span));
	if (record->type != RECORD_SAMPLE)
		return;
	buffer_append(&stages->borrowed, stack->callchain, 8 * stack->callchain_size);
	buffer_append(&stages->borrowed, stack->bytes, stack->size);
	if (stack->registers)
		buffer_append(&stages->borrowed, stack->registers,
			      8 * (size_t)record->source->n_registers);
}

static int take(void *context, struct record *record)
{
	struct stages *stages = context;

	if (dedup_is_repeat(&stages->dedup, record) == 0)
		read_record(stages, record);
	return 0;
}

static struct source make_source(enum probe probe)
{
	struct source source = { .id = probe + 1, .probe = probe, .n_registers = 3 };

	source.sample_type = probe_can_be_per_task(probe) ? 0 : PERF_SAMPLE_RAW;
	if (probe == PROBE_FAULT)
		source.sample_type = PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE;
	return source;
}

/* The records lie across the end of the ring. Their copy has just the room that was announced. */
static void try_trimming(const uint8_t *data, size_t size)
{
	static uint64_t words[1024];
	struct perf_event_mmap_page control = { .data_tail = sizeof(words) - 64 };
	struct ring ring = { &control, (const uint8_t *)words, sizeof(words) };

	size = MIN(size, sizeof(words)) / sizeof(*words) * sizeof(*words);
	for (size_t i = 0; i < size; i++)
		((uint8_t *)words)[(control.data_tail + i) % sizeof(words)] = data[i];

	size_t trimmed = ring_copy_trimmed(&ring, NULL, size, false);
	_cleanup_free_ uint64_t *copy = malloc(MAX(trimmed, 1));
	FUZZ_ASSERT(copy && trimmed <= size &&
		    ring_copy_trimmed(&ring, copy, size, false) == trimmed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(idmap_done) struct idmap sources = { 0 };
	struct stages stages = { .dedup.sources = &sources };
	struct source all[PROBE_COUNT];
	struct ring ring = { 0 };
	atomic_size_t account = 0;
	struct order order;

	for (enum probe probe = 0; probe < PROBE_COUNT; probe++) {
		all[probe] = make_source(probe);
		FUZZ_ASSERT(idmap_put(&sources, all[probe].id, &all[probe]) == 0);
	}
	struct chunk *chunk = malloc(sizeof(*chunk) + size);
	FUZZ_ASSERT(chunk && order_init(&order, &ring, 1, &sources, 0) == 0);
	*chunk = (struct chunk){ .account = &account, .size = size };
	if (size)
		memcpy(chunk->words, data, size);
	order_add(&order, chunk);
	order_release(&order, UINT64_MAX, take, &stages);

	dedup_done(&stages.dedup);
	buffer_done(&stages.borrowed);
	order_done(&order);
	try_trimming(data, size);
	return 0;
}
