#include "cli/message.h"
#include "output/fields.h"
#include "replay/workload.h"

#define SHORT_CONTAINER_ID_SIZE 12

struct process_row {
	struct process_id id;
	uint32_t pid, ppid, inner_pid;
	struct text *comm, *cgroup;
	struct pod pod;
	struct slice workload;
	uint64_t started, first_seen, last_seen; /* Wall time. */
	const char *state;
	struct event_exit exit;
	bool has_exited;
};

struct process_listing {
	struct replay *replay;
	ARRAY(struct process_row *) rows;
	struct idmap alive; /* The rows, by pid. */
	bool has_units, has_containers, has_pods;
};

static void process_listing_done(struct process_listing *listing)
{
	for (size_t i = 0; i < listing->rows.n; i++) {
		text_unref(listing->rows.items[i]->comm);
		text_unref(listing->rows.items[i]->cgroup);
		pod_unref(&listing->rows.items[i]->pod);
		free(listing->rows.items[i]);
	}
	free(listing->rows.items);
	idmap_done(&listing->alive);
	replay_free(listing->replay);
}

static struct process_row *add_row(struct process_listing *listing, const struct process *process)
{
	const struct model *model = replay_model(listing->replay);
	uint64_t seen = replay_wall_time(listing->replay, process->since);
	struct process_row *row = malloc(sizeof(*row));

	if (!row || array_push(&listing->rows, row) < 0) {
		free(row);
		return NULL;
	}
	*row = (struct process_row){
		.id = process_id_of(model, process),
		.pid = process->pid,
		.ppid = process->ppid,
		.started = seen,
		.first_seen = seen,
		.state = "alive",
	};
	if (process->synthesized)
		row->started =
			MIN(seen, model->clock.realtime - model->clock.boottime + process->start);
	return idmap_put(&listing->alive, process->pid, row) < 0 ? NULL : row;
}

/* A pod's unit only repeats its container's id. */
static struct slice shown_unit(const struct process_row *row)
{
	return cgroup_unit(row->pod.name ? NULL : row->cgroup);
}

/* A process is listed if it was ever selected, under the name that it had last. */
static int note_process(struct process_listing *listing, const struct process *process)
{
	if (!process)
		return 0;

	struct process_row *row = idmap_get(&listing->alive, process->pid);
	if (!row && !replay_selects(listing->replay, process))
		return 0;
	if (!row)
		row = add_row(listing, process);
	if (!row)
		return -ENOMEM;
	text_assign(&row->comm, process->comm);
	text_assign(&row->cgroup, process->cgroup);
	pod_assign(&row->pod, &process->pod);
	row->workload =
		pod_workload(&row->pod, row->cgroup, replay_model(listing->replay)->recording.host);
	row->inner_pid = process->inner_pid ? process->inner_pid : process->pid;
	listing->has_pods |= row->pod.name != NULL;
	listing->has_units |= shown_unit(row).size > 0;
	listing->has_containers |= cgroup_container(row->cgroup).size > 0;
	return 0;
}

static void end_row(struct process_listing *listing, uint32_t pid, struct event_exit exit)
{
	struct process_row *row = idmap_remove(&listing->alive, pid);

	if (!row)
		return;
	row->last_seen = replay_now(listing->replay);
	row->exit = exit;
	row->has_exited = exit.kind != EXIT_DETACHED;
	row->state = exit_kind_name(exit.kind);
}

/* After a reboot or damage, which end processes without an event. */
static int note_state(struct process_listing *listing)
{
	const struct model *model = replay_model(listing->replay);
	const struct process *process;

	for (size_t i = 0; i < listing->rows.n; i++) {
		const struct process_row *row = listing->rows.items[i];

		process = row->last_seen ? NULL : model_process(model, row->pid);
		if (!row->last_seen &&
		    (!process || strcmp(process_id_of(model, process).text, row->id.text) != 0))
			end_row(listing, row->pid, (struct event_exit){ EXIT_MISSED });
	}
	IDMAP_FOREACH(&model->processes, process)
		if (note_process(listing, process) < 0)
			return -ENOMEM;
	return 0;
}

