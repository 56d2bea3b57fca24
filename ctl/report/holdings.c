#include "report/holdings.h"

/* Slices are merged rather than that more mappings than this be counted, which takes a second. */
#define WORK_MAX 12000000

/* One count of one process. */
struct tally {
	struct holdings *holdings;
	const struct holder *holder;
	const struct process *process;
	const struct baseline *baseline;
	struct report_holding like;
	bool wants_older;
};

void holder_done(struct holder *holder)
{
	free(holder->lasting.items);
	reservations_done(&holder->reservations);
}

void holdings_done(struct holdings *holdings)
{
	holding_sums_done(&holdings->sums);
	baselines_done(&holdings->baselines);
	free(holdings->fresh.items);
}

/* The first slice that starts after @monotonic. */
static uint16_t slice_after(const struct holdings *holdings, uint64_t monotonic)
{
	uint64_t wall = replay_wall_time(holdings->replay, monotonic);

	return (uint16_t)(report_slice(holdings->report, wall) + 1);
}

int holdings_take(struct holdings *holdings, struct holder *holder, const struct process *process,
		  const struct event *event)
{
	holder->has_changed = holder->has_grown = true;
	if (event->type == EVENT_MOVE)
		return space_carry_notes(&holder->reservations.pages, &process->memory->space,
					 &event->move);
	if (event->type != EVENT_MAP || event->map.call != CALL_MPROTECT)
		return 0;
	return reservations_take(&holder->reservations, &process->memory->space, event,
				 slice_after(holdings, event->time));
}

static int compare_holdings(const void *first, const void *second)
{
	const struct report_holding *a = first, *b = second;
	uint64_t x = (uint64_t)a->site << 32 | (uint32_t)a->young_until << 16 | a->young_from;
	uint64_t y = (uint64_t)b->site << 32 | (uint32_t)b->young_until << 16 | b->young_from;

	return COMPARE(x, y) ?: COMPARE(a->entity, b->entity) ?: COMPARE(a->flags, b->flags);
}

/* Sums it with the one before, if that is alike. There must be room. */
static void append_holding(struct holdings *holdings, const struct report_holding *holding)
{
	struct report_holding *end = holdings->fresh.items + holdings->fresh.n;

	if (holdings->fresh.n > 0 && compare_holdings(end - 1, holding) == 0) {
		end[-1].count += holding->count;
		end[-1].bytes += holding->bytes;
	} else {
		holdings->fresh.items[holdings->fresh.n++] = *holding;
	}
}

static int add_part(const struct tally *tally, const struct site_key *site,
		    struct report_holding *holding)
{
	struct holdings *holdings = tally->holdings;

	if (map_sites_find(holdings->sites, tally->process, site, &holding->site) < 0 ||
	    array_reserve(&holdings->fresh, holdings->fresh.n + 1) < 0)
		return -ENOMEM;
	append_holding(holdings, holding);
	return 0;
}

static int add_mapping(const struct tally *tally, const struct mapping *mapping,
		       const struct mapping *made, const struct mapping *opening,
		       struct report_holding holding)
{
	struct site_key site = {
		.stack = made->stack,
		.file = mapping->file,
		.size = mapping->end - mapping->start,
		.shape = mapping_shape(tally->process->memory, mapping, opening),
		.is_reserved = mapping_is_reserved(mapping),
	};

	site.is_missed = site.shape != SHAPE_OTHER && !site.is_reserved &&
			 baseline_missed(tally->baseline, opening ?: mapping);
	holding.count = 1;
	holding.bytes = site.size;
	return add_part(tally, &site, &holding);
}

static int count_mapping(const struct tally *tally, const struct mapping *mapping)
{
	const struct mapping *opening = baseline_last_opening(tally->baseline, mapping);
	const struct reservations *reservations = &tally->holder->reservations;
	struct report_holding holding = tally->like;
	const struct mapping *made = mapping;
	int r = 0;

	if (mapping->born > tally->baseline->newest) {
		holding.young_until = slice_after(tally->holdings, mapping->born);
		made = baseline_maker(tally->baseline, mapping, opening);
	}
	if (holding.young_until || tally->wants_older)
		r = add_mapping(tally, mapping, made, opening, holding);
	if (!opening)
		return r;

	/* In a range that starts after it was mapped and while it was reserved, it is new too. */
	uint16_t mapped = holding.young_until;
	holding.flags |= HOLDING_OPENED;
	for (const struct reservation *each = reservation_last(reservations, mapping->start);
	     r == 0 && each && each->end > mapped; each = reservation_before(reservations, each)) {
		holding.young_from = MAX(each->first, mapped);
		holding.young_until = each->end;
		r = add_mapping(tally, mapping, opening, opening, holding);
	}
	return r;
}

