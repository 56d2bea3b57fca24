#include "answers/endings.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "profile/collector.h"

const char *ending_cause_name(enum ending_cause cause)
{
	static const char *const names[] = {
		[CAUSE_UNKNOWN] = "unknown",
		[CAUSE_ALIVE] = "alive",
		[CAUSE_EXIT] = "exit",
		[CAUSE_SIGNAL] = "signal",
		[CAUSE_STACK_OVERFLOW] = "stack-overflow",
		[CAUSE_OOM] = "oom",
	};

	return names[cause];
}

int exit_code_of(const struct event_exit *exit)
{
	return exit->has_status && WIFEXITED(exit->status) ? WEXITSTATUS(exit->status) : -1;
}

unsigned fatal_signal_of(const struct event_exit *exit)
{
	return exit->has_status && WIFSIGNALED(exit->status) ? WTERMSIG(exit->status) : 0;
}

uint64_t ending_memory_limit(const struct ending *ending)
{
	const struct event_refusal *refusal = &ending->refusals[0].refusal;

	if (ending->cause == CAUSE_OOM)
		return ending->signal.reason == REASON_CGROUP_OOM ? ending->limits.cgroup_bytes : 0;
	if (refusal->limit == LIMIT_ADDRESS_SPACE || refusal->limit == LIMIT_DATA)
		return refusal->limit_value;
	return ending->limits.cgroup_bytes;
}

static void forget_signal(struct ending *ending)
{
	text_unref(ending->signal.sender_comm);
	text_unref(take_ptr(&ending->thread_comm));
	ending->signal = (struct event_signal){ 0 };
	ending->signal_tag = ending->tid = 0;
}

static void ending_free(struct ending *ending)
{
	if (!ending)
		return;
	forget_signal(ending);
	text_unref(ending->comm);
	text_unref(ending->cgroup);
	file_unref(ending->program);
	pod_unref(&ending->pod);
	free(ending);
}

void endings_done(struct endings *endings)
{
	for (size_t i = 0; i < endings->rows.n; i++)
		ending_free(endings->rows.items[i]);
	free(endings->rows.items);
	profile_done(&endings->names);
}

void ending_search_done(struct ending_search *search)
{
	struct ending *ending;

	IDMAP_FOREACH(&search->pending, ending)
		ending_free(ending);
	idmap_done(&search->pending);
	collector_free(search->collector);
}

/* Damage or a reboot can have ended an earlier holder of its pid without an event. */
static struct ending *pending_ending(struct ending_search *search, const struct process *process)
{
	struct ending *ending = idmap_get(&search->pending, process->pid);

	if (ending && ending->process_start == process->start)
		return ending;
	ending_free(idmap_remove(&search->pending, process->pid));
	ending = malloc(sizeof(*ending));
	if (!ending || idmap_put(&search->pending, process->pid, ending) < 0) {
		free(ending);
		return NULL;
	}
	*ending = (struct ending){ process_id_of(replay_model(search->replay), process),
				   process->pid, process->start, .certain = true };
	return ending;
}

static int collect_stack(struct ending_search *search, const struct process *process,
			 struct stack *stack, uint64_t *ret_tag)
{
	*ret_tag = stack ? ++search->last_tag : 0;
	return stack ? collector_add(search->collector, process, 0, stack, 0, 0, *ret_tag) : 0;
}

static int take_signal(struct ending_search *search, struct ending *ending,
		       const struct process *process, const struct event *event)
{
	const struct thread *thread = idmap_get(&process->threads, event->tid);
	struct stack *stack = event->signal.stack;

	forget_signal(ending);
	ending->signal = event->signal;
	ending->signal.stack = NULL;
	text_ref(ending->signal.sender_comm);
	ending->signalled_at =
		instant_by(replay_instant(search->replay), MIN(event->signal.since, event->time));
	if (stack) {
		ending->tid = event->tid;
		ending->thread_comm = text_ref(thread ? thread->comm : NULL);
		ending->jumped_astray = stack->depth > 0 &&
					stack->frames[0].kind == FRAME_ANONYMOUS &&
					event->signal.has_address &&
					stack->frames[0].address == event->signal.address;
		ending->certain = !process->memory->uncertain;
	}
	return collect_stack(search, process, stack, &ending->signal_tag);
}

