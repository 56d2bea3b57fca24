/*
 * The one way in which a question reads the log: it seeks to the window, feeds the model, and
 * keeps account of the gaps and damage that touch the answer.
 */
#pragma once

#include "log/reader.h"
#include "model/model.h"

/* Which processes and which stretch of time a question is about. Zeroed, it selects everything. */
struct selection {
	const char *pid; /* Pids, tids or process ids, separated by commas. */
	const char *comm, *unit, *cgroup, *container;
	uint64_t since, until; /* Wall time, inclusive; 0 for the log's own start or end. */
};

struct replay;

/* Borrows @selection's strings. -ERANGE: the window lies outside the log. */
int replay_open(const char *dir, const struct selection *selection, struct replay **ret,
		struct mmapd_error *err);
void replay_free(struct replay *replay);
DEFINE_CLEANUP(struct replay *, replay_free)

enum replay_step {
	REPLAY_END,   /* The model is as at the end of the window. */
	REPLAY_STATE, /* The model is as at the window's start, or was rebuilt after damage. */
	REPLAY_EVENT, /* *@ret is lent, and not yet applied: the model is as just before it. */
};

/* Returns an enum replay_step, REPLAY_STATE first, or a negative errno. Filters no process. */
int replay_next(struct replay *replay, const struct event **ret, struct mmapd_error *err);

const struct model *replay_model(const struct replay *replay);

/* The wall time that the replay has reached. */
uint64_t replay_now(const struct replay *replay);

/* Whether the selection takes @process, as it is now. */
bool replay_selects(const struct replay *replay, const struct process *process);

/*
 * After REPLAY_END, reads a little further for what is logged late: object events, which fill in
 * the files that the caller still holds, and gaps that reach back into the window.
 */
int replay_look_ahead(struct replay *replay, struct mmapd_error *err);
