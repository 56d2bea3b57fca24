/*
 * The receiver for ClickHouse. It batches RowBinary for each table of schema.c; each function here
 * puts its table's columns in their order there.
 *
 * A row's key follows from the log alone, so a repeat counts once. Stacks and functions that were
 * sent lately are left out, which only saves traffic.
 */
#include "base/clock.h"
#include "base/escape.h"
#include "cli/message.h"
#include "fleet/receiver.h"
#include "fleet/rollup.h"
#include "fleet/schema.h"
#include "fleet/tags.h"
#include "symbols/symbolizer.h"

#define BATCH_SIZE MIB
/* A server takes at most 100 partitions in one insert. */
#define BATCH_DAYS 32
#define SCHEMA_CHECK_PERIOD (10 * MINUTE)
#define ROLLUP_FUNCTIONS_MAX 50000
#define SENT_SETS 65536
#define SENT_WAYS 4

struct batcher {
	struct receiver receiver;
	struct clickhouse db;
	uint64_t checked_at;

	struct buffer rows[TABLE_COUNT];
	size_t n_days;
	uint64_t days[BATCH_DAYS];

	/* The chunks of one recording, epoch and ROLLUP_SPAN. A large one is sent in pieces. */
	struct {
		uint64_t id, minute, piece;
		struct event_position start;
		struct recording recording;
		struct rollup sums;
	} block;

	/* The rows that were sent lately. To forget one only costs sending it again. */
	uint64_t (*sent)[SENT_WAYS];
	uint64_t blind_until; /* The end of the last stretch that could not be shipped. */
};

static struct batcher *batcher_of(const struct receiver *to)
{
	return (struct batcher *)to;
}

/* Remembers @digest. Each set is in the order of use, and forgets the least recent. */
static bool is_new(struct batcher *batcher, uint64_t digest)
{
	uint64_t *set = batcher->sent[digest % SENT_SETS];
	size_t way = 0;

	while (way < SENT_WAYS - 1 && set[way] != digest)
		way++;
	bool found = set[way] == digest;
	memmove(set + 1, set, way * sizeof(*set));
	set[0] = digest;
	return !found;
}

static struct buffer *start_row(struct batcher *batcher, enum table_id table, uint64_t time)
{
	size_t known = 0;

	while (known < batcher->n_days && batcher->days[known] != time / DAY)
		known++;
	if (known == batcher->n_days && known < BATCH_DAYS)
		batcher->days[batcher->n_days++] = time / DAY;

	buffer_put_le(&batcher->rows[table], time / DAY, 2);
	return &batcher->rows[table];
}

static struct buffer *start_host_row(struct receiver *to, enum table_id table, uint64_t time,
				     const struct recording *recording)
{
	struct buffer *row = start_row(batcher_of(to), table, time);
	const struct labels *labels = &to->sender->labels;

	row_put_string(row, sender_host(to->sender, recording));
	buffer_put_varint(row, labels->n);
	for (size_t i = 0; i < labels->n; i++)
		row_put_string(row, labels->items[i]);
	return row;
}

static void put_group(struct buffer *row, const struct text *comm, const struct text *cgroup)
{
	row_put_slice(row, slice_of_text(comm));
	row_put_slice(row, slice_of_text(cgroup));
	row_put_slice(row, cgroup_unit(cgroup));
	row_put_slice(row, cgroup_container(cgroup));
}

static void put_owner(struct buffer *row, const struct row_owner *owner)
{
	put_group(row, owner->comm, owner->cgroup);
	row_put_string(row, owner->process.text);
	row_put_u32(row, owner->pid);
	row_put_u32(row, owner->inner_pid ?: owner->pid);
}

struct sum {
	uint64_t minute, part, since, until, samples, cpu;
	bool settled; /* No sample or name is yet to come. */
};

static bool sum_is_new(struct batcher *batcher, const struct sum *sum)
{
	return !sum->settled || is_new(batcher, STABLE_HASH_NUMBERS(sum->part, sum->samples));
}

