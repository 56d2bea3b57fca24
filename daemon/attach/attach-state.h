/* What the modules of this folder share. attach.h has the operations on it. */
#pragma once

#include "attach/rings.h"
#include "base/idmap.h"

typedef ARRAY(uint32_t) pid_list;

struct attach {
	const struct options *options;
	struct broker_channel *channel;
	struct abilities abilities;
	struct plan plan;
	struct rings rings;
	pid_list descendants; /* Of --pid, that were running at the start. */
	struct idmap sources; /* By id. A closed one stays until its records have had their turn. */
	size_t n_open;
	uint32_t generation;	   /* Counts the changes of settings. */
	uint64_t closed_cpu_time;  /* What the clocks of tasks had counted when they were closed. */
	uint64_t doubled_cpu_time; /* What they have counted twice, by the samples that came twice.
				    */

	struct idmap pending;	/* By pid; see pending-attach.h. */
	uint64_t pending_until; /* A process that was born before this may lack events. */
	struct idmap cloning;	/* By tid; see cloning.h. */
	uint64_t cloning_check_due, cloning_check_pause;
	bool has_task_events;
	bool may_have_duplicates;   /* A task may have an event both by inheritance and directly. */
	struct sentinel *sentinels; /* Per CPU: one for each of @rings.cpus; see hotplug.h. */
	uint64_t cpus_checked_at;
};
