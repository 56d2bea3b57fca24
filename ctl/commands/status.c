#include <inttypes.h>

#include "base/escape.h"
#include "cli/message.h"
#include "log/verify.h"
#include "output/fields.h"
#include "output/json.h"

#define RUNTIME_ROWS_MAX 256

/* The processes that have had one version of a runtime in one state. */
struct runtime_row {
	struct event_runtime runtime;
	struct idmap pids;
};

struct status {
	const struct timeline *timeline;
	const struct model *model; /* At the end of the log. */
	struct log_summary summary;
	uint64_t boots;
	ARRAY(struct runtime_row) runtimes; /* Since the last checkpoint. */
};

static void status_done(struct status *status)
{
	for (size_t i = 0; i < status->runtimes.n; i++) {
		text_unref(status->runtimes.items[i].runtime.version);
		idmap_done(&status->runtimes.items[i].pids);
	}
	free(status->runtimes.items);
}

static int count_runtime(struct status *status, const struct event_runtime *runtime, uint32_t pid)
{
	size_t i = 0;

	for (; i < status->runtimes.n; i++) {
		const struct event_runtime *known = &status->runtimes.items[i].runtime;

		if (known->version == runtime->version && known->language == runtime->language &&
		    known->state == runtime->state)
			break;
	}
	if (!runtime->version || i == RUNTIME_ROWS_MAX)
		return 0;
	if (i == status->runtimes.n) {
		if (array_push(&status->runtimes, (struct runtime_row){ *runtime }) < 0)
			return -ENOMEM;
		text_ref(runtime->version);
	}
	return idmap_put_number(&status->runtimes.items[i].pids, pid, 1);
}

static int count_runtimes_of(struct status *status, const struct process *process, uint32_t pid)
{
	int r = 0;

	for (enum language language = 0; process && r == 0 && language < LANGUAGE_COUNT; language++)
		r = count_runtime(status, &process->memory->runtimes[language], pid);
	return r;
}

/* A fork that only starts another program does not count, so each is counted as it ends. */
static int count_runtimes(struct status *status, int step, const struct event *event)
{
	const struct process *process;
	int r = 0;

	if (step == REPLAY_EVENT)
		return event->type == EVENT_RUNTIME
			       ? count_runtime(status, &event->runtime, event->pid)
			       : count_runtimes_of(status,
						   model_ending_process(status->model, event),
						   event->pid);
	IDMAP_FOREACH(&status->model->processes, process)
		r = r ?: count_runtimes_of(status, process, process->pid);
	return r;
}

static int read_status(struct replay *replay, struct status *status, struct mmapd_error *err)
{
	const struct timeline *timeline = replay_timeline(replay);
	const struct log_epoch *epochs = timeline->epochs.items;
	const struct event *event = NULL;

	*status =
		(struct status){ .timeline = timeline, .model = replay_model(replay), .boots = 1 };
	for (size_t i = 1; i < timeline->epochs.n; i++)
		status->boots += !same_boot(epochs[i - 1].since.boot, epochs[i].since.boot);

	replay_skip_mappings(replay);
	int r = log_reader_summary(replay_reader(replay), &status->summary, err);
	if (r >= 0)
		r = replay_seek(replay, epochs[timeline->epochs.n - 1].position, err);
	if (r < 0)
		return r;
	do {
		r = replay_next(replay, &event, err);
		if (r >= 0 && count_runtimes(status, r, event) < 0)
			return error_no_memory(err);
	} while (r > REPLAY_END);
	return r;
}

static void output_status(struct output *out, const struct status *status, bool certain)
{
	const struct log_summary *summary = &status->summary;

	output_time(out, "since", NULL, status->timeline->start.wall);
	output_time(out, "until", NULL, status->timeline->end.wall);
	output_summary(out, summary);
	output_count(out, "boots", NULL, status->boots);
	output_string(out, "boot", NULL, format_boot(status->timeline->end.boot).text);
	output_count(out, "processes", NULL, status->model->processes.n);
	output_recording(out, &status->model->recording);
	json_key(&out->pending, "runtimes");
	json_open(&out->pending, '[');
	for (size_t i = 0; i < status->runtimes.n; i++) {
		const struct runtime_row *row = &status->runtimes.items[i];
		unsigned state = row->runtime.state;

		json_open(&out->pending, '{');
		output_string(out, "runtime", NULL, language_name(row->runtime.language));
		output_text(out, "version", NULL, row->runtime.version);
		output_string(out, "state", NULL, runtime_state_name(state));
		output_string(out, "reason", NULL,
			      state == RUNTIME_READ ? NULL : runtime_state_reason(state));
		output_count(out, "processes", NULL, row->pids.n);
		output_close(out);
	}
	json_close(&out->pending, ']');
	output_end_row(out, certain);
}

