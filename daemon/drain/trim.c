#include "drain/trim.h"

#include <string.h>

#include "base/macro.h"
#include "bpf/records.h"
#include "util/registers.h"

#define WORD sizeof(uint64_t)

/* Every sample with a stack starts with header, identifier, task, time and address. */
#define CALLCHAIN_INDEX 5

/* A record in a ring, by words, which never wrap. Beyond its end they are 0. */
struct view {
	const struct ring *ring;
	size_t at, n_words;
};

static uint64_t word(const struct view *record, size_t index)
{
	const struct ring *ring = record->ring;
	size_t position = (ring->control->data_tail + record->at + index * WORD) & (ring->size - 1);

	return index < record->n_words ? *(const uint64_t *)(ring->data + position) : 0;
}

/* The index of the word that says how much room the stack has. */
static size_t find_stack(const struct view *record)
{
	size_t index = CALLCHAIN_INDEX + 1 + (uint16_t)word(record, CALLCHAIN_INDEX);

	/* A BPF program's record starts with its size, which is more than any ABI's number. */
	if (word(record, index) > PERF_SAMPLE_REGS_ABI_64)
		index += (sizeof(uint32_t) + (uint16_t)word(record, index)) / WORD;
	if (word(record, index) != PERF_SAMPLE_REGS_ABI_NONE)
		index += SAMPLE_REGISTER_COUNT;
	return index + 1;
}

static bool is_sampled_page(const struct view *record)
{
	uint64_t first = word(record, CALLCHAIN_INDEX + 1);
	struct raw_header header;

	memcpy(&header, &first, sizeof(header));
	return word(record, CALLCHAIN_INDEX) == 0 && header.kind == RAW_SAMPLED_PAGE;
}

/* Returns how many words it has come to. */
static size_t copy_record(const struct view *record, bool is_sample, uint64_t *to)
{
	size_t stack = is_sample ? find_stack(record) : record->n_words;
	size_t room = (uint16_t)word(record, stack) / WORD, rest = stack + 1 + room;

	if (room == 0 || rest >= record->n_words) {
		if (to)
			ring_copy(record->ring, record->at, to, record->n_words * WORD);
		return record->n_words;
	}

	/* With no room at all, the word that says how much is filled would be left out too. */
	size_t kept = CLAMP(align_up(word(record, rest), WORD) / WORD, 1, room);
	size_t n_words = record->n_words - (room - kept);
	if (to) {
		ring_copy(record->ring, record->at, to, (stack + 1 + kept) * WORD);
		ring_copy(record->ring, record->at + rest * WORD, to + stack + 1 + kept,
			  (record->n_words - rest) * WORD);
		to[stack] = kept * WORD;
		memcpy((uint8_t *)to + offsetof(struct perf_event_header, size),
		       &(uint16_t){ (uint16_t)(n_words * WORD) }, sizeof(uint16_t));
	}
	return n_words;
}

size_t ring_copy_trimmed(const struct ring *ring, uint64_t *to, size_t size, bool drops_pages)
{
	struct view record = { ring };
	size_t n_words = 0;

	for (; record.at < size; record.at += record.n_words * WORD) {
		struct perf_event_header header;

		ring_copy(ring, record.at, &header, sizeof(header));
		record.n_words = CLAMP(header.size, WORD, size - record.at) / WORD;
		if (drops_pages && header.type == PERF_RECORD_SAMPLE && is_sampled_page(&record))
			continue;
		n_words += copy_record(&record, header.type == PERF_RECORD_SAMPLE,
				       to ? to + n_words : NULL);
	}
	return n_words * WORD;
}
