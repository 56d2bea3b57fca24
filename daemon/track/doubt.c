/* The ranges of an address space that may have changed unseen. See tracker.h. */
#include "track/state.h"

bool doubt_overlaps(const struct ledger *ledger, uint64_t start, uint64_t end)
{
	const struct mapping *range = space_next(&ledger->doubt, start);

	return range && range->start < end;
}

static int add_range(struct ledger *ledger, uint64_t start, uint64_t end, uint64_t until)
{
	struct mapping range = { .start = start, .end = end, .born = until };

	SPACE_FOREACH_IN(&ledger->doubt, start, end, old)
		range.born = MAX(range.born, old->born);
	return space_map(&ledger->doubt, &range, false);
}

void doubt_end_audit(struct ledger *ledger)
{
	if (ledger->auditing)
		space_done(&ledger->doubt);
	ledger->auditing = false;
	ledger->audit_at = 0;
}

int doubt_note(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t end,
	       uint64_t until)
{
	struct ledger *ledger = watch->ledger;

	if (!ledger->auditing)
		schedule_maps(tracker, ledger, until + SETTLING_TIME);
	if (start == 0 && end == ADDRESS_END) {
		ledger->blind_until = MAX(ledger->blind_until, until);
		ledger->brk = 0;
	}
	return add_range(ledger, start, end, until);
}

int doubt_raise(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t end,
		struct event_gap gap)
{
	struct ledger *ledger = watch->ledger;

	doubt_end_audit(ledger);
	if (!ledger->doubt.root && !watch_is_polled(tracker, watch))
		ledger->known_until = MAX(ledger->known_until, gap.since);
	if (!watch->process->memory->uncertain) {
		struct event event = watch_event(tracker, watch, EVENT_GAP, watch->process->pid);

		event.gap = gap;
		int r = emit(tracker, &event);
		if (r < 0)
			return r;
	}
	return doubt_note(tracker, watch, start, end, gap.until);
}

int doubt_untraced(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t end)
{
	struct event_gap gap = { .since = tracker->now,
				 .until = tracker->now,
				 .cause = GAP_UNTRACED };

	return doubt_raise(tracker, watch, start, end, gap);
}

int doubt_renew(struct tracker *tracker, struct watch *watch)
{
	_cleanup_(space_done) struct space before = space_copy(&watch->ledger->doubt);

	SPACE_FOREACH(&before, range) {
		int r = add_range(watch->ledger, range->start, range->end, tracker->now);
		if (r < 0)
			return r;
	}
	return 0;
}

int doubt_settle(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t end)
{
	struct ledger *ledger = watch->ledger;

	if (!ledger->doubt.root || tracker->now <= MAX(ledger->blind_until, tracker->blind_until))
		return 0;
	return space_unmap(&ledger->doubt, start, end);
}

int doubt_before_change(struct tracker *tracker, struct watch *watch)
{
	struct ledger *ledger = watch->ledger;
	uint64_t audit_at = ledger->audit_at;

	if (!audit_at || tracker->now < audit_at)
		return 0;
	ledger->audit_at = 0;
	ledger->auditing = !ledger->doubt.root && !watch->process->memory->uncertain;
	return add_range(ledger, 0, ADDRESS_END, audit_at);
}
