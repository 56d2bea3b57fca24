/*
 * The pipeline from the kernel to the log, as the service drives it. Every call is made from the
 * main thread, with the signals that the service handles already blocked.
 */
#pragma once

#include "broker/broker.h"
#include "log/writer.h"
#include "util/settings.h"

/* The recorder borrows all of this for its life. */
struct recorder_setup {
	const struct options *options;
	struct broker *broker;
	int log_dir_fd;	      /* Unused by recorder_probe(). */
	int cgroup_fd;	      /* Or -1. */
	uint32_t command_pid; /* The child that is held before its exec, or 0. */
};

/* How the recording is made, after "auto", a reload or the budget have had their say. */
struct recorder_mode {
	bool per_task;
	enum unmaps_source unmaps;
	enum lock_hook lock_hook;
	char why_polling[256]; /* Cause and remedy, if tracing was wanted and cannot be had. */
	uint32_t frequency;
	bool kernel_stacks;
	uint64_t ring_size;
	size_t descriptors;
};

struct recorder_stats {
	uint64_t events[EVENT_TYPE_COUNT];
	uint64_t gaps[GAP_CAUSE_COUNT], lost[GAP_CAUSE_COUNT];
	uint64_t fatal_signals[REASON_COUNT];
	uint64_t size_mismatches; /* Times that an address space's size was not the kernel's. */
	uint64_t settled_until;	  /* Monotonic. It advances while every stage moves. */
	uint64_t readers_cpu_time;
	struct log_writer_stats log;
};

struct recorder;

/* Opens the events as a recording would, and closes them again. For --check. */
int recorder_probe(const struct recorder_setup *setup, struct recorder_mode *ret,
		   struct mmapd_error *err);

/*
 * Locks the log, opens the events and maps their rings. Starts no thread: call it with privilege.
 */
int recorder_new(const struct recorder_setup *setup, struct recorder **ret,
		 struct mmapd_error *err);
void recorder_free(struct recorder *recorder);
DEFINE_CLEANUP(struct recorder *, recorder_free)

/* Starts the threads and the first snapshots. Call it once privilege has gone. */
int recorder_start(struct recorder *recorder, struct mmapd_error *err);

/* Either is readable when recorder_step() has work, which is several times a second. */
int recorder_fd(const struct recorder *recorder);
int recorder_clock_fd(const struct recorder *recorder);
int recorder_step(struct recorder *recorder, struct mmapd_error *err);

/* A lighter step, for when so long has passed without one. The pause may be UINT64_MAX. */
uint64_t recorder_tick_pause(const struct recorder *recorder);
int recorder_tick(struct recorder *recorder, struct mmapd_error *err);

/* Events are live and the first snapshot is in the log. */
bool recorder_is_ready(const struct recorder *recorder);

/* With its status and peak resident size, as wait4() gives them. */
void recorder_take_command_end(struct recorder *recorder, int status, uint64_t peak_bytes);

/* Every process of --pid is gone. */
bool recorder_is_finished(const struct recorder *recorder);

/* With no gap in mappings. On failure the old settings stay, and the recording goes on. */
int recorder_configure(struct recorder *recorder, const struct settings *settings,
		       struct mmapd_error *err);
int recorder_rotate(struct recorder *recorder, struct mmapd_error *err);

/* Drains, writes everything and seals the log. */
int recorder_stop(struct recorder *recorder, struct mmapd_error *err);

const struct recorder_mode *recorder_mode(const struct recorder *recorder);
struct recorder_stats recorder_stats(const struct recorder *recorder);
const struct model *recorder_model(const struct recorder *recorder);
