/* Recordings that never happened, for tests and benchmarks of whatever reads a log. */
#pragma once

#include "base/clock.h"
#include "log/writer.h"

/* 2026-01-01 00:00:00 UTC, which is 1000 s after the boot. */
#define SYNTHETIC_WALL (UINT64_C(1767225600) * SECOND)
#define SYNTHETIC_MONOTONIC (1000 * SECOND)

/* The first of the servers, which live throughout and have a pid every SYNTHETIC_PID_STEP. */
#define SYNTHETIC_PID 1000
#define SYNTHETIC_PID_STEP 10

/* Stands in for the daemon: it writes events, and keeps the model that the writer describes. */
struct mock_daemon {
	struct pool *pool;
	struct model model;
	struct log_writer *writer;
	uint64_t time;		    /* Of the last event. */
	struct event_sink observer; /* Optional. Sees each event before it is written. */
};

/* Creates @dir or continues the log in it. Call mock_daemon_done() even if this fails. */
int mock_daemon_open(struct mock_daemon *mock, const char *dir, const struct log_limits *limits,
		     struct mmapd_error *err);
void mock_daemon_done(struct mock_daemon *mock);

int mock_daemon_write(struct mock_daemon *mock, const struct event *event);

/* Writes a recording and a clock event at @time, for the boot whose id is made of that byte. */
int mock_daemon_begin(struct mock_daemon *mock, uint8_t boot, uint64_t time, uint64_t wall);

struct synthetic_options {
	uint64_t seed;
	uint64_t events; /* At least this many, and at most a few dozen more. */
	uint64_t rate;	 /* Events a second. */
	unsigned servers;
};

/*
 * Records a busy host, after mock_daemon_begin(): threaded servers that map, unmap, leak, fault and
 * are sampled, and short-lived commands. It flushes as the daemon does, but not at the end.
 */
int synthetic_record(struct mock_daemon *mock, const struct synthetic_options *options);
