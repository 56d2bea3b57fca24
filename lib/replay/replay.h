/*
 * The one way in which a question reads the log: it seeks to the window, feeds the model, and
 * keeps account of the gaps and damage that touch the answer.
 *
 * Three errors say that the log cannot answer: -ERANGE (a time outside it), -ESRCH (no such
 * process) and -ENOMSG (not recorded).
 */
#pragma once

#include "replay/coverage.h"
#include "replay/timeline.h"

struct replay;

/*
 * Borrows @selection's strings. If the window ends just beyond a log that is being written, this
 * waits a moment for it. A number in @selection's pid takes each of its holders in the window.
 */
int replay_open(const char *dir, const struct selection *selection, struct replay **ret,
		struct mmapd_error *err);
void replay_free(struct replay *replay);
DEFINE_CLEANUP(struct replay *, replay_free)

enum replay_step {
	REPLAY_END,   /* The model is as at the end of the window. */
	REPLAY_STATE, /* The model is as at the window's start, or was rebuilt after damage. */
	REPLAY_EVENT, /* *@ret is lent, and not yet applied: the model is as just before it. */
};

/*
 * Returns an enum replay_step, REPLAY_STATE first, or a negative errno. Filters no process. To
 * follow the log, sleep after REPLAY_END and call again, unless replay_is_over().
 */
int replay_next(struct replay *replay, const struct event **ret, struct mmapd_error *err);

/* Whether the log has passed the selection's @until. */
bool replay_is_over(const struct replay *replay);

/* Applies the lent event now, not in the next call. It stays valid. Returns 0 or -ENOMEM. */
int replay_apply(struct replay *replay);

/* For speed: from now on, address spaces are left empty. Generated code keeps its names. */
void replay_skip_mappings(struct replay *replay);

/* Likewise, if the selection is one process id, with that @pid: only its mappings stay right. */
void replay_focus(struct replay *replay, uint32_t pid);

const struct model *replay_model(const struct replay *replay);

/* The wall time that the replay has reached: the lent event's, or an end of the window. */
uint64_t replay_now(const struct replay *replay);
const struct log_time *replay_instant(const struct replay *replay);

/* The wall time of an instant of the current boot, such as a birth, as the clock stood then. */
uint64_t replay_wall_time(const struct replay *replay, uint64_t monotonic);

/* A gap event, with wall times. */
struct gap replay_gap(const struct replay *replay, const struct event *event);

/* Whether the selection takes @process, as it is now. False for NULL. */
bool replay_selects(const struct replay *replay, const struct process *process);

/* The window so far; complete after replay_look_ahead(). It has the selected processes' gaps. */
const struct coverage *replay_coverage(const struct replay *replay);

/* An object is logged once its symbols are stored, which takes seconds on a busy host. */
#define OBJECT_DELAY_MAX MINUTE

/*
 * After REPLAY_END, reads a little further for what is logged late: object events, which fill in
 * the files that the caller still holds, and gaps that reach back into the window. The model
 * stays as it is. Only replay_seek() makes replay_next() go on afterwards. For the objects
 * of the window's stacks, it reads up to OBJECT_DELAY_MAX of the log.
 */
int replay_look_ahead(struct replay *replay, struct mmapd_error *err);

/* As replay_look_ahead(), for a caller that needs no objects: it seldom has to decode anything. */
int replay_look_for_gaps(struct replay *replay, struct mmapd_error *err);

/* As replay_look_ahead(), but only until @file has its object. */
int replay_await_object(struct replay *replay, const struct file *file, struct mmapd_error *err);

/* For its epochs, span and position. Reading or seeking through it would confuse the replay. */
struct log_reader *replay_reader(const struct replay *replay);

/* The epochs and the span as they were on opening, and where the window lies in them. */
const struct timeline *replay_timeline(const struct replay *replay);

/* Starts afresh from an epoch, with REPLAY_STATE at the later of its start and the window's. */
int replay_seek(struct replay *replay, struct log_position position, struct mmapd_error *err);

/* Called every few ten thousand events, with the part of the work that is done. */
typedef void (*progress_sink)(void *context, double fraction);
void replay_set_progress(struct replay *replay, progress_sink tell, void *context);