static int take_refusal(struct ending_search *search, struct ending *ending,
			const struct process *process, const struct event *event)
{
	memmove(ending->refusals + 1, ending->refusals,
		sizeof(ending->refusals) - sizeof(*ending->refusals));
	ending->refusals[0] =
		(struct refused_call){ event->refusal, replay_now(search->replay), event->tid };
	ending->refusals[0].refusal.stack = NULL;
	ending->n_refusals++;
	return collect_stack(search, process, event->refusal.stack, &ending->refusal_tag);
}

static enum ending_cause cause_of(const struct ending *ending)
{
	if (!fatal_signal_of(&ending->exit))
		return ending->exit.has_status ? CAUSE_EXIT : CAUSE_UNKNOWN;
	if (ending->signal.reason == REASON_CGROUP_OOM || ending->signal.reason == REASON_HOST_OOM)
		return CAUSE_OOM;
	return ending->signal.reason == REASON_STACK_OVERFLOW ? CAUSE_STACK_OVERFLOW : CAUSE_SIGNAL;
}

void ending_assume_death(struct ending *ending)
{
	ending->exit = (struct event_exit){ .has_status = true, .status = ending->signal.number };
	ending->time = ending->signalled_at;
	ending->cause = cause_of(ending);
}

/* The kernel maps the program before its loader. Of those found at one time, it lies lowest. */
static struct file *program_of(const struct process *process)
{
	const struct mapping *first = NULL;

	SPACE_FOREACH(&process->memory->space, mapping)
		if (mapping->perms & PERM_EXEC && file_is_backed(mapping->file) &&
		    (!first || mapping->born < first->born))
			first = mapping;
	return first ? first->file : NULL;
}

/* @exit is NULL if it is still alive. */
static int add_row(struct ending_search *search, const struct process *process,
		   const struct event_exit *exit)
{
	const struct ending *known = idmap_get(&search->pending, process->pid);
	bool is_unknown = exit && !exit->has_status && exit->kind != EXIT_DETACHED;

	if (!search->takes_all && !(is_unknown && search->takes_unknown) &&
	    !(known && known->process_start == process->start) &&
	    !(exit && fatal_signal_of(exit))) {
		search->endings->n_unknown += is_unknown;
		return 0;
	}

	struct ending *ending = pending_ending(search, process);
	if (!ending || array_push(&search->endings->rows, ending) < 0)
		return -ENOMEM;
	idmap_remove(&search->pending, process->pid);
	ending->inner_pid = process->inner_pid;
	ending->program = file_ref(program_of(process));
	ending->comm = text_ref(process->comm);
	ending->cgroup = text_ref(process->cgroup);
	ending->pod = pod_ref(&process->pod);
	ending->time = *replay_instant(search->replay);
	ending->usage = process->usage;
	ending->limits = process->limits;
	ending->cause = CAUSE_ALIVE;
	if (!exit)
		return 0;

	unsigned signal = fatal_signal_of(exit);
	ending->exit = *exit;
	if (exit->has_status && ending->signal.number != signal)
		forget_signal(ending);
	ending->cause = cause_of(ending);
	/* Without its details, these two could be an OOM kill and a stack overflow. */
	ending->certain &= exit->has_status &&
			   (ending->signal.number || (signal != SIGKILL && signal != SIGSEGV));
	return 0;
}

int ending_search_start(struct ending_search *search, struct endings *endings,
			const struct replay *replay)
{
	*search = (struct ending_search){ endings, replay,
					  collector_new(PROFILE_UNTYPED, OWNER_THREAD_NAME) };
	return search->collector ? 0 : -ENOMEM;
}

int ending_search_take(struct ending_search *search, const struct event *event)
{
	const struct model *model = replay_model(search->replay);
	const struct process *process = model_ending_process(model, event);

	if (collector_take(search->collector, search->replay, event, 0) < 0)
		return -ENOMEM;
	if (search->is_stopped)
		return 0;
	if (process && replay_selects(search->replay, process))
		return add_row(search, process,
			       event->type == EVENT_EXIT ? &event->exit
							 : &(struct event_exit){ EXIT_MISSED });

	process = event->type == EVENT_SIGNAL || event->type == EVENT_REFUSAL
			  ? model_process(model, event->pid)
			  : NULL;
	if (!process || !replay_selects(search->replay, process))
		return 0;

	struct ending *ending = pending_ending(search, process);
	if (!ending)
		return -ENOMEM;
	return event->type == EVENT_SIGNAL ? take_signal(search, ending, process, event)
					   : take_refusal(search, ending, process, event);
}

