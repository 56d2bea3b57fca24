/*
 * A whole command of mmapctl, on a log with sound framing whose events are anything. The input is a
 * byte that picks the command, a varint for the number of events, and their payload, uncompressed.
 */
#include "log/directory.h"
#include "log/format.h"
#include "mmapctl.h"
#include "synthetic.h"

static const char *const command_lines[] = {
	"ps --json",
	"events",
	"events --json",
	"maps --json 1000", /* In a pipe, its text has raw paths, as /proc does. */
	"resolve 1000 7f0000001000",
	"usage 1000",
	"growth 1000",
	"objects",
	"faults",
	"top --unit server-*",
	"export --format folded",
	"export --format pprof -o profile",
	"export --format perf -o perf.data",
	"report -o page",
	"status",
};

static void put_block(struct buffer *segment, struct block block, const void *payload)
{
	block.position = (struct log_position){ 1, segment->size };
	block.scope = segment->size;
	block.wall = SYNTHETIC_WALL - SYNTHETIC_MONOTONIC + block.until;
	block.checksum = log_checksum(payload, block.size, 0);
	block_header_put(segment, &block);
	buffer_append(segment, payload, block.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(buffer_done) struct buffer segment = { 0 };
	struct cursor in = cursor_over(data, size);
	const char *command_line = command_lines[cursor_byte(&in) % ARRAY_SIZE(command_lines)];
	const struct block empty_checkpoint = { .kind = BLOCK_CHECKPOINT,
						.flags = CHECKPOINT_FIRST | CHECKPOINT_LAST,
						.size = 1,
						.raw_size = 1,
						.since = SYNTHETIC_MONOTONIC,
						.until = SYNTHETIC_MONOTONIC };
	struct block events = { .kind = BLOCK_EVENTS,
				.since = SYNTHETIC_MONOTONIC,
				.until = SYNTHETIC_MONOTONIC + HOUR,
				.counts.events = cursor_varint(&in) };

	events.size = events.raw_size = cursor_left(&in);
	segment_header_put(&segment, &(struct segment_header){ LOG_VERSION, .sequence = 1 });
	put_block(&segment, empty_checkpoint, "");
	put_block(&segment, events, in.at);

	const char *dir = fuzz_directory();
	fuzz_put_file(dir, segment_name(1).text, segment.data, segment.size);
	fuzz_mmapctl(dir, "-D . %s", command_line);
	return 0;
}
