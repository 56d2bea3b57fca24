#include "fleet/history-rows.h"

#include <inttypes.h>
#include <stdio.h>

#include "fleet/batch.h"
#include "fleet/signature.h"
#include "fleet/tags.h"
#include "output/ending-account.h"
#include "output/stacks.h"

/* Puts first those of @stacks that changed in size, and returns how many they are. */
static size_t keep_changed(struct profile_stack **stacks, size_t n)
{
	size_t kept = 0;

	for (size_t i = 0; i < n; i++) {
		struct profile_stack *stack = stacks[i];

		if (stack->weight == 0)
			continue;
		stacks[i] = stacks[kept];
		stacks[kept++] = stack;
	}
	return kept;
}

/* Even an empty row is sent: it replaces any that was sent before the chunk was over. */
static void add_growth_row(struct receiver *to, const struct log_chunk *chunk, bool settled,
			   const struct growth_owner *grown, struct profile_stack *const *stacks,
			   size_t n, const uint64_t *ids)
{
	const struct growth *levels = &chunk->history->net.levels;
	const char *process = grown->owner.process.text;
	const struct row_part part = {
		.minute = chunk->minute,
		.id = stable_hash(process, strlen(process), chunk->id),
		.since = grown->changes.since,
		.until = grown->changes.until,
		.size = MIN(grown->changes.n, INT32_MAX),
		.settled = settled,
	};

	if (!batch_part_is_new(batcher_of(to), &part))
		return;

	struct buffer *row = batch_start_row(to, TABLE_GROWTH, part.minute, &chunk->recording);
	put_owner(row, &grown->owner);
	put_part(row, &part);
	buffer_put_byte(row, grown->is_heap_stopped);
	row_put_u64(row, levels->n_left_out ? levels->threshold : 0);
	buffer_put_byte(row, chunk->history->was_polled);
	PUT_ARRAY(row, n, row_put_u64,
		  batch_add_stack(batcher_of(to), stacks[i], ids, part.minute));
	PUT_ARRAY(row, n, row_put_string, growth_kind_name(stacks[i]->owner.tid));
	PUT_ARRAY(row, n, row_put_string, stacks[i]->owner.comm);
	PUT_ARRAY(row, n, row_put_u64, stacks[i]->count);
	PUT_ARRAY(row, n, row_put_u64, stacks[i]->weight);
}

static int add_growth(struct receiver *to, const struct log_chunk *chunk, bool settled)
{
	const struct chunk_history *history = chunk->history;
	const struct profile *growth = &history->growth;
	_cleanup_free_ uint64_t *ids = batch_add_functions(batcher_of(to), growth, chunk->minute);

	if (!ids)
		return -ENOMEM;
	for (size_t first = 0, end; first < growth->stacks.n; first = end) {
		struct profile_stack **stacks = growth->stacks.items + first;
		const struct growth_owner *grown = &history->grown.items[stacks[0]->owner.tag];

		end = same_tag_until(growth, first);
		add_growth_row(to, chunk, settled, grown, stacks, keep_changed(stacks, end - first),
			       ids);
	}
	return 0;
}

/* The signal's details count most, then an exit by a signal, then any end, and then names. */
static uint64_t fullness_of(const struct ending *ending, const struct profile *names)
{
	uint64_t known = ending->program && ending->program->object;

	for (size_t i = 0; ending->stack && i < ending->stack->depth; i++) {
		const struct profile_function *function =
			names->functions.items[ending->stack->functions[i]];

		known += !strstr(function->name, "+0x") + (function->line != 0);
	}
	return (uint64_t)(ending->signal.number != 0) << 34 |
	       (uint64_t)(fatal_signal_of(&ending->exit) != 0) << 33 |
	       (uint64_t)(ending->cause != CAUSE_ALIVE) << 32 | known;
}

static void put_signal(struct buffer *row, const struct ending *ending)
{
	const struct event_signal *signal = &ending->signal;
	unsigned fatal = fatal_signal_of(&ending->exit);
	char address[24] = "";

	if (signal->has_address)
		snprintf(address, sizeof(address), "0x%" PRIx64, signal->address);
	row_put_string(row, fatal ? signal_name(fatal).text : NULL);
	row_put_string(row, signal->number ? signal_reason_name(signal->reason) : NULL);
	row_put_string(row, signal->fault_number ? signal_name(signal->fault_number).text : NULL);
	row_put_string(row, address);
	row_put_u32(row, signal->sender_pid);
	row_put_slice(row, slice_of_text(signal->sender_comm));
}

static void put_stack(struct buffer *row, const struct profile *names,
		      const struct profile_stack *stack)
{
	_cleanup_(buffer_done) struct buffer lines = { 0 };
	const char *functions[STACK_DEPTH_MAX + 1];
	size_t depth = profile_stack_names(names, stack, functions);

	PUT_ARRAY(row, depth, row_put_string, functions[i]);
	add_stack_lines(names, stack, depth, NULL, &lines, functions);
	row->failed |= lines.failed;
	PUT_ARRAY(row, depth, row_put_string, functions[i]);
	row_put_u32(row, stack ? stack_first_shown(names, stack) : 0);
}

static void add_ending(struct receiver *to, const struct log_chunk *chunk, struct ending ending)
{
	const struct profile *names = &chunk->history->endings.names;
	const struct event_refusal *refusal = &ending.refusals[0].refusal;
	const struct row_owner owner = { ending.id,
					 ending.pid,
					 ending.inner_pid,
					 ending.comm,
					 ending.cgroup,
					 ending.pod,
					 pod_workload(&ending.pod, ending.cgroup,
						      chunk->recording.host) };
	uint64_t fullness = fullness_of(&ending, names);
	char hex[BUILD_ID_HEX_SIZE];

	if (ending.signal.number && !ending.exit.has_status)
		ending_assume_death(&ending);
	else if (ending.cause == CAUSE_ALIVE)
		ending.time.wall = ending.refusals[0].wall;
	if (!batch_is_new(batcher_of(to),
			  stable_hash(ending.id.text, strlen(ending.id.text),
				      STABLE_HASH_NUMBERS(ending.time.wall, fullness))))
		return;

	struct buffer *row =
		batch_start_row(to, TABLE_ENDINGS, ending.time.wall, &chunk->recording);
	put_owner(row, &owner);
	row_put_u64(row, ending.time.wall);
	row_put_u64(row, fullness);
	row_put_u64(row, ~clock_read(CLOCK_REALTIME));
	row_put_u64(row,
		    fatal_signal_of(&ending.exit) ? crash_signature(&ending, names, &owner) : 0);
	buffer_put_byte(row, ending.certain);
	row_put_string(row,
		       object_build_id_hex(ending.program ? ending.program->object : NULL, hex));
	row_put_string(row, ending_cause_name(ending.cause));
	put_signal(row, &ending);
	row_put_u64(row, ending.cause == CAUSE_ALIVE ? 0 : ending_peak(&ending));
	row_put_u64(row, ending_memory_limit(&ending));
	row_put_u64(row, refusal->bytes);
	row_put_string(row, refusal->limit ? limit_name(refusal->limit) : NULL);
	put_stack(row, names, ending.stack);
}

int batch_add_history(struct receiver *to, const struct log_chunk *chunk, bool settled)
{
	const struct endings *endings = &chunk->history->endings;

	for (size_t i = 0; i < endings->rows.n; i++)
		add_ending(to, chunk, *endings->rows.items[i]);
	return add_growth(to, chunk, settled);
}
