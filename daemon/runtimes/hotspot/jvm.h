/*
 * All that a reader knows of its JVM.
 *
 * A stack is walked a moment after it was copied, and code and classes can be freed in between. So
 * each cached thing has a lifetime: the span in which it is known to have been at its address. It
 * names a frame only if the stack was copied within that span.
 */
#pragma once

#include "base/array.h"
#include "base/idmap.h"
#include "runtimes/hotspot/layout.h"

#define HOTSPOT_CODE_HEAPS_MAX 4

/* The caches of blobs and of methods are each trimmed between walks once they have this size. */
#define HOTSPOT_CACHE_SIZE (1200 * KIB)

/* During a walk, they take nothing more from this size on. */
#define HOTSPOT_CACHE_SIZE_MAX (HOTSPOT_CACHE_SIZE + 256 * KIB)

struct hotspot_lifetime {
	uint64_t from;
	uint64_t read_at; /* When it was last seen in place. */
	uint64_t used_at; /* The number of a walk. */
};

struct hotspot_code_heap {
	uint64_t address; /* Of the CodeHeap itself. */
	uint64_t start, end, segment_map;
	unsigned segment_shift;
};

struct hotspot_codelet {
	uint32_t end; /* From the interpreter's start. */
	uint32_t kind;
};

struct hotspot_interpreter {
	uint64_t start, end;
	ARRAY(struct hotspot_codelet) codelets;
};

/* A count of the JVM's, and the time of the last check that found it changed. */
struct hotspot_count {
	uint64_t value, changed_at;
};

enum hotspot_counter {
	HOTSPOT_UNLOADED_CLASSES,
	HOTSPOT_UNLOADED_SHARED_CLASSES,
	HOTSPOT_COMPILATIONS,
	HOTSPOT_MAJOR_PAUSES,
	HOTSPOT_MARKING_PAUSES,
	HOTSPOT_COUNTER_COUNT,
};

struct hotspot_turnover {
	uint64_t java_heap;
	uint64_t counters[HOTSPOT_COUNTER_COUNT]; /* Their addresses, or 0. */
	bool has_all_counters;			  /* Or all that there will be. */
	uint64_t checked_at;
	struct hotspot_count unloaded, compiled, collected, freed;
	uint64_t n_markings;
	uint64_t freed_before_at; /* The change of @freed before the last. */
};

struct hotspot_jvm {
	struct remote *process;
	struct remote memory; /* The same, but it fails once @reads_left is 0. */
	unsigned reads_left;
	uint64_t time; /* When the stack that is being walked was copied. */
	uint64_t n_walks;

	struct hotspot_layout layout;
	uint64_t call_stub_return;
	uint64_t uncommon_trap; /* 0 until a call of it has been seen. */
	struct hotspot_code_heap heaps[HOTSPOT_CODE_HEAPS_MAX];
	size_t n_heaps;
	struct hotspot_interpreter interpreter;
	struct hotspot_turnover turnover;

	ARRAY(struct hotspot_blob *) blobs; /* Sorted by address. They do not overlap. */
	struct idmap methods;		    /* By address. */
	size_t blobs_size, methods_size;
};
