/* The receiver for ClickHouse. It fills a batch, and sends it table by table. */
#include "base/escape.h"
#include "cli/message.h"
#include "fleet/batch.h"
#include "fleet/history-rows.h"
#include "fleet/tags.h"
#include "symbols/symbolizer.h"

#define BATCH_SIZE MIB
#define SCHEMA_CHECK_PERIOD (10 * MINUTE)
#define ROLLUP_FUNCTIONS_MAX 50000

static void put_doubts(struct buffer *row, const struct profile_row *profile_row)
{
	const struct unread_runtime *unread = profile_row->unread.items;
	size_t n = profile_row->unread.n;

	buffer_put_byte(row, profile_row->has_dumped_names);
	buffer_put_byte(row, profile_row->has_exited_children);
	PUT_ARRAY(row, n, row_put_string, language_name(unread[i].language));
	PUT_ARRAY(row, n, row_put_string, unread[i].version);
	PUT_ARRAY(row, n, row_put_string, runtime_state_name(unread[i].state));
	PUT_ARRAY(row, n, row_put_u64, unread[i].weight);
}

static void add_profile_row(struct receiver *to, const struct log_chunk *chunk, bool settled,
			    struct profile_stack *const *stacks, size_t n, const uint64_t *ids)
{
	const struct profile_row *profile_row = chunk->profile_rows.items[stacks[0]->owner.tag];
	struct row_part part = { chunk->minute, profile_row->id, profile_row->since,
				 profile_row->until, .settled = settled };
	uint64_t cpu = 0;

	for (size_t i = 0; i < n; i++) {
		part.size += stacks[i]->count;
		cpu += stacks[i]->weight;
	}
	if (!batch_part_is_new(batcher_of(to), &part))
		return;

	struct buffer *row = batch_start_row(to, TABLE_PROFILES, part.minute, &chunk->recording);
	put_owner(row, &profile_row->owner);
	put_part(row, &part);
	row_put_u64(row, part.size);
	row_put_u64(row, cpu);
	PUT_ARRAY(row, n, row_put_u64,
		  batch_add_stack(batcher_of(to), stacks[i], ids, part.minute));
	PUT_ARRAY(row, n, row_put_string, stacks[i]->owner.comm);
	PUT_ARRAY(row, n, row_put_u32, stacks[i]->count);
	PUT_ARRAY(row, n, row_put_u64, stacks[i]->weight);
	put_doubts(row, profile_row);
	to->samples += part.size;
}

static void add_rollup_piece(struct receiver *to, bool settled)
{
	struct batcher *batcher = batcher_of(to);
	const struct rollup_group *group;

	IDMAP_FOREACH(&batcher->block.sums.groups, group) {
		const struct rollup_function *function_sums = group->functions.items;
		struct row_part part = {
			.minute = batcher->block.minute,
			.id = STABLE_HASH_NUMBERS(batcher->block.id, batcher->block.piece,
						  group->id),
			.since = group->since,
			.until = group->until,
			.size = group->samples,
			.settled = settled,
		};
		if (!batch_part_is_new(batcher, &part))
			continue;

		struct buffer *row =
			batch_start_row(to, TABLE_ROLLUPS, part.minute, &batcher->block.recording);
		put_program(row, &group->owner);
		put_part(row, &part);
		row_put_u64(row, group->samples);
		row_put_u64(row, group->cpu);
		PUT_ARRAY(row, group->functions.n, row_put_u64, function_sums[i].id);
		PUT_ARRAY(row, group->functions.n, row_put_u32, function_sums[i].self);
		PUT_ARRAY(row, group->functions.n, row_put_u32, function_sums[i].total);
		PUT_ARRAY(row, group->functions.n, row_put_u64, function_sums[i].self_cpu);
		PUT_ARRAY(row, group->functions.n, row_put_u64, function_sums[i].total_cpu);
	}
	rollup_done(&batcher->block.sums);
	batcher->block.piece++;
}

static const struct event_position *held_since(const struct receiver *to)
{
	return batcher_of(to)->block.id ? &batcher_of(to)->block.start : NULL;
}

static void let_go(struct receiver *to)
{
	add_rollup_piece(to, false);
	batcher_of(to)->block.id = 0;
}

static void enter_block(struct receiver *to, const struct log_chunk *chunk, bool settled)
{
	struct batcher *batcher = batcher_of(to);
	uint64_t minute = chunk->minute / ROLLUP_SPAN * ROLLUP_SPAN;
	uint64_t id = STABLE_HASH_NUMBERS(stable_hash(chunk->recording.boot, BOOT_ID_SIZE, 0),
					  chunk->recording.id, chunk->start.epoch.segment,
					  chunk->start.epoch.offset, minute);

	if (id == batcher->block.id)
		return;
	add_rollup_piece(to, settled);
	batcher->block.id = id;
	batcher->block.minute = minute;
	batcher->block.piece = 0;
	batcher->block.start = chunk->start;
	batcher->block.recording = chunk->recording;
}

