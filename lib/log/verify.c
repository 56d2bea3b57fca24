#include "log/verify.h"

#include <fcntl.h>

#include "log/codec.h"
#include "log/segment-list.h"
#include "log/walk.h"

struct check {
	struct log_directory directory;
	struct segment_list list;
	struct block_walk walk;
	struct pool *pool;
	struct event_decoder *decoder;
	struct buffer payload;
	struct log_counts counts;
};

static void check_done(struct check *check)
{
	buffer_done(&check->payload);
	decoder_free(check->decoder);
	pool_release(check->pool);
	walk_done(&check->walk);
	segment_list_done(&check->list);
	log_directory_done(&check->directory);
}

static int decode(struct check *check, const struct block *block)
{
	const struct event *event;

	if (block->kind != BLOCK_EVENTS && block->kind != BLOCK_CHECKPOINT)
		return 0;
	int r = decoder_start_block(check->decoder, block, check->payload.data);
	if (r == 0)
		while ((r = decoder_next(check->decoder, &event)) > 0)
			continue;
	return r;
}

/* Returns WALK_BLOCK, or WALK_DAMAGE with *@ret. */
static int check_block(struct check *check, const struct block *block, struct log_damage *ret,
		       struct mmapd_error *err)
{
	*ret = damage_at(block->position, block->header_size + block->size,
			 "a block fails its checksum");
	int r = segment_payload(&check->walk.segment, block, &check->payload, err);
	if (r != PARSE_SOUND)
		return r < 0 ? r : WALK_DAMAGE;

	r = decode(check, block);
	if (r == -ENOMEM)
		return error_no_memory(err);
	if (r < 0) {
		ret->reason = "a block cannot be decoded";
		return WALK_DAMAGE;
	}
	log_counts_add_block(&check->counts, block);
	return WALK_BLOCK;
}

int log_verify(const char *dir, struct log_damage_sink sink, struct log_summary *ret,
	       struct mmapd_error *err)
{
	_cleanup_(check_done) struct check check = { 0 };
	struct log_damage damage;
	struct block block;
	uint64_t damaged = 0;

	walk_init(&check.walk, &check.directory);
	int r = log_directory_open(&check.directory, AT_FDCWD, dir, dir, err);
	if (r == 0)
		r = segment_list_update(&check.list, &check.directory, err);
	if (r < 0)
		return r;
	check.pool = pool_new();
	check.decoder = decoder_new(check.pool);
	if (!check.pool || !check.decoder)
		return error_no_memory(err);

	while ((r = walk_next(&check.walk, &block, &damage, err)) != WALK_END) {
		if (r == WALK_BLOCK)
			r = check_block(&check, &block, &damage, err);
		if (r < 0)
			return r;
		if (r == WALK_DAMAGE || r == WALK_BLEMISH) {
			damaged++;
			sink.take(sink.context, &damage);
		}
	}
	r = segment_list_summarize(&check.list, &check.directory, ret, err);
	if (r < 0)
		return r;
	ret->events = check.counts.events;
	ret->gaps = check.counts.gaps;
	ret->lost = check.counts.lost;
	ret->damaged = damaged;
	return 0;
}
