/* Reads the limits on a process's memory: its cgroup's, in v2 or v1, and RLIMIT_AS. */
#pragma once

#include "broker/broker.h"
#include "event/event.h"

/* @cgroups is its /proc/PID/cgroup, and @usage what it has just now. Returns 0 or a negative errno.
 */
int memory_limits_read(struct broker_channel *channel, uint32_t pid, const struct buffer *cgroups,
		       const struct event_usage *usage, struct event_limits *ret);
