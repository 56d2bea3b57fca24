#include "track/discovery.h"

#include "track/schedule.h"

#define CGROUP_LIST_PAUSE_MIN (500 * MSEC)

void discovery_done(struct discovery *discovery)
{
	idmap_done(&discovery->invited);
	free(discovery->queue.items);
}

int discovery_invite(struct discovery *discovery, uint32_t pid)
{
	int r = idmap_put_number(&discovery->invited, pid, 1);

	return r < 0 ? r : array_push(&discovery->queue, pid);
}

static int ask_for_list(struct discovery *discovery, uint64_t now, bool is_first)
{
	unsigned what = READ_LIST;

	if (discovery->list_due > now || snapshot_request_find(discovery->requests, 0))
		return 0;
	discovery->list_due = NEVER;
	if (discovery->target == TARGET_CGROUP)
		discovery->list_due =
			now + pause_for_crowd(discovery->table, CGROUP_LIST_PAUSE_MIN, 2 * MSEC);
	if (discovery_follows_lineage(discovery))
		what |= READ_LIST_YOUNG |
			(discovery->context->has_task_hooks ? READ_LIST_ENROLLED : 0);
	return snapshot_request_start(discovery->requests, 0, what,
				      is_first ? REQUEST_DISCOVERS : 0);
}

int discovery_run(struct discovery *discovery, bool is_first)
{
	uint64_t now = real_time(discovery->context);
	pid_list *queue = &discovery->queue;

	if (now < discovery->context->blind_until + SETTLING_TIME)
		return 0;

	/* In the order of the list, which mostly has parents first. */
	int r = ask_for_list(discovery, now, is_first);
	while (r == 0 && discovery->n_asked < queue->n &&
	       snapshot_requests_have_room(discovery->requests)) {
		uint32_t pid = queue->items[discovery->n_asked++];

		if (discovery_has_invited(discovery, pid))
			r = snapshot_request_start(discovery->requests, pid, READ_EVERYTHING,
						   REQUEST_DISCOVERS);
	}
	if (discovery->n_asked == queue->n)
		discovery->n_asked = queue->n = 0;
	return r;
}