static int count_block(const struct tally *tally, const struct mapping *block)
{
	struct report_holding holding = tally->like;
	const struct site_key site = { block->stack, .size = block_weight(block),
				       .is_block = true };

	if (block->born > tally->baseline->since)
		holding.young_until = slice_after(tally->holdings, block->born);
	holding.flags |= HOLDING_BLOCKS;
	holding.bytes = block_weight(block);
	holding.count = holding.bytes / (block->end - block->start);
	return holding.bytes ? add_part(tally, &site, &holding) : 0;
}

/* Fills the holdings' @fresh. */
static int count_process(struct tally tally)
{
	struct holdings *holdings = tally.holdings;
	int r = 0;

	holdings->fresh.n = 0;
	tally.baseline =
		tally.process ? idmap_get(&holdings->baselines.by_pid, tally.process->pid) : NULL;
	if (!tally.baseline)
		return 0;

	const struct memory *memory = tally.process->memory;
	SPACE_FOREACH(&memory->space, mapping)
		r = r ?: count_mapping(&tally, mapping);
	SPACE_FOREACH(&memory->blocks, block)
		r = r ?: count_block(&tally, block);
	return r;
}

static void sum_fresh(struct holdings *holdings)
{
	size_t n = holdings->fresh.n;

	array_sort(&holdings->fresh, compare_holdings);
	holdings->fresh.n = 0;
	for (size_t i = 0; i < n; i++)
		append_holding(holdings, &holdings->fresh.items[i]);
}

int holdings_count(struct holdings *holdings, struct holder *holder, uint32_t entity,
		   const struct process *process, uint32_t slice)
{
	const struct report_holding like = { .entity = (uint16_t)entity, .from = (uint16_t)slice };

	if (count_process((struct tally){ holdings, holder, process, NULL, like, true }) < 0)
		return -ENOMEM;
	if (process)
		holdings->work +=
			process->memory->space.n_mappings + process->memory->blocks.n_mappings;
	sum_fresh(holdings);

	struct report_holding *fresh = holdings->fresh.items;
	for (size_t i = 0, j = 0, n = holdings->fresh.n; i < holder->lasting.n; i++) {
		struct report_holding old = holder->lasting.items[i];

		while (j < n && compare_holdings(&fresh[j], &old) < 0)
			j++;
		old.until = (uint16_t)slice;
		if (j < n && compare_holdings(&fresh[j], &old) == 0 &&
		    fresh[j].count == old.count && fresh[j].bytes == old.bytes)
			fresh[j].from = old.from;
		else if (holding_sums_add(&holdings->sums, old) < 0)
			return -ENOMEM;
	}

	if (array_reserve(&holder->lasting, holdings->fresh.n) < 0)
		return -ENOMEM;
	for (holder->lasting.n = 0; holder->lasting.n < holdings->fresh.n; holder->lasting.n++)
		holder->lasting.items[holder->lasting.n] = fresh[holder->lasting.n];
	holder->has_changed = false;
	return 0;
}

int holdings_count_final(struct holdings *holdings, const struct holder *holder, uint32_t entity,
			 const struct process *process, uint32_t slice, bool is_single)
{
	const struct report_holding like = { .entity = (uint16_t)entity,
					     .flags = HOLDING_FINAL,
					     .from = (uint16_t)slice,
					     .until = (uint16_t)holdings->report->n_slices };

	if (!is_single && !holder->has_grown)
		return 0;

	int r = count_process((struct tally){ holdings, holder, process, NULL, like, is_single });
	for (size_t i = 0; r == 0 && i < holdings->fresh.n; i++)
		r = holding_sums_add(&holdings->sums, holdings->fresh.items[i]);
	return r;
}

bool holdings_are_due(struct holdings *holdings, uint32_t slice, uint32_t next)
{
	struct holding_sums *sums = &holdings->sums;

	holdings->total_work += holdings->work;
	if (holdings->total_work > WORK_MAX / 4 &&
	    holdings->work * (sums->n_slices >> sums->shift) > WORK_MAX)
		holding_sums_ask_for_longer_runs(sums);
	holdings->work = 0;
	return next == sums->n_slices || slice >> sums->shift != next >> sums->shift;
}
