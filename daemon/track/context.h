/*
 * What every module of the tracker needs: the services, the model, the way to send it events, and
 * how far the records have come. Events are stamped with that time, which never goes back.
 *
 * Functions in this folder return 0 or -ENOMEM. Those that say so return -EAGAIN to wait for a file
 * or for /proc, and are then called again with the same record.
 */
#pragma once

#include <assert.h>

#include "base/clock.h"
#include "track/services.h"

#define NEVER UINT64_MAX
#define ADDRESS_END (UINT64_MAX - 4095)

/* How long after it was drained a record may wait for an unwind table or for /proc. */
#define WAIT_MAX (500 * MSEC)

/* And for a file's version, without which the mapping has no names for the rest of its life. */
#define VERSION_WAIT_MAX (3 * SECOND)

/* From a change to its record, or from a record to the change's showing in /proc. */
#define SETTLING_TIME (5 * MSEC)

struct track_context {
	struct services services;
	struct host_layout layout;
	struct pool *pool;
	const struct model *model; /* @sink applies each event to it. */
	struct event_sink sink;
	bool has_task_hooks; /* BPF reports births and cgroups, whether or not unmaps are traced. */

	uint64_t now;
	uint64_t blind_until; /* Up to here, any record may be missing. */
	uint64_t size_mismatches, sampled_cpu_time;
	bool is_attaching; /* The first snapshots are still being taken. */
};

static inline int emit(const struct track_context *context, const struct event *event)
{
	assert(event->time == context->now);
	return event_send(context->sink, event);
}

static inline uint64_t real_time(const struct track_context *context)
{
	return call_service(context->services, now);
}

static inline uint64_t boot_time(const struct track_context *context, uint64_t monotonic)
{
	return context->model->clock.boottime + (monotonic - context->model->clock_time);
}

static inline bool recording_polls(const struct track_context *context)
{
	return context->model->recording.unmaps == UNMAPS_POLL;
}

static inline bool record_may_wait(const struct track_context *context, const struct record *record,
				   uint64_t patience)
{
	return record->arrived_at && real_time(context) < record->arrived_at + patience;
}
