/* When to look at /proc: soon where something is in doubt, and otherwise as seldom as will do. */
#include "track/state.h"

/* Reading a process's maps takes at most a tenth of the time. */
#define COST_FACTOR 10

#define RETRY_PAUSE_MIN (10 * MSEC)
#define RETRY_PAUSE_MAX (640 * MSEC)
#define POLL_PAUSE_MIN (200 * MSEC)
#define POLL_BACKOFF_MAX 16
#define AUDIT_PAUSE (10 * MINUTE)
#define FACTS_PAUSE_MIN SECOND
/* The idle processes of a host together get one look in this time. */
#define IDLE_FACTS_PACE (5 * SECOND)
#define CGROUP_LIST_PAUSE_MIN (500 * MSEC)

/* With many processes, each has its turn more seldom. */
static uint64_t pause_for_crowd(const struct tracker *tracker, uint64_t least, uint64_t each)
{
	return MAX(least, tracker->watches.n * each);
}

static uint64_t poll_pause(const struct tracker *tracker)
{
	return pause_for_crowd(tracker, POLL_PAUSE_MIN, 2 * MSEC);
}

void schedule_maps(struct tracker *tracker, struct ledger *ledger, uint64_t when)
{
	ledger->look_due = MIN(ledger->look_due, MAX(when, ledger->rests_until));
	tracker->next_due = MIN(tracker->next_due, ledger->look_due);
}

void schedule_facts(struct tracker *tracker, struct watch *watch, uint64_t when, unsigned wanted)
{
	watch->wanted |= wanted;
	watch->facts_due = MIN(watch->facts_due, when);
	tracker->next_due = MIN(tracker->next_due, watch->facts_due);
}

void schedule_activity(struct tracker *tracker, struct watch *watch, bool has_mapped)
{
	struct ledger *ledger = watch->ledger;

	schedule_facts(tracker, watch,
		       MAX(watch->facts_read_at, watch->process->since) +
			       pause_for_crowd(tracker, FACTS_PAUSE_MIN, 10 * MSEC),
		       0);
	if (!watch_is_polled(tracker, watch)) {
		if (has_mapped)
			schedule_maps(tracker, ledger, tracker->now + AUDIT_PAUSE);
		return;
	}
	if (has_mapped)
		ledger->look_pause = 0;
	schedule_maps(tracker, ledger,
		      MAX(ledger->looked_at, ledger->since) +
			      poll_pause(tracker) * (has_mapped ? 1 : 4));
}

void schedule_after_maps(struct tracker *tracker, struct watch *watch, const struct look *look,
			 bool has_changed)
{
	struct ledger *ledger = watch->ledger;
	uint64_t least = poll_pause(tracker), most = POLL_BACKOFF_MAX * least;
	bool may_succeed = look->maps_result != -EACCES && look->maps_result != -EPERM;

	ledger->looked_at = look->until;
	ledger->rests_until = look->until + MIN(COST_FACTOR * (look->until - look->since), SECOND);
	if (ledger_is_in_doubt(ledger) && may_succeed && ledger->retries < 32) {
		least = RETRY_PAUSE_MIN;
		most = RETRY_PAUSE_MAX;
		has_changed = ledger->retries++ == 0;
	} else if (!ledger_is_in_doubt(ledger)) {
		ledger->retries = 0;
		if (!watch_is_polled(tracker, watch))
			return;
	}
	ledger->look_pause = has_changed ? least : CLAMP(2 * ledger->look_pause, least, most);
	schedule_maps(tracker, ledger, look->until + ledger->look_pause);
}

void schedule_after_facts(struct tracker *tracker, struct watch *watch, const struct look *look)
{
	uint64_t pause = FACTS_PAUSE_MIN;

	if (!watch->unwatched && tracker->watches.n > 0)
		pause += (tracker->watches.n - 1) * IDLE_FACTS_PACE;

	watch->facts_read_at = look->until;
	schedule_facts(tracker, watch,
		       look->until + (look->result == -EAGAIN ? RETRY_PAUSE_MAX : pause), 0);
}

static int ask_about(struct tracker *tracker, struct watch *watch, uint64_t now)
{
	struct ledger *ledger = watch->ledger;
	uint32_t pid = watch->process->pid;
	unsigned what = watch->wanted;

	if (now < MAX(ledger->blind_until, tracker->blind_until) + SETTLING_TIME ||
	    !inquiry_has_room(tracker) || idmap_get(&tracker->inquiries, pid))
		return 0;
	if (ledger->look_due <= now && !ledger->reader) {
		what |= LOOK_MAPS | (watch->sharer ? LOOK_FOR_SHARER : 0);
		ledger->look_due = NEVER;
		ledger->reader = pid;
		if (!ledger_is_in_doubt(ledger) || watch_is_polled(tracker, watch))
			ledger->audit_at = now;
	} else if (watch->facts_due > now) {
		return 0;
	}
	if (watch->facts_due <= now) {
		what |= LOOK_CGROUP | (watch->unwatched ? LOOK_THREADS : 0);
		watch->facts_due = NEVER;
	}
	watch->wanted = 0;
	return inquiry_ask(tracker, pid, what, false, false);
}

static int ask_for_list(struct tracker *tracker, uint64_t now)
{
	enum target_kind target = tracker->setup.options->target;

	if (tracker->list_due > now || idmap_get(&tracker->inquiries, 0))
		return 0;
	tracker->list_due =
		target == TARGET_CGROUP
			? now + pause_for_crowd(tracker, CGROUP_LIST_PAUSE_MIN, 2 * MSEC)
			: NEVER;
	return inquiry_ask(
		tracker, 0,
		LOOK_LIST | (target == TARGET_ALL || target == TARGET_CGROUP ? 0 : LOOK_LIST_YOUNG),
		tracker->discovered_at == 0, false);
}

static int discover(struct tracker *tracker)
{
	pid_list *pids = &tracker->undiscovered;
	int r = 0;

	/* In the order of the list, which mostly has parents first. */
	while (r == 0 && tracker->n_discovered < pids->n && inquiry_has_room(tracker)) {
		uint32_t pid = pids->items[tracker->n_discovered++];

		if (!watch_find(tracker, pid))
			r = inquiry_ask(tracker, pid, LOOK_EVERYTHING, true, false);
	}
	if (tracker->n_discovered == pids->n)
		tracker->n_discovered = pids->n = 0;
	return r;
}

int schedule_run(struct tracker *tracker)
{
	uint64_t now = clock_now();
	struct watch *watch;
	int r = 0;

	if (now >= tracker->blind_until + SETTLING_TIME) {
		r = ask_for_list(tracker, now);
		if (r == 0)
			r = discover(tracker);
	}
	if (r < 0 || now < tracker->next_due || !inquiry_has_room(tracker))
		return r;

	tracker->next_due = NEVER;
	IDMAP_FOREACH(&tracker->watches, watch) {
		if (r == 0 && MIN(watch->ledger->look_due, watch->facts_due) <= now)
			r = ask_about(tracker, watch, now);
		tracker->next_due =
			MIN(tracker->next_due, MIN(watch->ledger->look_due, watch->facts_due));
	}
	return r;
}
