/*
 * Finds the running descendants of the processes that --pid names.
 *
 * A process hands its events on only to children that it starts after its attach. So the caller
 * attaches to the newcomers and looks again, until there are none. Each look finds the children
 * that a member had started by the time of its attach, with their own descendants.
 *
 * mmapd itself and its broker are left out, since `mmapd --pid $$` descends from its target.
 */
#pragma once

#include "attach/attach-state.h"

/* It starts zeroed but for @channel. */
struct family {
	struct broker_channel *channel;
	struct idmap tasks; /* Every process that was listed, by pid. */
	pid_list newcomers; /* Of the last look. */
};

/* These two return 0 or a negative errno. */
int family_start(struct family *family, const pid_list *roots);

/* For when all members so far have been attached. */
int family_look_again(struct family *family);

void family_done(struct family *family);
