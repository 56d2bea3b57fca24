#include "track/processes.h"

static void leave_mm(struct tracked_process *process)
{
	struct mm_state *mm = take_ptr(&process->mm);

	call_states_clear(&process->calls);
	if (--mm->users == 0) {
		mm_state_free(mm);
	} else if (mm->reader == process->pid) {
		/* The snapshot that is under way will be of no use to those who stay. */
		mm->reader = 0;
		mm_end_audit(mm);
		process->table->next_due = mm->snapshot_due = process->context->now;
	}
}

void process_table_done(struct process_table *table)
{
	struct tracked_process *process;

	IDMAP_FOREACH(&table->by_pid, process) {
		leave_mm(process);
		free(process->death.signal);
	}
	idmap_free_values(&table->by_pid);
	idmap_done(&table->exits[0]);
	idmap_done(&table->exits[1]);
}

int process_add(struct process_table *table, uint32_t pid, struct mm_state *shared,
		struct tracked_process **ret)
{
	_cleanup_free_ struct tracked_process *process = malloc(sizeof(*process));
	if (!process)
		return -ENOMEM;

	*process = (struct tracked_process){
		.table = table,
		.context = table->context,
		.modelled = model_process(table->context->model, pid),
		.mm = shared ? shared : mm_state_new(table->context->now),
		.pid = pid,
		.facts_due = NEVER,
		.listed_at = table->context->now,
	};
	assert(process->modelled && !idmap_get(&table->by_pid, pid));
	if (!process->mm)
		return -ENOMEM;
	if (shared)
		shared->users++;
	if (idmap_put(&table->by_pid, pid, process) < 0) {
		leave_mm(process);
		return -ENOMEM;
	}
	*ret = take_ptr(&process);
	return 0;
}

void process_remove(struct tracked_process *process)
{
	process->table->last_found = NULL;
	idmap_remove(&process->table->by_pid, process->pid);
	leave_mm(process);
	free(process->death.signal);
	free(process);
}

int process_renew_mm(struct tracked_process *process)
{
	struct mm_state *mm = mm_state_new(process->context->now);
	if (!mm)
		return -ENOMEM;

	mm->since_exec = process->context->now;
	mm->blind_until = process->mm->blind_until;
	leave_mm(process);
	process->mm = mm;
	process->sharer = 0;
	return 0;
}
