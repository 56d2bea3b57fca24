/*
 * Which process had which file mapped, how, and from when to when. A lifetime lasts for as long as
 * a process has any page of one file mapped with one set of permissions. The private data segments
 * of a program or library are no lifetimes of their own: its code stands for them.
 *
 * Memory follows the files that are mapped at one time, not the length of the log.
 */
#pragma once

#include "answers/lifetime.h"
#include "replay/replay.h"

struct lifetimes;

/*
 * @ended gets each lifetime of a selected process once, when it is over; but one whose object is
 * yet to be logged is held back for up to ten seconds of the log. Returns NULL when out of memory.
 */
struct lifetimes *lifetimes_new(lifetime_sink ended, void *context);
void lifetimes_free(struct lifetimes *lifetimes);
DEFINE_CLEANUP(struct lifetimes *, lifetimes_free)

/*
 * Takes every result of replay_next(), REPLAY_END too, before any replay_apply(). @event matters
 * for REPLAY_EVENT only.
 */
int lifetimes_take(struct lifetimes *lifetimes, const struct replay *replay, enum replay_step step,
		   const struct event *event);

/* Passes on what is held back. Call it after replay_look_ahead(). */
int lifetimes_flush(struct lifetimes *lifetimes);

/* Shows @visit the lifetimes of selected processes that are not over, by pid. At any time. */
int lifetimes_visit_open(const struct lifetimes *lifetimes, lifetime_sink visit, void *context);
