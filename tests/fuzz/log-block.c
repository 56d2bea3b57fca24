/*
 * The decoder, behind the checksums. The input is a run of blocks of one scope, each a varint for
 * its events, its raw size and its size, and its payload.
 */
#include "fuzz.h"
#include "log/codec.h"
#include "model/model.h"

/* The model may do much for one event, and it is the decoder that is to get the time. */
#define MODELLED_EVENTS_MAX 2000

static void decode(const uint8_t *data, size_t size, uint64_t flags)
{
	_cleanup_(pool_releasep) struct pool *pool = pool_new();
	_cleanup_(decoder_freep) struct event_decoder *decoder = decoder_new(pool);
	_cleanup_(model_done) struct model model = { 0 };
	struct cursor in = cursor_over(data, size);
	struct block block = { .flags = flags };
	const struct event *event;

	for (size_t n = 0; block.position.offset++ < 16;) {
		block.counts.events = cursor_varint(&in);
		block.raw_size = cursor_varint(&in);
		block.size = cursor_varint(&in);
		const uint8_t *payload = cursor_take(&in, block.size);
		if (in.failed || block.size > block.raw_size || block.raw_size > BLOCK_SIZE_MAX)
			break;

		int r = decoder_start_block(decoder, &block, payload);
		FUZZ_ASSERT(r == 0 || r == -EBADMSG);
		while ((r = decoder_next(decoder, &event)) > 0) {
			FUZZ_ASSERT(event->type < EVENT_TYPE_COUNT);
			if (n++ < MODELLED_EVENTS_MAX)
				FUZZ_ASSERT(model_apply(&model, event) == 0);
		}
		FUZZ_ASSERT(r == 0 || r == -EBADMSG);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	decode(data, size, 0);
	decode(data, size, PAYLOAD_FORMAT_2);
	return 0;
}
