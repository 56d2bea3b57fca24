/*
 * The open events, and the BPF hooks. The events are either per task, and inherited by whatever the
 * task starts, or per CPU. The hooks always write to events per CPU.
 */
#pragma once

#include "attach/rings.h"
#include "base/idmap.h"

struct attach {
	const struct options *options;
	struct broker_channel *channel;
	struct abilities abilities;
	struct plan plan;
	struct rings rings;
	struct idmap sources; /* By id. A closed one stays until its records have had their turn. */
	size_t n_open;
	uint32_t generation; /* Counts the changes of settings. */

	struct idmap races;   /* By pid; see race.h. */
	uint64_t raced_until; /* A process that was born before this may lack events. */
	bool has_task_events;
	bool may_have_duplicates;   /* A task may have an event both by inheritance and directly. */
	struct sentinel *sentinels; /* Per CPU: one for each of @rings.cpus. */
	uint64_t cpus_checked_at;
};

typedef ARRAY(uint32_t) pid_list;

/* Opens and enables everything for @pids, or for the target that needs none. It starts zeroed. */
int attach_open(struct attach *attach, const struct options *options,
		struct broker_channel *channel, const pid_list *pids, struct mmapd_error *err);
void attach_done(struct attach *attach);

/*
 * The two halves of a change of settings; @pids are the processes being watched. The first opens
 * what is new, or fails and changes nothing. The second closes what that replaces.
 */
int attach_extend(struct attach *attach, const struct settings *settings, const pid_list *pids,
		  struct plan *ret_former, struct mmapd_error *err);
void attach_retire(struct attach *attach, const struct plan *former);

/* How many records @ring has dropped since the last call. Returns false if that is unknown. */
bool attach_count_losses(struct attach *attach, const struct ring *ring, uint64_t *ret);

/*
 * A CPU that goes offline loses its events for good. This opens them again, and returns 1 if a CPU
 * may have run unwatched since *@ret_since; else 0 or a negative errno.
 */
int attach_check_cpus(struct attach *attach, uint64_t *ret_since, struct mmapd_error *err);

/* Forgets the sources that were closed before @time. */
void attach_forget(struct attach *attach, uint64_t time);
