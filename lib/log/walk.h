/*
 * Goes through the blocks of a log in order, from segment to segment, and says where some are
 * missing. It alone decides what is the end of the log, what is damage, and what was vacuumed.
 */
#pragma once

#include "log/segment.h"
#include "log/summary.h"

struct block_walk {
	const struct log_directory *directory;
	struct segment segment; /* Closed if the one that is due could not be opened. */
	struct log_position next;
	bool finished; /* Nothing more is to be said of this segment. */
	bool in_damage;
};

enum walk_step {
	WALK_END, /* For now. */
	WALK_BLOCK,
	WALK_DAMAGE,  /* Blocks are lost. */
	WALK_BLEMISH, /* Damage that costs no block. */
	WALK_VACUUMED,
};

void walk_init(struct block_walk *walk, const struct log_directory *directory);
void walk_done(struct block_walk *walk);

/* An offset of 0 is the start of a segment, and a segment of 0 is the oldest. */
void walk_seek(struct block_walk *walk, struct log_position position);

/* Returns an enum walk_step, with *@ret_block or *@ret_damage, or a negative errno. */
int walk_next(struct block_walk *walk, struct block *ret_block, struct log_damage *ret_damage,
	      struct mmapd_error *err);

struct log_damage damage_at(struct log_position position, uint64_t size, const char *reason);
