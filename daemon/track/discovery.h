/*
 * The processes that belong in the model and are not in it yet. One is invited when the options or
 * a list of processes name it, and stays so until a snapshot or a record brings it in, or shows
 * that it is gone.
 */
#pragma once

#include "attach/attach.h"
#include "track/snapshot-requests.h"

struct discovery {
	struct track_context *context;
	struct process_table *table;
	struct snapshot_requests *requests;
	struct attach *attach;
	enum target_kind target;
	uint32_t command_pid; /* Until its exec, before which it is mmapd's own child. */

	struct idmap invited;
	pid_list queue; /* Invited, and from @n_asked on not yet asked about. */
	size_t n_asked;
	uint64_t list_due, listed_at;
};

void discovery_done(struct discovery *discovery);

/* Whether the target is some processes and what they start, as opposed to a host or a cgroup. */
static inline bool discovery_follows_lineage(const struct discovery *discovery)
{
	return discovery->target == TARGET_PIDS || discovery->target == TARGET_COMMAND;
}

int discovery_invite(struct discovery *discovery, uint32_t pid);

static inline bool discovery_has_invited(const struct discovery *discovery, uint32_t pid)
{
	return idmap_get(&discovery->invited, pid);
}

static inline void discovery_uninvite(struct discovery *discovery, uint32_t pid)
{
	idmap_remove(&discovery->invited, pid);
}

static inline void discovery_schedule_list(struct discovery *discovery, uint64_t when)
{
	discovery->list_due = MIN(discovery->list_due, when);
}

/* Asks for the list if it is due, and about the invited. The start waits for an @is_first list. */
int discovery_run(struct discovery *discovery, bool is_first);
