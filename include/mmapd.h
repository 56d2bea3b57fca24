/* SPDX-License-Identifier: MIT */
/*
 * libmmapd: reads the logs of mmapd(8). libmmapd(3) has more.
 *
 * Each question has a cursor. NAME_open() returns 0 and gives the caller *@ret, or returns a
 * negative errno and leaves *@ret alone. NAME_next() returns 1 and lends *@ret, with all that it
 * points to, until the next call on that cursor; 0 at the end; or a negative errno. NAME_close()
 * accepts NULL. @err may always be NULL.
 *
 * A struct that leads with its size may grow at its end. Use each cursor from one thread at a time.
 */
#ifndef MMAPD_H
#define MMAPD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Why a call failed. The caller owns it, so reporting a failure allocates nothing. */
struct mmapd_error {
	int code; /* A positive errno. */
	char message[1020];
};

/*
 * An instant, in nanoseconds. In a query it is unset if zeroed; else give @wall alone, @monotonic
 * alone for the latest boot that has it, or a copy of one that the library returned.
 */
struct mmapd_time {
	uint64_t wall;	    /* CLOCK_REALTIME */
	uint64_t monotonic; /* CLOCK_MONOTONIC */
	uint8_t boot[16];
};

/* A log directory, which may be written meanwhile. Threads can share it; cursors outlive it. */
struct mmapd_log;

/* -ENOENT: no such directory. -ENODATA: it holds no log. -EPROTONOSUPPORT: upgrade libmmapd. */
int mmapd_log_open(const char *dir, struct mmapd_log **ret, struct mmapd_error *err);
void mmapd_log_close(struct mmapd_log *log);

/* Its first instant, and the last up to which it is complete by now. */
int mmapd_log_span(const struct mmapd_log *log, struct mmapd_time *ret_since,
		   struct mmapd_time *ret_until, struct mmapd_error *err);

/* For events: the window may start after the end of the log, which is yet to get there. */
#define MMAPD_QUERY_FOLLOW UINT64_C(1)
/* For an address: every occupant, oldest first, not just the last. */
#define MMAPD_QUERY_HISTORY UINT64_C(2)
/* A time with @monotonic alone is a stamp from the kernel's log, whose clock drifts. */
#define MMAPD_QUERY_KERNEL_STAMPS UINT64_C(4)

/*
 * Zero it and set @size: every other field then has its default. The strings are as for the options
 * of mmapctl(1), and need not outlive the call. A question ignores fields that are not for it.
 *
 * Three errors mean that the log cannot answer: -ESRCH (no such process), -ERANGE (a time outside
 * it) and -ENOMSG (not recorded). -EOPNOTSUPP: a flag or field is newer than this library.
 */
struct mmapd_query {
	size_t size;
	const char *pid; /* One pid, tid or process id. For events, a list of them or NULL. */
	const char *comm, *unit, *cgroup, *container;
	struct mmapd_time since, until; /* Inclusive. */
	struct mmapd_time at;		/* For maps and an address; by default its last moment. */
	uint64_t interval; /* For usage; by default one that makes a few dozen points. */
	uint64_t flags;
	const char *pod, *pod_namespace;
};

/* What may make an answer wrong or incomplete. */
struct mmapd_coverage {
	size_t size;
	uint64_t gaps, lost; /* In mappings, damage included; and the records lost in them. */
	uint64_t sample_gaps;
	uint64_t poll_delay; /* If @polled, how late a removal may show; 0 if unknown. */
	bool certain;	     /* Neither a gap nor polling may have changed the mappings. */
	bool damaged, polled;
	bool no_data;	    /* Only executable mappings were recorded. */
	bool clock_stepped; /* The clock showed a wall time of the query twice, or never. */
};

#define MMAPD_PERM_READ 1U
#define MMAPD_PERM_WRITE 2U
#define MMAPD_PERM_EXEC 4U
#define MMAPD_PERM_SHARED 8U

/* Here and below, a path, name or symbol is the observed process's text: any bytes but NUL. */
struct mmapd_mapping {
	size_t size;
	uint64_t start, end, offset, inode;
	uint64_t mapped_at; /* Wall time; if @synthesized, when it was first seen. */
	const char *path;   /* "" for anonymous memory, or a label such as "[heap]". */
	const char *kind;   /* "code", "file", "heap" and so on, as in mmapctl's JSON. */
	const char *call;   /* "mmap", "brk" and so on, likewise. */
	uint32_t device_major, device_minor;
	uint32_t perms;
	uint32_t tid;
	bool synthesized; /* Read from /proc, and not seen to be made. */
};

