#include "fleet/batch.h"

/* Remembers @digest. Each set is in the order of use, and forgets the least recent. */
bool batch_is_new(struct batcher *batcher, uint64_t digest)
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

struct buffer *batch_start_row(struct receiver *to, enum table_id table, uint64_t time,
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

void put_program(struct buffer *row, const struct row_owner *owner)
{
	row_put_slice(row, slice_of_text(owner->comm));
	row_put_slice(row, slice_of_text(owner->cgroup));
	row_put_slice(row, cgroup_unit(owner->cgroup));
	row_put_slice(row, cgroup_container(owner->cgroup));
	row_put_slice(row, slice_of_text(owner->pod.namespace_name));
	row_put_slice(row, slice_of_text(owner->pod.name));
	row_put_slice(row, slice_of_text(owner->pod.container));
	row_put_slice(row, owner->workload);
}

void put_owner(struct buffer *row, const struct row_owner *owner)
{
	put_program(row, owner);
	row_put_string(row, owner->process.text);
	row_put_u32(row, owner->pid);
	row_put_u32(row, owner->inner_pid ?: owner->pid);
}

bool batch_part_is_new(struct batcher *batcher, const struct row_part *part)
{
	return !part->settled || batch_is_new(batcher, STABLE_HASH_NUMBERS(part->id, part->size));
}

/*
 * Of two rows with one key, the larger one counts, and then the one that had settled. Of
 * two that had, the first: a repeat may have other labels, or lack symbols by now.
 */
void put_part(struct buffer *row, const struct row_part *part)
{
	uint32_t now = (uint32_t)(clock_read(CLOCK_REALTIME) / SECOND);
	uint64_t fullness =
		part->size << 33 | (uint64_t)part->settled << 32 | (part->settled ? ~now : now);

	row_put_u32(row, part->minute / SECOND);
	row_put_u64(row, part->id);
	row_put_u64(row, fullness);
	row_put_u64(row, part->since);
	row_put_u64(row, part->until);
}

/* Names are sent anew each day, so that they expire along with what refers to them. */
static uint64_t add_function(struct batcher *batcher, const struct profile_function *function,
			     uint64_t time)
{
	_cleanup_(buffer_done) struct buffer module = { 0 };

	/* The table has no column for the file, and many files have a <module> or a main. */
	profile_put_module(function, &module);

	const char *object = buffer_string(&module) ?: function->object;
	batcher->rows[TABLE_FUNCTIONS].failed |= module.failed;

	uint64_t id = function_id(&(struct profile_function){ function->name, object });

	if (batch_is_new(batcher, STABLE_HASH_NUMBERS(TABLE_FUNCTIONS, id, time / DAY))) {
		struct buffer *row = start_row(batcher, TABLE_FUNCTIONS, time);

		row_put_u64(row, id);
		row_put_string(row, function->name);
		row_put_string(row, object);
	}
	return id;
}

uint64_t *batch_add_functions(struct batcher *batcher, const struct profile *profile, uint64_t time)
{
	uint64_t *ids = calloc(profile->functions.n + 1, sizeof(*ids));

	for (size_t i = 0; ids && i < profile->functions.n; i++)
		ids[i] = add_function(batcher, profile->functions.items[i], time);
	return ids;
}

uint64_t batch_add_stack(struct batcher *batcher, const struct profile_stack *stack,
			 const uint64_t *ids, uint64_t time)
{
	uint64_t id = 0;

	for (size_t i = 0; i < stack->depth; i++)
		id = STABLE_HASH_NUMBERS(id, ids[stack->functions[i]]);

	if (batch_is_new(batcher, STABLE_HASH_NUMBERS(TABLE_STACKS, id, time / DAY))) {
		struct buffer *row = start_row(batcher, TABLE_STACKS, time);

		row_put_u64(row, id);
		PUT_ARRAY(row, stack->depth, row_put_u64, ids[stack->functions[i]]);
	}
	return id;
}
