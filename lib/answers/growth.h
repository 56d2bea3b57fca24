/*
 * What processes mapped or allocated within a window and still have at its end, by who did it.
 *
 * Each page and sampled block in the model keeps the time and stack of the call that made it, so
 * the answer is a sum over the address space at the window's end, or at the process's if that comes
 * first. Memory that was freed again is in no row.
 */
#pragma once

#include "answers/baseline.h"
#include "answers/pools.h"
#include "replay/process.h"
#include "symbols/symbolizer.h"

enum growth_kind {
	GROWTH_MAPPING,
	GROWTH_POOL,	    /* With --heap, only what it holds beyond the allocations. */
	GROWTH_ALLOCATIONS, /* Estimated from samples. */
};

const char *growth_kind_name(enum growth_kind kind);

struct growth_process {
	struct process_id id;
	uint32_t pid;
	struct text *comm;
	enum heap_state heap;
	uint64_t heap_stopped_at; /* Wall time, if it was stopped. */
	uint64_t missed_bytes;	  /* That it mapped while the probes were being attached. */
	uint64_t allocated_bytes;
	bool has_blocks;      /* Then --heap is taken to account for all of malloc's. */
	uint64_t older_bytes; /* Mapped at the end, but not in the window. */
};

/* Whether its rows of allocations can be relied on. */
bool growth_heap_is_whole(const struct growth_process *process);

struct growth_row {
	size_t process;			   /* Its index. */
	const struct profile_stack *stack; /* NULL for a pool, and for mappings grouped by name. */
	struct file *file;		   /* Of the largest mapping; NULL if anonymous. */
	uint64_t largest;
	uint64_t bytes, reserved_bytes; /* The second is the part that is PROT_NONE. */
	int64_t count;			/* Each part of a mapping that was split counts. */
	int64_t lines; /* Those of them that the kernel did not merge with a neighbour. */
	enum growth_kind kind;
	enum allocator_pool pool;
	enum mapping_shape shape;
	bool mixed;  /* Its mappings have several names. */
	bool split;  /* No new bytes: further parts of mappings from before the window. */
	bool scaled; /* Its figures are estimates. */
};

/* Turns a row of mappings into one of a pool, if it is that. @is_followed is as for pool_of(). */
void growth_find_pool(struct growth_row *row, const struct profile *names, bool is_followed);

/* Whether the blocks that --heap samples lie in a row's bytes. The largest rows give them up. */
enum growth_hosting {
	HOSTS_NOTHING,
	HOSTS_MAYBE, /* Without a stack, a pool of musl's passes for any anonymous memory. */
	HOSTS_SURELY,
};

enum growth_hosting growth_hosting_of(const struct growth_row *row);

/* It starts zeroed. */
struct growth {
	ARRAY(struct growth_row) rows;
	ARRAY(struct growth_process) processes;
	struct profile names; /* Holds the rows' stacks. */
	/* Once thousands have ended, those that grew by less than this are left out. */
	uint64_t threshold, n_left_out;
};

enum growth_order {
	GROWTH_BY_BYTES,
	GROWTH_BY_COUNT,
	GROWTH_BY_LINES,
};

void growth_done(struct growth *growth);

/* Reads all of @replay. */
int growth_measure(struct replay *replay, struct symbolizer *symbolizer, struct growth *growth,
		   struct mmapd_error *err);

/* Its steps, for a caller that reads the log itself. Functions return 0 or -ENOMEM. */
struct growth_count {
	struct growth *growth;
	struct replay *replay;
	struct collector *collector;
	struct baselines baselines;
	const struct process *process; /* The one being counted, which is the last of @growth's. */
	const struct memory *later; /* If not NULL, a mapping that lasts has its shape from here. */
	struct idmap rows;	    /* By origin, the index plus one of a row of that process. */
};

int growth_count_start(struct growth_count *counting, struct growth *growth, struct replay *replay);
void growth_count_done(struct growth_count *counting);

/* Adds to the growth's processes, unless @baseline is NULL. */
int growth_count_process(struct growth_count *counting, const struct process *process,
			 const struct baseline *baseline);

/* Names the stacks, and finds the pools. */
int growth_count_finish(struct growth_count *counting, struct symbolizer *symbolizer);

/* Whether a process that ends after @n_kept others, and has @grown so, passes the threshold. */
bool growth_keeps_ended(struct growth *growth, size_t n_kept, const struct process *process,
			uint64_t grown);

/* Adds the stack of @row to @profile, or else a label for its pool or its file. */
int growth_add_stack(struct profile *profile, struct profile_owner owner,
		     const struct growth *growth, const struct growth_row *row, uint64_t count,
		     uint64_t bytes);

/* Largest first, but what is left of a pool that --heap has seen inside comes last. */
void growth_sort(struct growth *growth, enum growth_order order);
