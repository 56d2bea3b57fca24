/* A trimmed sample must be the one that the kernel would have written with less room. */
#include <string.h>

#include "base/buffer.h"
#include "drain/trim.h"
#include "unit.h"
#include "unwind/unwind.h"

#define RING_SIZE 8192
#define ROOM 1024

struct shape {
	uint64_t depth, raw_size, abi, filled;
	bool has_page_size;
};

static void put_sample(struct buffer *out, const struct shape *shape, uint64_t room)
{
	size_t start = out->size;
	size_t n_registers = shape->abi ? SAMPLE_REGISTER_COUNT : 0;

	buffer_put_le(out, PERF_RECORD_SAMPLE, 8);
	for (int i = 0; i < 4; i++)
		buffer_put_le(out, ROOM, 8);
	buffer_put_le(out, shape->depth, 8);
	for (size_t i = 0; i < shape->depth; i++)
		buffer_put_le(out, ROOM, 8);
	if (shape->raw_size)
		buffer_put_le(out, shape->raw_size, 4);
	for (size_t i = 0; i < shape->raw_size; i++)
		buffer_put_byte(out, 0);
	buffer_put_le(out, shape->abi, 8);
	for (size_t i = 0; i < n_registers; i++)
		buffer_put_le(out, ROOM, 8);

	buffer_put_le(out, shape->abi ? room : 0, 8);
	for (size_t i = 0; shape->abi && i < room; i++)
		buffer_put_byte(out, (uint8_t)i);
	if (shape->abi)
		buffer_put_le(out, shape->filled, 8);
	if (shape->has_page_size)
		buffer_put_le(out, 4096, 8);
	memcpy(out->data + start + offsetof(struct perf_event_header, size),
	       &(uint16_t){ (uint16_t)(out->size - start) }, 2);
}

START_TEST(only_the_unfilled_room_goes_wherever_the_ring_wraps)
{
	static const struct perf_event_header lost[3] = { { PERF_RECORD_LOST, 0, 24 } };
	static uint64_t data[RING_SIZE / 8], copy[RING_SIZE / 8];
	struct perf_event_mmap_page control = { 0 };
	const struct ring ring = { &control, (uint8_t *)data, RING_SIZE };
	uint64_t seed = 1;

	for (; control.data_tail < RING_SIZE; control.data_tail += 8) {
		_cleanup_(buffer_done) struct buffer written = { 0 }, expected = { 0 };

		for (int i = 0; i < 3; i++) {
			struct shape shape = { .depth = random_below(&seed, 4) };

			shape.raw_size = random_below(&seed, 2) * 36;
			shape.abi = random_below(&seed, 3);
			shape.filled = random_below(&seed, 5) * ROOM / 4;
			shape.filled -= shape.filled ? random_below(&seed, 9) : 0;
			shape.has_page_size = random_below(&seed, 2);
			put_sample(&written, &shape, ROOM);
			put_sample(&expected, &shape, MAX(align_up(shape.filled, 8), 8));
			buffer_append(&written, lost, sizeof(lost));
			buffer_append(&expected, lost, sizeof(lost));
		}
		for (size_t i = 0; i < written.size; i++)
			((uint8_t *)data)[(control.data_tail + i) % RING_SIZE] = written.data[i];

		ck_assert_uint_eq(ring_copy_trimmed(&ring, NULL, written.size, false),
				  expected.size);
		ring_copy_trimmed(&ring, copy, written.size, false);
		ck_assert_mem_eq(copy, expected.data, expected.size);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, only_the_unfilled_room_goes_wherever_the_ring_wraps);
}
