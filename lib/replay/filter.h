/* A selection's process filters, in a form that is quick enough to ask at every event. */
#pragma once

#include "base/array.h"
#include "replay/selection.h"

/* A pid or tid; or with @is_id a process id, taken apart. */
struct pid_item {
	uint32_t number;
	bool is_id;
	uint64_t boot, start;
};

struct process_id process_id_text(const struct pid_item *item);

/* The answer for the text that was last asked about. */
struct filter_result {
	struct text *text;
	bool taken;
};

struct filter {
	const struct selection *selection;
	ARRAY(struct pid_item) pids;
	struct filter_result comm, cgroup, pod, namespace_name;
};

/* Borrows @selection. */
int filter_init(struct filter *filter, const struct selection *selection, struct mmapd_error *err);
void filter_done(struct filter *filter);

bool filter_takes(struct filter *filter, const struct model *model, const struct process *process);

/* For a process of which only the pid is known: false if that alone rules it out. */
bool filter_may_take(const struct filter *filter, uint32_t pid);