static int add_chunk(struct receiver *to, const struct log_chunk *chunk, struct profile *profile,
		     bool settled, struct mmapd_error *err)
{
	struct batcher *batcher = batcher_of(to);
	size_t n_functions = profile->functions.n;
	_cleanup_free_ uint64_t *ids = batch_add_functions(batcher, profile, chunk->minute);

	if (!ids || batch_add_history(to, chunk, settled) < 0)
		return error_no_memory(err);

	enter_block(to, chunk, settled);
	for (size_t first = 0, end; first < profile->stacks.n; first = end) {
		struct profile_stack **stacks = profile->stacks.items + first;

		end = same_tag_until(profile, first);
		add_profile_row(to, chunk, settled, stacks, end - first, ids);
		if (rollup_add(&batcher->block.sums,
			       chunk->profile_rows.items[stacks[0]->owner.tag], stacks, end - first,
			       ids, n_functions) < 0)
			return error_no_memory(err);
	}
	if (batcher->block.sums.n_functions >= ROLLUP_FUNCTIONS_MAX)
		add_rollup_piece(to, settled);
	return 0;
}

static void add_lifetime(struct receiver *to, const struct recording *recording,
			 const struct lifetime *lifetime, uint64_t seen_at)
{
	struct batcher *batcher = batcher_of(to);
	const struct file *file = lifetime->file;
	size_t start = batcher->rows[TABLE_OBJECTS].size;
	char hex[BUILD_ID_HEX_SIZE];

	struct buffer *row = batch_start_row(to, TABLE_OBJECTS, seen_at, recording);
	put_owner(row,
		  &(struct row_owner){ .process = lifetime->process,
				       .pid = lifetime->pid,
				       .inner_pid = lifetime->inner_pid,
				       .comm = lifetime->comm,
				       .cgroup = lifetime->cgroup,
				       .pod = lifetime->pod,
				       .workload = pod_workload(&lifetime->pod, lifetime->cgroup,
								recording->host) });
	row_put_u64(row, STABLE_HASH_NUMBERS(file->id.major, file->id.minor, file->id.inode,
					     file->id.version, lifetime->perms));
	row_put_slice(row, slice_of_text(file->path));
	row_put_string(row, object_build_id_hex(file->object, hex));
	row_put_string(row, perms_name(lifetime->perms));
	row_put_u64(row, lifetime->since);
	row_put_u64(row, lifetime->until);
	row_put_u64(row, file->object ? file->object->replaced_at : 0);
	buffer_put_byte(row, lifetime->certain);

	/* What still runs is confirmed every hour, and after a stretch that was not shipped. */
	uint64_t occasion = STABLE_HASH_NUMBERS(seen_at / HOUR, batcher->blind_until);
	if (row->failed || lifetime->until ||
	    batch_is_new(batcher, stable_hash(row->data + start, row->size - start, occasion)))
		row_put_u64(row, seen_at);
	else
		row->size = start;
}

static void add_usage(struct receiver *to, const struct model *model, const struct process *process,
		      uint64_t seen_at)
{
	const struct space *space = &process->memory->space;
	const struct event_usage *usage = &process->usage;
	struct row_owner owner = row_owner_of(model, process);

	if (space->n_lines == 0)
		return;

	struct buffer *row = batch_start_row(to, TABLE_USAGE, seen_at, &model->recording);
	put_owner(row, &owner);
	row_put_u32(row, seen_at / MINUTE * MINUTE / SECOND);
	row_put_u64(row, seen_at);
	row_put_u32(row, space->n_lines);
	row_put_u64(row, usage->resident_bytes);
	for (size_t i = 0; i < ARRAY_SIZE(usage_kinds); i++)
		row_put_u64(row, space->bytes[usage_kinds[i]]);
	row_put_u64(row, usage->peak_bytes ? usage_anonymous_bytes(usage) : 0);
	row_put_u64(row, usage->file_bytes);
	row_put_u64(row, usage->shared_bytes);
	row_put_u64(row, usage->swap_bytes);
	row_put_u64(row, usage->peak_bytes);
	row_put_u64(row, process->limits.cgroup_bytes);
}

static void add_gap(struct receiver *to, const struct recording *recording, const struct gap *gap,
		    uint64_t id)
{
	struct buffer *row = batch_start_row(to, TABLE_GAPS, gap->until, recording);

	row_put_u64(row, id);
	row_put_u64(row, gap->since);
	row_put_u64(row, gap->until);
	row_put_string(row, gap_cause_name(gap->cause));
	row_put_u64(row, gap->lost);
	row_put_u32(row, gap->pid);
	buffer_put_byte(row, gap->samples_only);

	if (gap->cause == GAP_VACUUMED || gap->cause == GAP_DAMAGE)
		batcher_of(to)->blind_until = gap->until;
}

