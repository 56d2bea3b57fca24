/*
 * Which shard of a cluster gets a row. ClickHouse removes a duplicate only within one shard, so a
 * row has to go to the same one whenever it is sent. The server takes the sharding key modulo the
 * sum of the shards' weights, here called slots, and so would move rows when a shard is added.
 *
 * So the key is itself reduced, modulo the slots that the cluster had on the row's day. Every node
 * keeps that history in the table shards_local. New slots count from a day that has not begun.
 */
#pragma once

#include "base/array.h"
#include "fleet/schema.h"

struct shard_era {
	uint32_t first_day, slots;
};

/* It starts zeroed. */
struct shard_history {
	ARRAY(struct shard_era) eras; /* Oldest first. The first starts at day 0. */
	uint32_t slots, slots_in_use; /* Now; and of a database that was made without a history. */
};

/* Call it for each node, before any is changed, and then shards_conclude(). */
int shards_survey(struct clickhouse *db, struct shard_history *history, struct mmapd_error *err);
int shards_conclude(struct shard_history *history, struct mmapd_error *err);

void shards_put_key(struct buffer *sql, const struct shard_history *history,
		    const struct table *table);

/* Returns 1 if the node's tables follow @history, 0, or a negative errno. */
int shards_are_current(struct clickhouse *db, const struct shard_history *history,
		       struct mmapd_error *err);

/* Notes that they do. */
int shards_store(struct clickhouse *db, const struct shard_history *history,
		 struct mmapd_error *err);

static inline void shard_history_done(struct shard_history *history)
{
	free(history->eras.items);
}