static int name_stacks(struct ending_search *search, struct symbolizer *symbolizer)
{
	_cleanup_(idmap_done) struct idmap by_tag = { 0 };
	struct endings *endings = search->endings;

	endings->names.by_line = true;

	int r = collector_finish(search->collector, symbolizer, &endings->names);
	for (size_t i = 0; r == 0 && i < endings->names.stacks.n; i++)
		r = idmap_put(&by_tag, endings->names.stacks.items[i]->owner.tag,
			      endings->names.stacks.items[i]);
	for (size_t i = 0; r == 0 && i < endings->rows.n; i++) {
		struct ending *ending = endings->rows.items[i];

		ending->stack = idmap_get(&by_tag, ending->signal_tag);
		ending->refusal_stack = idmap_get(&by_tag, ending->refusal_tag);
		if (ending->cause == CAUSE_ALIVE)
			ending->certain &= coverage_is_certain(&endings->coverage, BASIS_PROCESSES);
	}
	return r;
}

int ending_search_stop(struct ending_search *search)
{
	const struct process *process;

	if (search->is_stopped)
		return 0;
	search->is_stopped = true;
	IDMAP_FOREACH(&replay_model(search->replay)->processes, process)
		if (replay_selects(search->replay, process) && add_row(search, process, NULL) < 0)
			return -ENOMEM;
	return 0;
}

int ending_search_finish(struct ending_search *search, struct symbolizer *symbolizer)
{
	if (ending_search_stop(search) < 0)
		return -ENOMEM;
	search->endings->coverage = coverage_summary(replay_coverage(search->replay));
	return name_stacks(search, symbolizer);
}

static int read_window(struct ending_search *search, struct replay *replay, struct mmapd_error *err)
{
	const struct event *event;
	int r;

	replay_skip_mappings(replay);
	while ((r = replay_next(replay, &event, err)) > REPLAY_END)
		if (r == REPLAY_EVENT && ending_search_take(search, event) < 0)
			return error_no_memory(err);
	return r < 0 ? r : replay_look_ahead(replay, err);
}

/* A reboot ends a process without an event, and so leaves it without a row. */
static int add_vanished(struct endings *endings, const struct found_process *found)
{
	struct ending *ending = malloc(sizeof(*ending));

	if (!ending || array_push(&endings->rows, ending) < 0) {
		free(ending);
		return -ENOMEM;
	}
	*ending = (struct ending){ found->id, found->pid, .time = found->last,
				   .exit.kind = EXIT_MISSED };
	return 0;
}

int endings_find(struct endings *endings, const char *dir, const struct selection *selection,
		 struct symbolizer *symbolizer, progress_sink tell, void *tell_context,
		 struct mmapd_error *err)
{
	_cleanup_(replay_freep) struct replay *replay = NULL;
	_cleanup_(ending_search_done) struct ending_search search = { 0 };
	bool is_one = selection_is_one_process(selection);
	struct selection window = *selection;
	struct found_process found = { 0 };

	int r = is_one ? process_find(dir, selection, &found, err) : 0;
	if (r < 0)
		return r;
	if (is_one) {
		window = process_life(&found, selection);
		window.exact_until = instant_by(&found.last, found.last.monotonic + found.ended);
		window.until = window.exact_until.wall;
	}
	r = replay_open(dir, &window, &replay, err);
	if (r < 0)
		return r;
	if (ending_search_start(&search, endings, replay) < 0)
		return error_no_memory(err);
	search.takes_all = is_one;
	replay_set_progress(replay, tell, tell_context);
	r = read_window(&search, replay, err);
	if (r < 0)
		return r;
	if (ending_search_finish(&search, symbolizer) < 0)
		return error_no_memory(err);

	if (is_one && found.ended && endings->rows.n == 1 &&
	    endings->rows.items[0]->cause == CAUSE_ALIVE)
		ending_free(endings->rows.items[--endings->rows.n]);
	if (is_one && endings->rows.n == 0 && add_vanished(endings, &found) < 0)
		return error_no_memory(err);
	return 0;
}
