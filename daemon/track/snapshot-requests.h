/*
 * Readings of /proc, from the asking until their turn among the records: a little after the moment
 * at which they ended. There is at most one for each pid, and the list of processes is under 0.
 */
#pragma once

#include "track/processes.h"

struct snapshot_request {
	struct proc_snapshot snapshot;
	struct snapshot_request *next;
	uint64_t arrived_at;	    /* 0 until then. */
	bool discovers;		    /* The process is new to the model, and belongs there. */
	ARRAY(struct file *) files; /* Its executable mappings'. */
};

struct snapshot_requests {
	struct process_table *table;
	int cgroup_fd;		/* A list covers this subtree, unless it is -1. */
	uint64_t started_after; /* For READ_LIST_YOUNG. */
	struct idmap by_pid;
	struct snapshot_request *first_arrived, *last_arrived;
	size_t n_reading, n_discovering, arrived_bytes;
};

/* The services must have let go of the snapshots. */
void snapshot_requests_done(struct snapshot_requests *requests);

void snapshot_request_free(struct snapshot_request *request);
DEFINE_CLEANUP(struct snapshot_request *, snapshot_request_free)

static inline const struct snapshot_request *
snapshot_request_find(const struct snapshot_requests *requests, uint32_t pid)
{
	return idmap_get(&requests->by_pid, pid);
}

bool snapshot_requests_have_room(const struct snapshot_requests *requests);

enum {
	REQUEST_DISCOVERS = 1,
	REQUEST_URGENT = 2,
};

/* Asks for the READ_* flags in @what. It asks nothing new if there is a request for @pid. */
int snapshot_request_start(struct snapshot_requests *requests, uint32_t pid, unsigned what,
			   unsigned flags);

/* Asks for what the schedule says is due. */
int snapshot_requests_start_due(struct snapshot_requests *requests);

int snapshot_requests_collect(struct snapshot_requests *requests);

/* Gives the caller the next one whose turn is by @time, or NULL. Can return -EAGAIN. */
int snapshot_requests_take(struct snapshot_requests *requests, uint64_t time,
			   struct snapshot_request **ret);

static inline uint64_t snapshot_turn(const struct proc_snapshot *snapshot)
{
	return snapshot->until + SETTLING_TIME;
}
