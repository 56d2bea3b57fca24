/* The lives of watches and ledgers, which follow those of the model's processes and memories. */
#include "track/state.h"

static struct ledger *ledger_new(const struct tracker *tracker)
{
	struct ledger *ledger = malloc(sizeof(*ledger));

	if (ledger)
		*ledger = (struct ledger){
			.since = tracker->now,
			.known_until = tracker->now,
			.look_due = NEVER,
		};
	return ledger;
}

static void ledger_leave(struct tracker *tracker, struct ledger *ledger, uint32_t pid)
{
	if (!ledger)
		return;
	if (--ledger->users > 0) {
		/* The look that is under way will be of no use to those who stay. */
		if (ledger->reader == pid) {
			ledger->reader = 0;
			doubt_end_audit(ledger);
			schedule_maps(tracker, ledger, tracker->now);
		}
		return;
	}
	space_done(&ledger->doubt);
	space_done(&ledger->unforked);
	free(ledger);
}

struct watch *watch_find(struct tracker *tracker, uint32_t pid)
{
	if (!tracker->last_watch || tracker->last_watch->process->pid != pid)
		tracker->last_watch = idmap_get(&tracker->watches, pid);
	return tracker->last_watch;
}

int watch_create(struct tracker *tracker, uint32_t pid, struct ledger *shared, struct watch **ret)
{
	struct watch *watch = malloc(sizeof(*watch));
	if (!watch)
		return -ENOMEM;

	*watch = (struct watch){
		.process = model_process(tracker->model, pid),
		.ledger = shared ? shared : ledger_new(tracker),
		.facts_due = NEVER,
		.listed_at = tracker->now,
	};
	if (watch->ledger)
		watch->ledger->users++;
	if (!watch->ledger || idmap_put(&tracker->watches, pid, watch) < 0) {
		ledger_leave(tracker, watch->ledger, pid);
		free(watch);
		return -ENOMEM;
	}
	*ret = watch;
	return 0;
}

void watch_free(struct tracker *tracker, struct watch *watch)
{
	tracker->last_watch = NULL;
	ledger_leave(tracker, watch->ledger, watch->process->pid);
	free(watch);
}

int watch_renew_ledger(struct tracker *tracker, struct watch *watch)
{
	struct ledger *ledger = ledger_new(tracker);
	if (!ledger)
		return -ENOMEM;

	ledger->users = 1;
	ledger->since_exec = tracker->now;
	ledger->blind_until = watch->ledger->blind_until;
	ledger_leave(tracker, watch->ledger, watch->process->pid);
	watch->ledger = ledger;
	watch->sharer = 0;
	return 0;
}
