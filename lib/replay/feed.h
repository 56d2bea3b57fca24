/* The selected events of a window, each with its process and whether it can be trusted. */
#pragma once

#include "replay/scout.h"
#include "symbols/symbolizer.h"

#define EVERY_EVENT_TYPE UINT32_MAX

/* It starts zeroed. */
struct feed {
	struct replay *replay;
	char *dir;
	struct scout scout;
	uint32_t types; /* A bit for each enum event_type. */
	bool is_filtered;
	bool saw_process; /* The selection has taken one, whatever the types. */
	/* The id of the process that was last asked for, and which that was. */
	struct process_id id;
	uint64_t id_start;
	uint32_t id_pid;
};

/* Lent until the next call. */
struct feed_item {
	const struct event *event;
	const struct log_time *time;
	const struct process *process; /* NULL for an event of the host. */
	const struct text *comm;       /* The thread's, or else the process's. May be NULL. */
	const char *leaf; /* The name of its stack's first frame, for a caller to set. */
	bool certain;
};

/* If @selection filters processes, the host's gaps are the only events of the host that pass. */
int feed_open(struct feed *feed, const char *dir, const struct selection *selection, uint32_t types,
	      struct mmapd_error *err);
void feed_done(struct feed *feed);

/* Returns 1, 0 at the end as for REPLAY_END, or a negative errno. */
int feed_next(struct feed *feed, struct feed_item *ret, struct mmapd_error *err);

/* As symbolizer_lookup(), for a frame of @item's event. Returns 0 or a negative errno. */
int feed_name_frame(struct feed *feed, const struct feed_item *item, struct frame frame,
		    struct symbolizer *symbolizer, struct symbol *ret, struct mmapd_error *err);

/* Lent until the next call. */
const char *feed_process_id(struct feed *feed, const struct process *process);
