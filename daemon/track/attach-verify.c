#include "track/attach-verify.h"

#include "attach/cloning.h"
#include "attach/pending-attach.h"
#include "track/certainty.h"

/* Missing samples change no mapping. */
static bool hides_changes(const struct pending_attach *pending)
{
	return pending->in_doubt && (pending->probes & PROBE_BIT(PROBE_SIDE_BAND));
}

static int raise_doubt(struct process_table *table, const struct pending_attach *pending,
		       uint64_t since)
{
	struct tracked_process *process = process_find(table, pending->pid);
	uint64_t now = table->context->now;

	if (!process || !hides_changes(pending))
		return 0;
	process->wanted |= READ_THREADS;
	return certainty_lose(process, 0, ADDRESS_END,
			      (struct event_gap){ MIN(since, now), now, .cause = GAP_LOST_SIGHT });
}

int attach_verify_keep_doubt(struct attach *attach, struct tracked_process *process)
{
	const struct pending_attach *pending;

	IDMAP_FOREACH(&attach->pending, pending) {
		const struct tracked_process *other = process_find(process->table, pending->pid);

		if (other && other->mm == process->mm && hides_changes(pending))
			return raise_doubt(process->table, pending, NEVER);
	}
	return 0;
}

bool attach_verify_may_lack(const struct discovery *discovery, uint32_t pid, uint64_t start)
{
	const struct attach *attach = discovery->attach;

	return attach->pending_until &&
	       start <= boot_time(discovery->context, attach->pending_until) &&
	       pid != discovery->command_pid && !idmap_get(&attach->pending, pid);
}

int attach_verify_late(struct attach *attach, struct tracked_process *process, uint32_t probes)
{
	/* Any other failure leaves unconfirmed threads, and is tried again. */
	if (pending_attach_begin(attach, process->pid, probes, true) == -ENOMEM)
		return -ENOMEM;
	return attach_verify_keep_doubt(attach, process);
}

int attach_verify_birth(struct attach *attach, struct tracked_process *process, uint32_t tid,
			uint32_t parent_pid, uint32_t parent_tid)
{
	struct pending_attach *pending = idmap_get(&attach->pending, parent_pid);
	uint32_t may_lack = cloning_take_fork(attach, parent_tid, process->context->now);

	if (!pending)
		return may_lack ? attach_verify_late(attach, process, may_lack) : 0;

	int r = pending_attach_take_fork(pending, parent_tid, process->pid, tid, may_lack);
	if (r != 0)
		return MIN(r, 0);
	if (process->pid != parent_pid)
		return attach_verify_late(attach, process, pending->probes);
	pending->in_doubt = true;
	return process->modelled->memory->uncertain ? 0
						    : raise_doubt(process->table, pending, NEVER);
}

/* Returns 1 if the attach is complete. */
static int verify(struct discovery *discovery, struct pending_attach *pending)
{
	struct process_table *table = discovery->table;
	const struct tracked_process *process = process_find(table, pending->pid);
	struct attach *attach = discovery->attach;
	uint64_t now = table->context->now;
	int r = 0;

	if (!(pending->probes & attach->plan.probes))
		return 1;
	if (!pending->listed_at && real_time(table->context) >= pending->list_due)
		r = pending_attach_list_threads(attach, pending);
	if (r == 0 && process && !process->modelled->memory->uncertain)
		r = raise_doubt(table, pending, pending->since);
	if (r < 0 || !pending->listed_at || now < pending->listed_at)
		return r;

	if (pending->unconfirmed.n > 0) {
		/* A FORK record may still clear them. */
		if (now < pending->listed_at + LISTING_PAUSE)
			return 0;
		pending->in_doubt = true;
		r = raise_doubt(table, pending, pending->since);
		return r < 0 ? r : pending_attach_retry(attach, pending);
	}
	if (!process && discovery_has_invited(discovery, pending->pid))
		return 0;

	/* A thread without events may have changed mappings until now, and may have forked. */
	if (hides_changes(pending))
		discovery_schedule_list(discovery, now);
	r = raise_doubt(table, pending, NEVER);
	return r < 0 ? r : 1;
}

int attach_verify_tend(struct discovery *discovery)
{
	pid_list over = { 0 };
	struct pending_attach *pending;
	int r = 0;

	cloning_tend(discovery->attach, discovery->context->now);
	IDMAP_FOREACH(&discovery->attach->pending, pending)
		if (r == 0 && (r = verify(discovery, pending)) > 0)
			r = array_push(&over, pending->pid);
	for (size_t i = 0; i < over.n; i++)
		pending_attach_end(discovery->attach, over.items[i]);
	free(over.items);
	return r;
}
