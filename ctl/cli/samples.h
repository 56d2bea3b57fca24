/* Reads a window's CPU samples into a profile, for the commands that need nothing else. */
#pragma once

#include "profile/collector.h"

struct samples_request {
	const char *dir;
	const struct selection *selection;
	const char *window_name; /* For messages. */
	enum owner_grain grain;
	bool omits_inlines;
};

/* Says what touches the answer, and then clears *@certain. Returns the exit status. */
int samples_read(const struct samples_request *request, struct profile *profile, bool *certain);

/* Whether this result of replay_next() shows a selected process, which an unknown pid never is. */
bool step_meets_selection(const struct replay *replay, int step, const struct event *event);
