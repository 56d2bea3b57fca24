#include "track/attach-verify.h"

#include "attach/race.h"
#include "track/certainty.h"

/* Missing samples change no mapping. */
static bool hides_changes(const struct race *race)
{
	return race->in_doubt && (race->probes & PROBE_BIT(PROBE_SIDE_BAND));
}

static int raise_doubt(struct process_table *table, const struct race *race, uint64_t since)
{
	struct tracked_process *process = process_find(table, race->pid);
	uint64_t now = table->context->now;

	if (!process || !hides_changes(race))
		return 0;
	process->wanted |= READ_THREADS;
	return certainty_lose(process, 0, ADDRESS_END,
			      (struct event_gap){ MIN(since, now), now, .cause = GAP_LOST_SIGHT });
}

int attach_verify_keep_doubt(struct attach *attach, struct tracked_process *process)
{
	const struct race *race;

	IDMAP_FOREACH(&attach->races, race) {
		const struct tracked_process *racer = process_find(process->table, race->pid);

		if (racer && racer->mm == process->mm && hides_changes(race))
			return raise_doubt(process->table, race, NEVER);
	}
	return 0;
}

bool attach_verify_may_lack(const struct discovery *discovery, uint32_t pid, uint64_t start)
{
	const struct attach *attach = discovery->attach;

	return attach->raced_until && start <= boot_time(discovery->context, attach->raced_until) &&
	       pid != discovery->command_pid && !idmap_get(&attach->races, pid);
}

int attach_verify_late(struct attach *attach, struct tracked_process *process, uint32_t probes)
{
	/* Any other failure leaves suspects, and is tried again. */
	if (race_begin(attach, process->pid, probes, true) == -ENOMEM)
		return -ENOMEM;
	return attach_verify_keep_doubt(attach, process);
}

int attach_verify_birth(struct attach *attach, struct tracked_process *process, uint32_t tid,
			uint32_t parent_pid, uint32_t parent_tid)
{
	struct race *race = idmap_get(&attach->races, parent_pid);

	int r = race ? race_take_fork(race, parent_tid, process->pid, tid, process->context->now)
		     : 1;
	if (r != 0)
		return MIN(r, 0);
	if (process->pid != parent_pid)
		return attach_verify_late(attach, process, race->probes);
	race->in_doubt = true;
	return process->modelled->memory->uncertain ? 0 : raise_doubt(process->table, race, NEVER);
}

/* Returns 1 if the race is over. */
static int judge(struct discovery *discovery, struct race *race)
{
	struct process_table *table = discovery->table;
	const struct tracked_process *process = process_find(table, race->pid);
	struct attach *attach = discovery->attach;
	uint64_t now = table->context->now;
	int r = 0;

	if (!(race->probes & attach->plan.probes))
		return 1;
	if (!race->called_at && real_time(table->context) >= race->call_due)
		r = race_call_roll(attach, race);
	if (r == 0 && process && !process->modelled->memory->uncertain)
		r = raise_doubt(table, race, race->since);
	if (r < 0 || !race->called_at || now < race->called_at)
		return r;

	if (race->suspects.n > 0) {
		/* A FORK record may still clear them. */
		if (now < race->called_at + BIRTH_TIME_MAX)
			return 0;
		race->in_doubt = true;
		r = raise_doubt(table, race, race->since);
		return r < 0 ? r : race_try_again(attach, race);
	}
	if (!process && discovery_has_invited(discovery, race->pid))
		return 0;

	/* A thread without events may have changed mappings until now, and may have forked. */
	if (hides_changes(race))
		discovery_schedule_list(discovery, now);
	r = raise_doubt(table, race, NEVER);
	return r < 0 ? r : 1;
}

int attach_verify_tend(struct discovery *discovery)
{
	pid_list over = { 0 };
	struct race *race;
	int r = 0;

	IDMAP_FOREACH(&discovery->attach->races, race)
		if (r == 0 && (r = judge(discovery, race)) > 0)
			r = array_push(&over, race->pid);
	for (size_t i = 0; i < over.n; i++)
		race_end(discovery->attach, over.items[i]);
	free(over.items);
	return r;
}
