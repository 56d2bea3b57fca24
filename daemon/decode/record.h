/*
 * Decodes what the kernel wrote into a ring. The event's id in each record leads to its source,
 * which tells the layout. Every read is bounds-checked, and nothing is allocated: a record borrows
 * from the bytes that it came from, and ends with them.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/idmap.h"
#include "bpf/records.h"
#include "decode/probe.h"
#include "decode/raw-stack.h"
#include "decode/region.h"
#include "event/event.h"

enum record_type {
	RECORD_NONE,
	RECORD_MAP,
	RECORD_COMM,
	RECORD_EXEC,
	RECORD_FORK,
	RECORD_EXIT,
	RECORD_SAMPLE,
	RECORD_GAP,
	RECORD_KSYMBOL,
	/* From the BPF programs. */
	RECORD_CHANGE,
	RECORD_BIRTH,
	RECORD_CGROUP_MOVE,
	RECORD_NOTICE,
	/* The recorder's own, waiting for its turn. */
	RECORD_EVENT,
};

struct record_map {
	struct region region; /* The whole line of /proc/PID/maps, after merging. */
	uint64_t generation;
	bool requested; /* Its file has been asked for. */
};

struct record_fork {
	uint32_t pid, tid;
};

/* Of the process that was born or moved, which is also the record's pid. */
struct record_task {
	struct raw_task facts;
	const char *cgroup_names;
};

/* The kernel has generated code, or has dropped it. */
struct record_ksymbol {
	uint64_t start;
	const char *name;
	uint32_t size, name_size;
	bool is_gone;
};

enum sample_kind {
	SAMPLE_CPU,
	SAMPLE_FAULT,
	SAMPLE_CALL, /* Of a call that is about to map. */
	SAMPLE_ALLOCATION,
};

struct record_sample {
	struct raw_stack stack;
	uint64_t weight;
	const struct raw_allocation *allocation;
	uint8_t kind;
	bool present, write, knows_write; /* A fault's, as are the rest. */
	uint8_t page;			  /* An enum raw_page. */
	uint64_t address;
};

struct record {
	uint64_t time;
	uint64_t arrived_at; /* When it was drained; 0 if it was in no ring. */
	uint32_t pid, tid;   /* Who was running. 0 outside the PID namespace. */
	uint8_t type;
	const struct source *source; /* May be NULL. */
	union {
		struct record_map map;
		struct {
			const char *name;
			size_t size;
		} comm;
		struct record_fork fork;
		const struct raw_change *change; /* It has the fields that its kind uses. */
		const struct raw_header *notice; /* It leads the whole struct of its kind. */
		struct record_task task;
		struct record_sample sample;
		struct record_ksymbol ksymbol;
		struct event_gap gap;
		struct event *event;
	};
};

/*
 * Takes the next record off @ring, which is aligned to 8 bytes. One that means nothing to mmapd, or
 * whose id is not in @sources, is RECORD_NONE. Returns false if the bytes make no sense.
 */
bool record_decode(struct cursor *ring, const struct idmap *sources, struct record *ret);

/* A birth that no ring had room for. It lacks its cgroup. */
struct record record_of_lost_birth(const struct raw_task *birth);

/* Appends the path as /proc/PID/cgroup would show it. @task has RAW_HAS_CGROUP. */
void record_put_cgroup_path(const struct record_task *task, struct buffer *path);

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