static void put_runtime(struct buffer *text, const struct runtime_row *row)
{
	const struct event_runtime *runtime = &row->runtime;

	buffer_printf(text, "Runtime    %s%s", language_name(runtime->language),
		      runtime->version->size ? " " : "");
	buffer_put_escaped(text, runtime->version->bytes, runtime->version->size);
	buffer_printf(text, " in %zu %s: %s%s\n", row->pids.n,
		      row->pids.n == 1 ? "process" : "processes",
		      runtime->state == RUNTIME_READ ? "read" : "not read, since ",
		      runtime_state_reason(runtime->state));
}

static void put_status(struct buffer *text, const char *dir, const struct status *status)
{
	const struct log_time *start = &status->timeline->start, *end = &status->timeline->end;
	const struct recording *recording = &status->model->recording;
	const struct log_summary *summary = &status->summary;

	buffer_puts(text, "Log        ");
	buffer_put_escaped(text, dir, strlen(dir));
	buffer_printf(text, "\nSince      %s\nUntil      %s (%s later%s)\n",
		      format_local_time(start->wall, 3).text, format_local_time(end->wall, 3).text,
		      format_span(saturating_sub(end->wall, start->wall)).text,
		      summary->open_ended ? "; still being written, or mmapd was killed" : "");
	buffer_printf(text, "Size       %s, of which %s are symbols\nSegments   %" PRIu64 "\n",
		      format_size(summary->bytes).text, format_size(summary->store_bytes).text,
		      summary->segments);
	buffer_printf(text,
		      "Events     %" PRIu64 "\nGaps       %" PRIu64 "\nLost       %" PRIu64 "\n",
		      summary->events, summary->gaps, summary->lost);
	if (status->boots > 1)
		buffer_printf(text, "Boots      %" PRIu64 "\n", status->boots);
	if (!status->model->has_recording)
		return;
	buffer_printf(text, "Processes  %zu at the end\nHost       ", status->model->processes.n);
	buffer_put_escaped(text, recording->host, strlen(recording->host));
	buffer_puts(text, ", Linux ");
	buffer_put_escaped(text, recording->kernel, strlen(recording->kernel));
	buffer_puts(text, "\nRecording  mmapd ");
	put_recording_options(text, recording);
	buffer_put_byte(text, '\n');
	for (size_t i = 0; i < status->runtimes.n; i++)
		put_runtime(text, &status->runtimes.items[i]);
}

static int run(const struct invocation *invocation)
{
	_cleanup_(output_done) struct output out = output_for(invocation);
	_cleanup_(replay_freep) struct replay *replay = NULL;
	_cleanup_(status_done) struct status status = { 0 };
	struct mmapd_error err;

	if (replay_open(invocation->dir, &invocation->selection, &replay, &err) < 0 ||
	    read_status(replay, &status, &err) < 0)
		return fail(&err);

	bool is_damaged = status.summary.damaged ||
			  (replay_coverage(replay)->mapping_gaps.causes & 1U << GAP_DAMAGE);
	if (out.json)
		output_status(&out, &status, !is_damaged && status.summary.gaps == 0);
	else
		put_status(&out.pending, invocation->dir, &status);
	int result = output_finish(&out);
	if (status.summary.gaps)
		say("the log has gaps; 'mmapctl events --type gap' lists them");
	if (is_damaged)
		say("the log is damaged, so these counts may be too low; 'mmapctl verify' shows the damage");
	return result;
}

const struct command command_status = {
	.name = "status",
	.summary = "Show the log's span, size and losses, and what it records",
	.details =
		"It reads little more than headers. To check every byte, use 'mmapctl verify'.\n",
	.examples = "  mmapctl status\n"
		    "  mmapctl -D /var/log/mmapd status --json\n",
	.takes = TAKES_JSON,
	.run = run,
};