/* The values of an event's @type. Skip those that you do not know. */
enum mmapd_event_type {
	MMAPD_EVENT_MAP = 0,
	MMAPD_EVENT_UNMAP = 1,
	MMAPD_EVENT_MOVE = 2,
	MMAPD_EVENT_FORK = 3,
	MMAPD_EVENT_EXEC = 4,
	MMAPD_EVENT_EXIT = 5,
	MMAPD_EVENT_COMM = 6,
	MMAPD_EVENT_CGROUP = 7,
	MMAPD_EVENT_SAMPLE = 8,
	MMAPD_EVENT_FAULT = 9,
	MMAPD_EVENT_USAGE = 10,
	MMAPD_EVENT_OBJECT = 11,
	MMAPD_EVENT_JIT = 12,
	MMAPD_EVENT_RECORDING = 13,
	MMAPD_EVENT_CLOCK = 14,
	MMAPD_EVENT_GAP = 15,
	MMAPD_EVENT_SNAPSHOT = 16,
	MMAPD_EVENT_LIMITS = 17,
	MMAPD_EVENT_SIGNAL = 18,
	MMAPD_EVENT_REFUSAL = 19,
	MMAPD_EVENT_HEAP = 20,
	MMAPD_EVENT_ALLOCATION = 21,
	MMAPD_EVENT_FREE = 22,
};

/* Where a comment lists types, the field is 0 or NULL for all others. */
struct mmapd_event {
	size_t size;
	struct mmapd_time time;
	uint32_t type;
	uint32_t pid, tid;   /* 0 for an event of the host. */
	uint32_t parent_pid; /* fork */
	const char *type_name;
	const char *process, *comm; /* Its process id and thread name. Each may be NULL. */
	/* As in mmapctl's JSON. map, unmap: call. fork, exit, fault: kind. gap: cause.
	 * signal: reason. refusal: limit. heap: state. */
	const char *detail;
	const char *name;     /* object, cgroup: path. jit: function. recording: target. */
	const char *build_id; /* object, in hexadecimal, if it has one */
	const struct mmapd_mapping *mapping; /* map */
	uint64_t start, end;		     /* map, unmap, move, jit, allocation */
	uint64_t address; /* move: destination. fault, signal, allocation, free. */
	/* unmap, usage: bytes removed, resident. sample: CPU time. fault: faults. gap: lost.
	 * refusal: bytes. allocation: the bytes that it stands for. limits: the cgroup's. */
	uint64_t amount;
	uint64_t since, until; /* Wall times. gap; an unmap that was not seen to happen. */
	bool synthesized, certain;
	bool keeps_source; /* move */
	bool ends_process; /* exit */
	bool samples_only; /* gap */
	bool exact;	   /* snapshot */
	uint16_t padding;

	int32_t exit_code; /* exit; -1 for every event that has none. */
	uint32_t signal;   /* exit, if a signal ended the process. signal. */
	const char *pod_namespace, *pod, *container_name; /* cgroup. Each may be NULL. */
};

/* One frame of a stack. */
struct mmapd_frame {
	size_t size;
	const char *function; /* Demangled, or NULL. */
	const char *object;   /* The last part of the path, "[kernel]", "[jit]" or the like. */
	const char *path;     /* Or NULL. */
	uint64_t address;     /* An offset in the file, if it has a path. */
	const char *source;   /* Of a function in Python, Java or JavaScript; else NULL. */
	uint32_t line;	      /* In @source, or 0. */
};

/* What happened, in order. @query may be NULL. To follow the log, sleep at the end and go on. */
struct mmapd_events;

int mmapd_events_open(const struct mmapd_log *log, const struct mmapd_query *query,
		      struct mmapd_events **ret, struct mmapd_error *err);
int mmapd_events_next(struct mmapd_events *events, const struct mmapd_event **ret,
		      struct mmapd_error *err);
/* The frames of the last event's stack, leaf first; at once 0 if it has none. The event stays lent.
 */
int mmapd_events_next_frame(struct mmapd_events *events, const struct mmapd_frame **ret,
			    struct mmapd_error *err);
/* Of the events so far. Like those below, it is lent until the next call on the cursor. */
const struct mmapd_coverage *mmapd_events_coverage(struct mmapd_events *events);
void mmapd_events_close(struct mmapd_events *events);

/* The lines of a process's /proc/PID/maps at one instant. */
struct mmapd_maps;

int mmapd_maps_open(const struct mmapd_log *log, const struct mmapd_query *query,
		    struct mmapd_maps **ret, struct mmapd_error *err);