/*
 * Of two rows with one key, the one with more samples counts, and then the one that had settled. Of
 * two that had, the first: a repeat may have other labels, or lack symbols by now.
 */
static void put_sum(struct buffer *row, const struct sum *sum)
{
	uint32_t now = (uint32_t)(clock_read(CLOCK_REALTIME) / SECOND);
	uint64_t fullness =
		sum->samples << 33 | (uint64_t)sum->settled << 32 | (sum->settled ? ~now : now);

	row_put_u32(row, sum->minute / SECOND);
	row_put_u64(row, sum->part);
	row_put_u64(row, fullness);
	row_put_u64(row, sum->since);
	row_put_u64(row, sum->until);
	row_put_u64(row, sum->samples);
	row_put_u64(row, sum->cpu);
}

/* Names are sent anew each day, so that they expire along with what refers to them. */
static uint64_t add_function(struct batcher *batcher, const struct profile_function *function,
			     uint64_t time)
{
	_cleanup_(buffer_done) struct buffer module = { 0 };

	/* The table has no column for the file, and many files have a <module> or a main. */
	profile_put_module(function, &module);

	const char *object = buffer_string(&module) ?: function->object;
	uint64_t id = function_id(&(struct profile_function){ function->name, object });

	if (is_new(batcher, STABLE_HASH_NUMBERS(TABLE_FUNCTIONS, id, time / DAY))) {
		struct buffer *row = start_row(batcher, TABLE_FUNCTIONS, time);

		row_put_u64(row, id);
		row_put_string(row, function->name);
		row_put_string(row, object);
	}
	return id;
}

#define PUT_ARRAY(row, n, put, item)             \
	do {                                     \
		buffer_put_varint(row, n);       \
		for (size_t i = 0; i < (n); i++) \
			put(row, item);          \
	} while (0)

static uint64_t add_stack(struct batcher *batcher, const struct profile_stack *stack,
			  const uint64_t *ids, uint64_t time)
{
	uint64_t id = 0;

	for (size_t i = 0; i < stack->depth; i++)
		id = STABLE_HASH_NUMBERS(id, ids[stack->functions[i]]);

	if (is_new(batcher, STABLE_HASH_NUMBERS(TABLE_STACKS, id, time / DAY))) {
		struct buffer *row = start_row(batcher, TABLE_STACKS, time);

		row_put_u64(row, id);
		PUT_ARRAY(row, stack->depth, row_put_u64, ids[stack->functions[i]]);
	}
	return id;
}

static void add_profile_row(struct receiver *to, const struct log_chunk *chunk, bool settled,
			    struct profile_stack *const *stacks, size_t n, const uint64_t *ids)
{
	const struct profile_row *profile_row = chunk->profile_rows.items[stacks[0]->owner.tag];
	struct sum sum = { chunk->minute, profile_row->id, profile_row->since, profile_row->until,
			   .settled = settled };

	for (size_t i = 0; i < n; i++) {
		sum.samples += stacks[i]->count;
		sum.cpu += stacks[i]->weight;
	}
	if (!sum_is_new(batcher_of(to), &sum))
		return;

	struct buffer *row = start_host_row(to, TABLE_PROFILES, sum.minute, &chunk->recording);
	put_owner(row, &profile_row->owner);
	put_sum(row, &sum);
	PUT_ARRAY(row, n, row_put_u64, add_stack(batcher_of(to), stacks[i], ids, sum.minute));
	PUT_ARRAY(row, n, row_put_string, stacks[i]->owner.comm);
	PUT_ARRAY(row, n, row_put_u32, stacks[i]->count);
	PUT_ARRAY(row, n, row_put_u64, stacks[i]->weight);
	to->samples += sum.samples;
}

