#include "fleet/shards.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/format.h"
#include "cli/message.h"

/* Time for this command to reach every node, and for hosts whose clocks are ahead. */
#define NOTICE HOUR

static int add_era(struct shard_history *history, struct shard_era era)
{
	for (size_t i = 0; i < history->eras.n; i++) {
		struct shard_era *known = &history->eras.items[i];

		/* A new node that was set up on its own takes the cluster to have always had it. */
		if (known->first_day == era.first_day) {
			known->slots = MIN(known->slots, era.slots);
			return 0;
		}
	}
	return array_push(&history->eras, era);
}

static int compare_eras(const void *a, const void *b)
{
	return COMPARE(((const struct shard_era *)a)->first_day,
		       ((const struct shard_era *)b)->first_day);
}

/* Adds the node's own eras. Returns how many it has. */
static int read_eras(struct clickhouse *db, struct shard_history *history, struct mmapd_error *err)
{
	struct cursor rows;
	int n = 0;

	int r = clickhouse_select(
		db, &rows, err,
		"SELECT toUInt32(day), min(slots) FROM shards_local GROUP BY day ORDER BY day");
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	for (; cursor_left(&rows) && n < INT16_MAX; n++) {
		uint32_t first_day = cursor_u32(&rows), slots = cursor_u32(&rows);

		if (add_era(history, (struct shard_era){ first_day, MAX(slots, 1U) }) < 0)
			return error_no_memory(err);
	}
	return clickhouse_check_rows(db, &rows, err) ?: n;
}

/* *@ret_own counts those up to and including the node's own shard. */
static int count_slots(struct clickhouse *db, uint32_t *ret_all, uint32_t *ret_own,
		       struct mmapd_error *err)
{
	struct cursor rows;
	uint64_t last_shard = 0;

	int r = clickhouse_select(
		db, &rows, err,
		"SELECT toUInt32(shard_num), toUInt32(shard_weight), toUInt32(is_local)"
		" FROM system.clusters WHERE cluster = '%s' ORDER BY shard_num",
		db->cluster);
	if (r < 0)
		return r;
	for (*ret_all = *ret_own = 0; cursor_left(&rows);) {
		uint32_t shard = cursor_u32(&rows), weight = cursor_u32(&rows);

		*ret_all += shard != last_shard ? weight : 0;
		last_shard = shard;
		if (cursor_u32(&rows))
			*ret_own = *ret_all;
	}
	return clickhouse_check_rows(db, &rows, err);
}

int shards_survey(struct clickhouse *db, struct shard_history *history, struct mmapd_error *err)
{
	struct schema schema;
	uint32_t own;

	int r = count_slots(db, &history->slots, &own, err) ?: read_eras(db, history, err);
	if (r != 0 || schema_read(db, "versions_local", &schema, err) < 0)
		return MIN(r, 0);

	/* It has no history, so all the shards that have the tables are in use. */
	bool is_everywhere = schema_read(db, "versions", &schema, err) == 0;
	history->slots_in_use = MAX(history->slots_in_use, is_everywhere ? history->slots : own);
	return 0;
}

int shards_conclude(struct shard_history *history, struct mmapd_error *err)
{
	uint32_t first_day = (uint32_t)((clock_read(CLOCK_REALTIME) + NOTICE) / DAY + 1);

	if (add_era(history,
		    (struct shard_era){ 0, history->slots_in_use ?: MAX(history->slots, 1U) }) < 0)
		return error_no_memory(err);
	array_sort(&history->eras, compare_eras);

	const struct shard_era *last = &history->eras.items[history->eras.n - 1];
	if (history->slots <= last->slots)
		return 0;
	first_day = MAX(first_day, last->first_day + 1);
	say("the cluster has grown; its new shards take the rows from %s on",
	    format_local_time(first_day * DAY, 0).text);
	return add_era(history, (struct shard_era){ first_day, history->slots }) < 0
		       ? error_no_memory(err)
		       : 0;
}

void shards_put_key(struct buffer *sql, const struct shard_history *history,
		    const struct table *table)
{
	const struct shard_era *eras = history->eras.items;

	buffer_printf(sql, "%s %% ", table->shard_key);
	for (size_t i = 1; i < history->eras.n; i++)
		buffer_printf(sql, "if(toUInt32(day) < %" PRIu32 ", %" PRIu32 ", ",
			      eras[i].first_day, eras[i - 1].slots);
	buffer_printf(sql, "%" PRIu32, eras[history->eras.n - 1].slots);
	for (size_t i = 1; i < history->eras.n; i++)
		buffer_put_byte(sql, ')');
}

int shards_are_current(struct clickhouse *db, const struct shard_history *history,
		       struct mmapd_error *err)
{
	_cleanup_(shard_history_done) struct shard_history own = { 0 };

	int r = read_eras(db, &own, err);
	if (r <= 0)
		return r;
	return own.eras.n > 0 && own.eras.n == history->eras.n &&
	       memcmp(own.eras.items, history->eras.items, own.eras.n * sizeof(struct shard_era)) ==
		       0;
}

int shards_store(struct clickhouse *db, const struct shard_history *history,
		 struct mmapd_error *err)
{
	int r = clickhouse_execute(
		db, err,
		"CREATE TABLE IF NOT EXISTS `%s`.shards_local (day Date, slots UInt32)"
		" ENGINE = MergeTree() PARTITION BY tuple() ORDER BY day",
		db->database);

	for (size_t i = 0; r >= 0 && i < history->eras.n; i++)
		r = clickhouse_execute(
			db, err, "INSERT INTO `%s`.shards_local VALUES (%" PRIu32 ", %" PRIu32 ")",
			db->database, history->eras.items[i].first_day,
			history->eras.items[i].slots);
	return r;
}