int mmapd_maps_next(struct mmapd_maps *maps, const struct mmapd_mapping **ret,
		    struct mmapd_error *err);
const struct mmapd_coverage *mmapd_maps_coverage(struct mmapd_maps *maps);
void mmapd_maps_close(struct mmapd_maps *maps);

/* One stay of a mapping at an address. */
struct mmapd_occupant {
	size_t size;
	uint64_t address;
	const struct mmapd_mapping *mapping; /* NULL if the log shows none at this address. */
	const char *build_id;		     /* In hexadecimal, or NULL. */
	const char *symbol;		     /* Demangled, or NULL. */
	uint64_t file_offset, symbol_offset;
	uint64_t unmapped_at;	 /* Wall time, or 0. */
	uint64_t unmapped_since; /* For an unseen removal, when it was last known to be there. */
	const char *unmap_call;	 /* NULL, and @unmapped_by 0, unless its removal was seen. */
	uint32_t unmapped_by;	 /* A tid. */
	bool mapped;		 /* It is still there at the instant asked about. */
	bool certain;
};

/* For each address in turn, what was there at one instant, or else last before it. */
struct mmapd_resolve;

int mmapd_resolve_open(const struct mmapd_log *log, const struct mmapd_query *query,
		       const uint64_t *addresses, size_t n_addresses, struct mmapd_resolve **ret,
		       struct mmapd_error *err);
int mmapd_resolve_next(struct mmapd_resolve *resolve, const struct mmapd_occupant **ret,
		       struct mmapd_error *err);
const struct mmapd_coverage *mmapd_resolve_coverage(struct mmapd_resolve *resolve);
void mmapd_resolve_close(struct mmapd_resolve *resolve);

struct mmapd_usage_point {
	size_t size;
	struct mmapd_time time;
	uint64_t mappings, mapped_bytes;
	uint64_t heap_bytes, stack_bytes, anonymous_bytes, file_bytes, shared_bytes, code_bytes;
	uint64_t resident_bytes;	    /* 0 until it was sampled. */
	uint64_t peak_mappings, peak_bytes; /* Since the point before. */
	bool certain;

	/* All 0 if the last is. */
	uint64_t resident_anon_bytes, resident_file_bytes, resident_shared_bytes, swap_bytes;
	uint64_t peak_resident_bytes;
};

struct mmapd_trend {
	size_t size;
	uint64_t span; /* The time that it is taken from, up to the last point; 0 for no trend. */
	double mappings_per_second, bytes_per_second;
	uint64_t max_map_count;
	uint64_t limit_at; /* The wall time at which the mappings would meet that, or 0. */

	uint64_t resident_span;
	double resident_bytes_per_second;
	uint64_t memory_limit_bytes,
		memory_limit_at; /* The cgroup's or RLIMIT_AS; each may be 0. */
};

/* The size of a process's address space over its life. -E2BIG: the interval is too short. */
struct mmapd_usage;

int mmapd_usage_open(const struct mmapd_log *log, const struct mmapd_query *query,
		     struct mmapd_usage **ret, struct mmapd_error *err);
int mmapd_usage_next(struct mmapd_usage *usage, const struct mmapd_usage_point **ret,
		     struct mmapd_error *err);
const struct mmapd_trend *mmapd_usage_trend(struct mmapd_usage *usage);
const struct mmapd_coverage *mmapd_usage_coverage(struct mmapd_usage *usage);
void mmapd_usage_close(struct mmapd_usage *usage);

/* How a process ended. What is unknown or does not apply is 0 or NULL. */
struct mmapd_ending {
	size_t size;
	struct mmapd_time time;
	const char *process, *comm;
	const char *cause, *reason; /* As in the JSON of mmapctl why. */
	const char *const *stack;   /* A crash's functions, leaf first. */
	size_t stack_depth;
	uint64_t address;
	uint64_t peak_resident_bytes, memory_limit_bytes, refused_bytes;
	uint32_t pid, tid, sender_pid, signal;
	int32_t exit_code; /* -1 if it has none. */
	bool has_address, certain;
};

/*
 * If the query's pid names one process, that one. Else those that a signal ended, or that were
 * refused memory. @query may be NULL.
 */
struct mmapd_endings;

int mmapd_endings_open(const struct mmapd_log *log, const struct mmapd_query *query,
		       struct mmapd_endings **ret, struct mmapd_error *err);
int mmapd_endings_next(struct mmapd_endings *endings, const struct mmapd_ending **ret,
		       struct mmapd_error *err);
const struct mmapd_coverage *mmapd_endings_coverage(struct mmapd_endings *endings);
void mmapd_endings_close(struct mmapd_endings *endings);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
