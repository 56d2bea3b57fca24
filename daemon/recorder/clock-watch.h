/*
 * Keeps the log's idea of the other clocks right. Events are stamped on CLOCK_MONOTONIC. The wall
 * clock and CLOCK_BOOTTIME leave that one only by steps, of which a timerfd tells at once. The
 * clock of the kernel's log, which NTP does not correct, drifts away from it.
 */
#pragma once

#include "broker/broker.h"
#include "drain/ring.h"
#include "event/event.h"

struct clock_watch {
	int step_fd;		  /* Readable after a step. */
	struct ring kernel_clock; /* Not mapped if that could not be done. */
	uint64_t kernel_offset, kernel_read_at;
	struct event logged;
};

/* Call it before the other rings use up the memory that may be locked. */
int clock_watch_init(struct clock_watch *watch, struct broker_channel *channel);
void clock_watch_done(struct clock_watch *watch);

/* The first clock event, for an instant that has just passed. */
const struct event *clock_watch_start(struct clock_watch *watch, uint64_t time);

/* Lends a clock event if the last one no longer holds; else returns NULL. */
const struct event *clock_watch_check(struct clock_watch *watch);