static void add_rollup_piece(struct receiver *to, bool settled)
{
	struct batcher *batcher = batcher_of(to);
	const struct rollup_group *group;

	IDMAP_FOREACH(&batcher->block.sums.groups, group) {
		const struct rollup_function *function_sums = group->functions.items;
		struct sum sum = {
			.minute = batcher->block.minute,
			.part = STABLE_HASH_NUMBERS(batcher->block.id, batcher->block.piece,
						    group->id),
			.since = group->since,
			.until = group->until,
			.samples = group->samples,
			.cpu = group->cpu,
			.settled = settled,
		};
		if (!sum_is_new(batcher, &sum))
			continue;

		struct buffer *row =
			start_host_row(to, TABLE_ROLLUPS, sum.minute, &batcher->block.recording);
		put_group(row, group->comm, group->cgroup);
		put_sum(row, &sum);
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

static void add_gap_row(struct receiver *to, const struct recording *recording,
			const struct gap *gap, const char *cause, uint64_t id)
{
	struct buffer *row = start_host_row(to, TABLE_GAPS, gap->until, recording);

	row_put_u64(row, id);
	row_put_u64(row, gap->since);
	row_put_u64(row, gap->until);
	row_put_string(row, cause);
	row_put_u64(row, gap->lost);
	row_put_u32(row, gap->pid);
	buffer_put_byte(row, gap->samples_only);
}

static int add_chunk(struct receiver *to, const struct log_chunk *chunk, struct profile *profile,
		     bool settled, struct mmapd_error *err)
{
	struct batcher *batcher = batcher_of(to);
	size_t n_functions = profile->functions.n;
	_cleanup_free_ uint64_t *ids = calloc(n_functions + 1, sizeof(*ids));

	if (!ids)
		return error_no_memory(err);
	for (size_t i = 0; i < n_functions; i++)
		ids[i] = add_function(batcher, profile->functions.items[i], chunk->minute);

	if (profile->doubts & DOUBT_DUMPED_NAMES)
		add_gap_row(to, &chunk->recording,
			    &(struct gap){ chunk->since, chunk->until, .samples_only = true },
			    CAUSE_DUMPED_NAMES, chunk->id);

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

	struct buffer *row = start_host_row(to, TABLE_OBJECTS, seen_at, recording);
	put_owner(row, &(struct row_owner){ .process = lifetime->process,
					    .pid = lifetime->pid,
					    .inner_pid = lifetime->inner_pid,
					    .comm = lifetime->comm,
					    .cgroup = lifetime->cgroup,
					    .pod = lifetime->pod });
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
	    is_new(batcher, stable_hash(row->data + start, row->size - start, occasion)))
		row_put_u64(row, seen_at);
	else
		row->size = start;
}

static void add_usage(struct receiver *to, const struct model *model, const struct process *process,
		      uint64_t seen_at)
{
	const struct space *space = &process->memory->space;
	struct row_owner owner = row_owner_of(model, process);

	if (space->n_lines == 0)
		return;

	struct buffer *row = start_host_row(to, TABLE_USAGE, seen_at, &model->recording);
	put_owner(row, &owner);
	row_put_u32(row, seen_at / MINUTE * MINUTE / SECOND);
	row_put_u64(row, seen_at);
	row_put_u32(row, space->n_lines);
	row_put_u64(row, process->usage.resident_bytes);
	for (size_t i = 0; i < ARRAY_SIZE(usage_kinds); i++)
		row_put_u64(row, space->bytes[usage_kinds[i]]);
}

static void add_gap(struct receiver *to, const struct recording *recording, const struct gap *gap,
		    uint64_t id)
{
	add_gap_row(to, recording, gap, gap_cause_name(gap->cause), id);
	if (gap->cause == GAP_VACUUMED || gap->cause == GAP_DAMAGE)
		batcher_of(to)->blind_until = gap->until;
}

static void add_report(struct receiver *to, const struct recording *recording, uint64_t until)
{
	struct buffer *row = start_host_row(to, TABLE_HOSTS, until, recording);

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

	if (batcher->checked_at && clock_now() - batcher->checked_at < SCHEMA_CHECK_PERIOD)
		return 0;
	int r = schema_require(&batcher->db, &schema, err);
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