static void add_report(struct receiver *to, const struct recording *recording, uint64_t until)
{
	struct buffer *row = batch_start_row(to, TABLE_HOSTS, until, recording);

	row_put_u64(row, recording->id);
	row_put_u64(row, until);
	row_put_u64(row, clock_read(CLOCK_REALTIME));
	buffer_put_varint(row, (size_t)2 * BOOT_ID_SIZE);
	buffer_put_hex_bytes(row, recording->boot, BOOT_ID_SIZE);
	row_put_string(row, recording->version);
	row_put_string(row, recording->kernel);
	row_put_string(row, recording->machine);
	row_put_u32(row, recording->cpus);
	row_put_u32(row, recording->frequency);
	row_put_u32(row, recording->is_format_1 ? 0 : SCHEMA_REVISION);
	buffer_put_byte(row, !recording->no_data);
}

static int last_heard(struct receiver *to, const struct recording *recording, uint64_t *ret,
		      struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer host = { 0 };
	struct clickhouse *db = &batcher_of(to)->db;
	struct cursor rows;

	sql_put_string(&host, slice_of(sender_host(to->sender, recording)));
	if (!buffer_string(&host))
		return error_no_memory(err);
	int r = clickhouse_select(db, &rows, err, "SELECT max(until) FROM hosts WHERE host = %s",
				  buffer_string(&host));
	if (r < 0)
		return r;
	*ret = cursor_u64(&rows);
	return clickhouse_check_rows(db, &rows, err);
}

static int begin(struct receiver *to, struct ship_position *position, struct mmapd_error *err)
{
	struct batcher *batcher = batcher_of(to);
	struct schema schema;
	uint64_t retries = 0;
	int r;

	if (batcher->checked_at && clock_now() - batcher->checked_at < SCHEMA_CHECK_PERIOD)
		return 0;
	/* A host may be upgraded before the database is. */
	do
		r = schema_require(&batcher->db, &schema, err);
	while (r == -ESTALE && !to->sender->once &&
	       http_retry(&batcher->db.http, -EAGAIN, &retries, batcher->db.retries, err));
	if (r < 0)
		return r;

	if (schema.created_at > position->schema_created) {
		if (position->schema_created)
			say("database %s has been made anew; shipping the whole log again",
			    batcher->db.database);
		if (batcher->checked_at)
			memset(batcher->sent, 0, SENT_SETS * sizeof(*batcher->sent));
		*position = (struct ship_position){ .schema_created = schema.created_at };
	}
	batcher->checked_at = clock_now();
	return 0;
}

static bool is_full(const struct receiver *to)
{
	const struct batcher *batcher = batcher_of(to);
	size_t size = 0;

	for (size_t table = 0; table < TABLE_COUNT; table++)
		size += batcher->rows[table].size;
	return size >= BATCH_SIZE || batcher->n_days == BATCH_DAYS;
}

static int flush(struct receiver *to, struct mmapd_error *err)
{
	struct batcher *batcher = batcher_of(to);

	for (size_t table = 0; table < TABLE_COUNT; table++) {
		_cleanup_(buffer_done) struct buffer target = { 0 };
		struct buffer *rows = &batcher->rows[table];

		if (rows->size == 0 && !rows->failed)
			continue;
		buffer_printf(&target, "%s ", tables[table].name);
		table_put_columns(&target, &tables[table], false);
		if (!buffer_string(&target))
			return error_no_memory(err);

		int r = clickhouse_insert(&batcher->db, buffer_string(&target), rows, err);
		if (r < 0)
			return r;
		buffer_done(rows);
		*rows = (struct buffer){ 0 };
	}
	batcher->n_days = 0;
	return 0;
}

static bool end(struct receiver *to _unused_)
{
	return true;
}

static void batcher_free(struct receiver *to)
{
	struct batcher *batcher = batcher_of(to);

	for (size_t table = 0; table < TABLE_COUNT; table++)
		buffer_done(&batcher->rows[table]);
	rollup_done(&batcher->block.sums);
	clickhouse_done(&batcher->db);
	free(batcher->sent);
	free(batcher);
}

static const struct receiver_ops ops = {
	.begin = begin,
	.add_chunk = add_chunk,
	.is_full = is_full,
	.flush = flush,
	.end = end,
	.free = batcher_free,
	.inventory = &(const struct inventory_ops){ .last_heard = last_heard,
						    .add_lifetime = add_lifetime,
						    .add_usage = add_usage,
						    .add_gap = add_gap,
						    .add_report = add_report },
	.held_since = held_since,
	.let_go = let_go,
};

int receiver_clickhouse(const struct invocation *invocation, const struct sender *sender,
			struct receiver **ret)
{
	struct batcher *batcher = calloc(1, sizeof(*batcher));
	if (!batcher)
		return fail_no_memory();

	struct clickhouse *db = &batcher->db;
	batcher->receiver = (struct receiver){ .ops = &ops, .sender = sender };
	batcher->sent = calloc(SENT_SETS, sizeof(*batcher->sent));
	*ret = &batcher->receiver;
	if (!batcher->sent)
		return fail_no_memory();

	int status = clickhouse_open(db, invocation, NULL);
	if (status)
		return status;
	db->retries = sender->retries;
	batcher->receiver.key = stable_hash(db->http.url, strlen(db->http.url),
					    stable_hash(db->database, strlen(db->database), 0));
	return 0;
}
