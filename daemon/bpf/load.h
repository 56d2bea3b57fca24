/*
 * Loads the programs that are built into mmapd. It uses libbpf's light skeletons, with which the
 * kernel does the relocations itself. Reading its types here would take 12 MiB.
 */
#pragma once

#include <stdbool.h>

#include "bpf/hooks.h"

/*
 * Hooks are attached in this order, and detached in the reverse. One that leaves notes comes before
 * their reader, and a spare comes after its hook.
 */
enum program_id {
	PROGRAM_LOCATE_SELF,
	PROGRAM_ENROL,
	PROGRAM_LEARN_RUNTIME,
	PROGRAM_FAULT_SAMPLE,
	PROGRAM_CLOCK_SAMPLE,
	PROGRAM_NEW_TASK,
	PROGRAM_SPARE_NEW_TASK,
	PROGRAM_CGROUP_MOVE,
	PROGRAM_ROOM_FOUND,
	PROGRAM_SPARE_ROOM_FOUND,
	PROGRAM_RELEASE,
	PROGRAM_SPARE_RELEASE,
	PROGRAM_UP_WRITE,
	PROGRAM_DOWNGRADE,
	PROGRAM_SIGNAL,
	PROGRAM_TASK_EXIT,
	PROGRAM_SPARE_TASK_EXIT,
	PROGRAM_EXEC,
	PROGRAM_LOCKING,
	PROGRAM_USER_FAULT,
	PROGRAM_KERNEL_FAULT,
	PROGRAM_COUNT,
};

/* The maps that the programs of --heap have in common with these. */
#define SHARED_MAPS(MAP)   \
	MAP(change_output) \
	MAP(stack_output)  \
	MAP(page_output)   \
	MAP(runtime_files) \
	MAP(runtime_news) MAP(found_runtimes) MAP(capture_drafts) MAP(python_threads)

#define DECLARE_DESCRIPTOR(map) int map;

struct shared_maps {
	SHARED_MAPS(DECLARE_DESCRIPTOR)
};

/* Descriptors, which the skeleton owns. */
struct loaded_programs {
	int programs[PROGRAM_COUNT]; /* 0 for one that is not in this skeleton. */
	int settings, enrolled, lost_births, spare_runs, alarm;
	struct shared_maps shared;
	void *skeleton;
	bool has_fentry;
};

/* Returns 0 or a negative errno. */
int load_programs(bool with_fentry, struct loaded_programs *ret);
void unload_programs(struct loaded_programs *loaded);
