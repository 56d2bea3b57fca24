#include "track/threads.h"

#define EXIT_MEMORY (10 * SECOND)

bool thread_has_exited(const struct process_table *table, uint32_t tid)
{
	return idmap_get(&table->exits[0], tid) || idmap_get(&table->exits[1], tid);
}

int thread_remember_exit(struct process_table *table, uint32_t tid)
{
	if (table->context->now > table->exits_turned_at + EXIT_MEMORY) {
		idmap_done(&table->exits[1]);
		table->exits[1] = table->exits[0];
		table->exits[0] = (struct idmap){ 0 };
		table->exits_turned_at = table->context->now;
	}
	return idmap_put_number(&table->exits[0], tid, 1);
}

void threads_forget_exits(struct process_table *table)
{
	idmap_done(&table->exits[0]);
	idmap_done(&table->exits[1]);
}

int thread_end(struct process_table *table, uint32_t tid, enum exit_kind kind)
{
	const struct thread *thread = model_thread(table->context->model, tid);
	if (!thread)
		return 0;

	struct tracked_process *process = process_find(table, thread->process->pid);
	struct event event = process_event(process, EVENT_EXIT, tid);
	bool is_last = thread->process->threads.n == 1;

	event.synthesized = kind != EXIT_SEEN;
	if (is_last)
		event.exit = process->death.exit;
	event.exit.kind = kind;
	stack_unref(call_state_take_stack(&process->calls, tid));
	if (is_last)
		process_remove(process);

	int r = emit(table->context, &event);
	if (r < 0 || kind != EXIT_SEEN)
		return r;
	r = thread_remember_exit(table, tid);
	return r == 0 && is_last ? thread_remember_exit(table, event.pid) : r;
}

int threads_end_all(struct tracked_process *process, enum exit_kind kind)
{
	const struct idmap *threads = &process->modelled->threads;
	struct process_table *table = process->table;
	int r = 0;

	for (size_t left = threads->n; r == 0 && left > 0; left--) {
		size_t position = 0;
		const struct thread *thread = idmap_next(threads, &position);

		r = thread_end(table, thread->tid, kind);
	}
	return r;
}

int thread_vacate(struct process_table *table, uint32_t tid)
{
	struct tracked_process *process = process_find(table, tid);

	idmap_remove(&table->exits[0], tid);
	idmap_remove(&table->exits[1], tid);
	return process ? threads_end_all(process, EXIT_MISSED)
		       : thread_end(table, tid, EXIT_MISSED);
}

int thread_name(struct tracked_process *process, uint32_t tid, const char *name, size_t size,
		bool synthesized)
{
	const struct thread *thread = model_thread(process->context->model, tid);
	_cleanup_(text_unrefp) struct text *comm = pool_text(process->context->pool, name, size);
	struct event event = process_event(process, EVENT_COMM, tid);

	if (!comm)
		return -ENOMEM;
	if (comm == (thread ? thread->comm : process->modelled->comm))
		return 0;
	event.synthesized = synthesized;
	event.comm = comm;
	return emit(process->context, &event);
}

int thread_add(struct tracked_process *process, uint32_t tid, const char *comm)
{
	struct event event = process_event(process, EVENT_FORK, tid);

	event.synthesized = true;
	event.fork = (struct event_fork){ .parent_pid = process->pid, .kind = FORK_THREAD };

	int r = tid == process->pid ? 0 : thread_vacate(process->table, tid);
	if (r == 0)
		r = emit(process->context, &event);
	return r == 0 && comm ? thread_name(process, tid, comm, strlen(comm), true) : r;
}
