/*
 * All that the tracker learns from outside, other than the records: the time, /proc, and what is in
 * files. The recorder passes in the real ones, and tests a simulated kernel's.
 */
#pragma once

#include "decode/record.h"
#include "files/identity.h"
#include "snapshot/pod-names.h"
#include "snapshot/proc-snapshot.h"

struct service_calls {
	/* On the clock of the records, which are some way behind it. */
	uint64_t (*now)(void *context);

	/* These three are as in snapshot/. Only the last waits for its answer. */
	void (*start_snapshot)(void *context, struct proc_snapshot *snapshot, bool urgent);
	struct proc_snapshot *(*collect_snapshots)(void *context);
	int (*read_stat)(void *context, uint32_t pid, struct task_stat *ret);

	/* These are as in snapshot/pod-names.h. */
	int (*find_pod)(void *context, const struct text *cgroup, enum pod_need need,
			struct pod *ret);
	int (*tend_pods)(void *context);

	/* These are as in recorder/objects.h and unwind/unwind.h. */
	int (*request_file)(void *context, const struct mapped_file *mapped);
	void (*batch_files)(void *context, bool begins);
	enum identity_state (*identify_file)(void *context, const struct file *file, uint64_t time,
					     uint64_t *ret_version);
	struct file *(*vdso)(void *context);
	int (*take_ksymbol)(void *context, const struct record_ksymbol *symbol);
	int (*expect_child)(void *context, uint32_t parent_pid, uint32_t pid, uint64_t time);
	void (*take_probe_cost)(void *context, uint32_t pid, const struct raw_probe_cost *cost);
	int (*unwind)(void *context, const struct process *process, const struct raw_stack *raw,
		      uint64_t time, bool may_wait, struct stack **ret);

	/* These are as in runtimes/runtimes.h. */
	bool (*needs_reader)(void *context, uint32_t pid);
	int (*read_early)(void *context, const struct process *process,
			  const struct raw_stack *raw);
};

struct services {
	const struct service_calls *calls;
	void *context;
};

#define call_service(services, name, ...) (services).calls->name((services).context, ##__VA_ARGS__)

/* What every process on the host has in common. */
struct host_layout {
	uint64_t page_size, stack_top;
	uint64_t tick;		/* /proc rounds a process's start down to this. */
	struct region vsyscall; /* Empty if the kernel has none. */
};
