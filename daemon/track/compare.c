/* Fills the ranges that are in doubt from a reading of /proc/PID/maps, as differences from the
 * model. */
#include "track/state.h"

struct comparison {
	struct tracker *tracker;
	struct watch *watch;
	const struct look *look;
	bool only_count;
	int differences;
	bool is_64_bit;
};

/* Each mapping on its own, since each was last seen at another time. */
static int remove_range(struct comparison *comparison, uint64_t start, uint64_t end)
{
	const struct mapping *mapping;

	while (start < end && (mapping = space_next(watch_space(comparison->watch), start)) &&
	       mapping->start < end) {
		uint64_t from = MAX(start, mapping->start);

		start = MIN(end, mapping->end);
		comparison->differences++;
		int r = comparison->only_count ? 0
					       : maps_remove(comparison->tracker, comparison->watch,
							     from, start, (struct cause){ 0 });
		if (r < 0)
			return r;
	}
	return 0;
}

/* The reading shows @line in this range, or nothing if that is NULL. */
static int compare_range(struct comparison *comparison, const struct mapping *line, uint64_t start,
			 uint64_t end)
{
	SPACE_FOREACH_IN(&comparison->watch->ledger->doubt, start, end, range) {
		uint64_t from = MAX(start, range->start), to = MIN(end, range->end);

		if (range->born > comparison->look->since || from >= to)
			continue;
		int r = line ? maps_overlay(comparison->tracker, comparison->watch, line, from, to,
					    (struct cause){ 0 }, comparison->only_count)
			     : remove_range(comparison, from, to);
		if (r < 0)
			return r;
		comparison->differences += r;
	}
	return 0;
}

/* Lines overlap where the process split or merged them meanwhile, and then both are right. */
static int compare_all(struct comparison *comparison)
{
	const struct look *look = comparison->look;
	_cleanup_(buffer_done) struct buffer scratch = { 0 };
	struct cursor text = cursor_over(look->maps.data, look->maps.size);
	struct region region;
	uint64_t reached = 0;
	int r;

	while ((r = maps_next(&text, &scratch, &region)) > 0) {
		struct mapping line = { 0 };

		comparison->is_64_bit |= region.end > UINT32_MAX;
		r = maps_resolve(comparison->tracker, &region, look->since, false, &line, NULL);
		if (r == 0)
			r = compare_range(comparison, NULL, reached, line.start);
		if (r == 0)
			r = compare_range(comparison, &line, MAX(reached, line.start), line.end);
		file_unref(line.file);
		if (r < 0)
			return r;
		reached = MAX(reached, line.end);
	}
	return r < 0 ? r : compare_range(comparison, NULL, reached, ADDRESS_END);
}

static int settle_compared(struct ledger *ledger, const struct look *look)
{
	_cleanup_(space_done) struct space before = ledger->doubt;

	ledger->doubt = (struct space){ 0 };
	SPACE_FOREACH(&before, range)
		if (range->born > look->since && space_map(&ledger->doubt, range, false) < 0)
			return -ENOMEM;
	return 0;
}

/* An audit of what was believed exact: if it finds anything, the log has been wrong for a while. */
static int audit(struct comparison *comparison)
{
	struct tracker *tracker = comparison->tracker;
	struct watch *watch = comparison->watch;
	struct event event = watch_event(tracker, watch, EVENT_GAP, watch->process->pid);

	comparison->only_count = true;
	int r = compare_all(comparison);
	comparison->only_count = false;
	if (r < 0 || comparison->differences == 0)
		return r;

	event.gap = (struct event_gap){ watch->ledger->known_until, tracker->now,
					.cause = GAP_UNTRACED };
	watch->ledger->auditing = false;
	r = emit(tracker, &event);
	return r < 0 ? r : compare_all(comparison);
}

/* Returns whether anything differed. */
int compare_maps(struct tracker *tracker, struct watch *watch, const struct look *look)
{
	struct comparison comparison = { tracker, watch, look };
	struct ledger *ledger = watch->ledger;

	int r = doubt_before_change(tracker, watch);
	if (r == 0)
		r = ledger->auditing && !watch_is_polled(tracker, watch) ? audit(&comparison)
									 : compare_all(&comparison);
	if (r == 0)
		r = settle_compared(ledger, look);
	if (r < 0)
		return r;

	/* A 32-bit process's calls are not traced, so it may have unmapped since this reading. */
	if (look->maps.size > 0 && !comparison.is_64_bit && !ledger->is_32_bit) {
		ledger->is_32_bit = true;
		r = tracker_polls(tracker) ? 0 : doubt_untraced(tracker, watch, 0, ADDRESS_END);
	}
	if (r == 0)
		r = cover_keep_doubt(tracker, watch);
	if (r < 0)
		return r;
	if (ledger_is_in_doubt(ledger))
		return comparison.differences > 0;

	struct event event = watch_event(tracker, watch, EVENT_SNAPSHOT, 0);
	event.snapshot_exact = !ledger->untraced;
	ledger->known_until = look->since;
	r = emit(tracker, &event);
	return r < 0 ? r : comparison.differences > 0;
}
