/*
 * The contents of a ring, through trimming; and through decoding, ordering and pairing. A source's
 * id is its probe plus 1.
 */
#include "base/cleanup.h"
#include "drain/trim.h"
#include "fuzz.h"
#include "order/order.h"
#include "order/pair.h"
#include "order/twins.h"

struct stages {
	struct twins twins;
	struct pairing pairing;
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
	if (record->type != RECORD_SAMPLE)
		return;
	buffer_append(&stages->borrowed, stack->callchain, 8 * stack->callchain_size);
	buffer_append(&stages->borrowed, stack->bytes, stack->size);
	if (stack->registers)
		buffer_append(&stages->borrowed, stack->registers,
			      8 * (size_t)record->source->n_registers);
}

static void read_paired(struct stages *stages, uint64_t reached, uint64_t patience)
{
	for (const struct record *record;
	     (record = pairing_peek(&stages->pairing, reached, patience));
	     pairing_pop(&stages->pairing))
		read_record(stages, record);
}

static int take(void *context, struct record *record)
{
	struct stages *stages = context;

	if (twins_repeats(&stages->twins, record) == 0)
		FUZZ_ASSERT(pairing_add(&stages->pairing, record) == 0);
	read_paired(stages, record->time, UINT64_MAX);
	return 0;
}

static struct source make_source(enum probe probe)
{
	struct source source = { .id = probe + 1, .probe = probe, .n_registers = 3 };
	struct layout *layout = &source.layout;

	for (; layout->n_fields < PROBE_FIELDS_MAX && probe_kinds[probe].fields[layout->n_fields];
	     layout->n_fields++) {
		layout->fields[layout->n_fields].offset = 8 * layout->n_fields;
		layout->fields[layout->n_fields].size = probe == PROBE_MADVISE ? 4 : 8;
	}
	source.sample_type = layout->n_fields ? PERF_SAMPLE_RAW : 0;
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

	size_t trimmed = ring_copy_trimmed(&ring, NULL, size);
	_cleanup_free_ uint64_t *copy = malloc(MAX(trimmed, 1));
	FUZZ_ASSERT(copy && trimmed <= size && ring_copy_trimmed(&ring, copy, size) == trimmed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(idmap_done) struct idmap sources = { 0 };
	struct stages stages = { .twins.sources = &sources };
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
	*chunk = (struct chunk){ .account = &account, .references = 1, .size = size };
	if (size)
		memcpy(chunk->words, data, size);
	order_add(&order, chunk);
	order_release(&order, UINT64_MAX, take, &stages);
	read_paired(&stages, UINT64_MAX, 0);
	FUZZ_ASSERT(pairing_size(&stages.pairing) == 0);

	pairing_done(&stages.pairing);
	twins_done(&stages.twins);
	buffer_done(&stages.borrowed);
	order_done(&order);
	try_trimming(data, size);
	return 0;
}
