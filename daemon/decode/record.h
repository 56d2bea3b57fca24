/* What the kernel wrote into a ring, taken apart. A record borrows from the bytes it came from. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "base/idmap.h"
#include "decode/probe.h"
#include "decode/region.h"
#include "unwind/unwind.h"

enum record_type {
	RECORD_NONE,
	RECORD_MAP,
	RECORD_COMM,
	RECORD_EXEC,
	RECORD_FORK,
	RECORD_EXIT,
	RECORD_CALL, /* A tracepoint without a stack. Once paired, a whole system call. */
	RECORD_SAMPLE,
	RECORD_GAP,
	/* The kernel writes none of the rest. */
	RECORD_UNPAIRED, /* A lock or a return that belongs to no known call. */
	RECORD_EVENT,	 /* The recorder's own, waiting for its turn. */
};

struct record_map {
	struct region region; /* The whole line of /proc/PID/maps, after merging. */
	uint64_t generation;
	/* Pairing adds the rest. */
	uint64_t fixed_start, fixed_end; /* What a MAP_FIXED asked for; else equal. */
	bool by_brk;
	bool foreign;	/* The thread held another address space's lock than before. */
	bool requested; /* Its file has been asked for. */
};

struct record_fork {
	uint32_t pid, tid;
	uint64_t created_at; /* Pairing moves the record itself back, to the copy. */
	uint64_t copied_at;  /* Where the record should stand, if it could not be moved. */
	bool shares_memory;
};

struct record_call {
	uint64_t arguments[PROBE_FIELDS_MAX]; /* The probe's fields. */
	uint64_t result, returned_at;
};

struct record_sample {
	struct raw_stack stack;
	uint64_t weight;
	uint64_t address; /* A fault's, as are the rest. */
	bool present, write, knows_write;
};

struct record_unpaired {
	uint64_t missed_at; /* When a call is known to have taken effect unseen, or 0. */
	bool suspect;	    /* It may be the rest of a call whose entry was missed. */
};

struct record {
	uint64_t time;
	uint32_t pid, tid; /* Who was running. 0 outside the PID namespace. */
	uint8_t type, probe;
	const struct source *source;
	struct chunk *chunk; /* Holds its bytes. May be NULL. */
	union {
		struct record_map map;
		struct {
			const char *name;
			size_t size;
		} comm;
		struct record_fork fork;
		struct record_call call;
		struct record_sample sample;
		struct event_gap gap;
		struct record_unpaired unpaired;
		struct event *event;
	};
};

/*
 * Takes the next record off @ring, which is aligned to 8 bytes. One that means nothing to mmapd, or
 * whose id is not in @sources, is RECORD_NONE. Returns false if the bytes make no sense.
 */
bool record_decode(struct cursor *ring, const struct idmap *sources, struct record *ret);

/* The next record's header; zeroed if there is none. */
static inline struct perf_event_header record_peek(const struct cursor *ring)
{
	struct perf_event_header header = { 0 };

	if (cursor_left(ring) >= sizeof(header))
		memcpy(&header, ring->at, sizeof(header));
	return header;
}

/* Takes the next record, and returns what follows its header. */
static inline struct cursor record_skip(struct cursor *ring)
{
	size_t size = record_peek(ring).size;

	if (size < sizeof(struct perf_event_header) || size % 8 != 0 || size > cursor_left(ring)) {
		cursor_fail(ring);
		return *ring;
	}
	ring->at += size;
	return (struct cursor){ ring->at - size + sizeof(struct perf_event_header), ring->at };
}