static int note_event(struct process_listing *listing, const struct event *event)
{
	const struct model *model = replay_model(listing->replay);
	bool is_new_boot = model_is_new_boot(model, event);

	if (model_ending_process(model, event))
		end_row(listing, event->pid,
			event->type == EVENT_EXIT ? event->exit
						  : (struct event_exit){ EXIT_MISSED });
	if (!is_new_boot && !event_names_process(event))
		return 0;
	if (replay_apply(listing->replay) < 0)
		return -ENOMEM;
	return is_new_boot ? note_state(listing)
			   : note_process(listing, model_process(model, event->pid));
}

static int compare_rows(const void *a, const void *b)
{
	const struct process_row *x = *(struct process_row *const *)a,
				 *y = *(struct process_row *const *)b;

	return COMPARE(x->started, y->started) ?: COMPARE(x->pid, y->pid);
}

static int collect(struct process_listing *listing, struct mmapd_error *err)
{
	const struct event *event;
	int r;

	replay_skip_mappings(listing->replay);
	replay_set_progress(listing->replay, progress_show, "Reading");
	while ((r = replay_next(listing->replay, &event, err)) > REPLAY_END)
		if ((r == REPLAY_STATE ? note_state(listing) : note_event(listing, event)) < 0)
			return error_no_memory(err);
	array_sort(&listing->rows, compare_rows);
	return r < 0 ? r : replay_look_for_gaps(listing->replay, err);
}

static void output_row(struct output *out, const struct process_listing *listing,
		       const struct process_row *row)
{
	uint64_t last_seen = row->last_seen ? row->last_seen : replay_now(listing->replay);
	struct slice container = cgroup_container(row->cgroup);

	output_process(out, row->pid, row->id.text);
	output_count(out, "ppid", "PPID", row->ppid);
	output_count(out, "inner_pid", listing->has_containers ? "INNER" : NULL, row->inner_pid);
	output_time(out, "started", "STARTED", row->started);
	output_time(out, "exited", "EXITED", row->has_exited ? row->last_seen : 0);
	output_time(out, "first_seen", NULL, row->first_seen);
	output_time(out, "last_seen", NULL, last_seen);
	output_string(out, "state", "STATE", row->state);
	output_exit_status(out, "STATUS", &row->exit);
	output_text(out, "cgroup", NULL, row->cgroup);
	output_slice(out, "unit", listing->has_units ? "UNIT" : NULL,
		     out->json ? cgroup_unit(row->cgroup) : shown_unit(row));
	output_text(out, "namespace", listing->has_pods ? "NAMESPACE" : NULL,
		    row->pod.namespace_name);
	output_text(out, "pod", listing->has_pods ? "POD" : NULL, row->pod.name);
	output_slice(out, "workload", NULL, row->workload);
	if (!out->json && container.size == CONTAINER_ID_SIZE)
		container.size = SHORT_CONTAINER_ID_SIZE;
	output_slice(out, "container", listing->has_containers ? "CONTAINER" : NULL, container);
	output_text(out, "container_name", listing->has_pods ? "NAME" : NULL, row->pod.container);
	output_text(out, "comm", "COMM", row->comm);
	output_end_row(out, strcmp(row->state, exit_kind_name(EXIT_MISSED)) != 0 &&
				    !coverage_has_gap(replay_coverage(listing->replay), row->pid,
						      row->first_seen, last_seen));
}

static int run(const struct invocation *invocation)
{
	_cleanup_(output_done) struct output out = output_for(invocation);
	_cleanup_(process_listing_done) struct process_listing listing = { 0 };
	struct mmapd_error err;

	if (replay_open(invocation->dir, &invocation->selection, &listing.replay, &err) < 0 ||
	    collect(&listing, &err) < 0)
		return fail(&err);
	for (size_t i = 0; i < listing.rows.n; i++)
		output_row(&out, &listing, listing.rows.items[i]);

	int status = output_finish(&out);
	if (listing.rows.n == 0 && !out.json)
		say("no process matches");
	say_coverage(replay_coverage(listing.replay), BASIS_PROCESSES);
	return status;
}

const struct command command_ps = {
	.name = "ps",
	.summary = "List the processes that were seen, dead ones too",
	.details =
		"STATE is as at the end of the log or window: alive, exited, missed (found to be gone\n"
		"at EXITED, after a gap) or detached (no longer watched). STATUS is its exit code or\n"
		"the signal that ended it; 'mmapctl why' has more.\n",
	.examples = "  mmapctl ps\n"
		    "  mmapctl ps --comm 'php*' --since 14:00 --until 14:05\n"
		    "  mmapctl ps --unit nginx --json\n",
	.takes = TAKES_ALL,
	.run = run,
};
