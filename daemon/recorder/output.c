#include "recorder/output.h"

static struct model *logged_model(struct event_output *output)
{
	return output->no_data ? &output->code_model : &output->model;
}

int output_open(struct event_output *output, int dir_fd, const char *dir_name,
		const struct log_limits *limits, bool no_data, struct mmapd_error *err)
{
	output->no_data = no_data;
	return log_writer_open(dir_fd, dir_name, limits, logged_model(output), &output->writer,
			       err);
}

void output_done(struct event_output *output)
{
	log_writer_free(output->writer);
	model_done(&output->model);
	model_done(&output->code_model);
}

static int apply(void *model, const struct event *event)
{
	return model_apply(model, event);
}

int output_recover(struct event_output *output, struct pool *pool, uint64_t *ret_until,
		   struct mmapd_error *err)
{
	int r = log_writer_recover(output->writer, pool, logged_model(output), ret_until, err);

	if (r == 0 && output->no_data &&
	    model_describe(&output->code_model, *ret_until,
			   (struct event_sink){ apply, &output->model }) < 0)
		return error_no_memory(err);
	return r;
}

/* What @event means to executable mappings alone. Returns false if nothing. */
static bool keep_code(const struct model *model, struct event *event)
{
	const struct process *process = model_process(model, event->pid);

	if (event->type == EVENT_MAP && !(event->map.perms & PERM_EXEC)) {
		struct event_unmap replaced = {
			.start = event->map.start,
			.end = event->map.end,
			.since = event->synthesized && process ? process->memory->checked_at : 0,
			.call = event->map.call,
		};

		event->type = EVENT_UNMAP;
		event->unmap = replaced;
	}
	if (process && event->type == EVENT_UNMAP) {
		event->unmap.bytes = space_measure(&process->memory->space, &event->unmap.start,
						   &event->unmap.end);
		return event->unmap.bytes > 0;
	}
	if (process && event->type == EVENT_MOVE) {
		uint64_t start = event->move.start, end = event->move.end;

		return space_measure(&process->memory->space, &start, &end) > 0;
	}
	return true;
}

static int write_event(struct event_output *output, const struct event *event)
{
	output->events[event->type]++;
	if (event->type == EVENT_GAP) {
		output->gaps[event->gap.cause]++;
		output->lost[event->gap.cause] += event->gap.lost;
	}
	if (event->type == EVENT_SIGNAL)
		output->fatal_signals[event->signal.reason]++;
	int r = log_writer_append(output->writer, event);
	return r < 0 ? r : model_apply(logged_model(output), event);
}

static int write_code_only(struct event_output *output, const struct event *event)
{
	struct event reduced = *event;
	int r = keep_code(&output->code_model, &reduced) ? write_event(output, &reduced) : 0;

	return r < 0 ? r : model_apply(&output->model, event);
}

static int take(void *context, const struct event *event)
{
	struct event_output *output = context;
	int r = objects_precede(output->objects, &output->model, event, output_sink(output));

	if (r == 0)
		r = output->no_data ? write_code_only(output, event) : write_event(output, event);
	return r < 0 ? r : objects_observe(output->objects, &output->model, event);
}

struct event_sink output_sink(struct event_output *output)
{
	return (struct event_sink){ take, output };
}
