#include "track/deaths.h"

#include <signal.h>
#include <sys/wait.h>

#include "sandbox/sanitizer.h"
#include "track/schedule.h"

/* A handler has this long to clean up and raise the signal again, and still be put down to it. */
#define CLEAN_UP_TIME (5 * MINUTE)

/* More than mmapd has resident when it forks COMMAND. */
#define FORKED_SIZE_MAX (IS_SANITIZED ? 64 * MIB : 8 * MIB)

static bool was_sent_by_another(const struct tracked_process *process, unsigned number)
{
	const struct raw_signal *signal = process->death.signal;

	return signal && signal->number == number && signal->sender_pid != process->pid &&
	       process->context->now < process->death.signalled_at + CLEAN_UP_TIME;
}

int death_take_signal(struct tracked_process *process, const struct raw_signal *signal)
{
	struct pending_death *death = &process->death;

	if (signal->sender_pid == process->pid && was_sent_by_another(process, signal->number))
		return 0;
	death->signal = death->signal ?: malloc(sizeof(*signal));
	if (!death->signal)
		return -ENOMEM;
	*death->signal = *signal;
	death->signalled_at = process->context->now;
	return 0;
}

/* The caller owns the sender's comm. */
static struct event_signal describe_signal(const struct tracked_process *process)
{
	const struct raw_signal *signal = process->death.signal;
	const char *comm = signal->sender_comm;

	return (struct event_signal){
		.since = process->death.signalled_at,
		.sender_comm = signal->is_from_process
				       ? pool_text(process->context->pool, comm,
						   strnlen(comm, sizeof(signal->sender_comm)))
				       : NULL,
		.sender_pid = signal->sender_pid,
		.number = (uint8_t)signal->number,
		.reason = signal->is_from_process ? REASON_SENT : REASON_KERNEL,
	};
}

bool death_describe_sender(const struct tracked_process *process, unsigned number,
			   struct event_signal *ret)
{
	if (!was_sent_by_another(process, number))
		return false;
	*ret = describe_signal(process);
	return true;
}

static uint64_t counted_bytes(const struct tracked_process *process,
			      const struct raw_memory *memory, enum raw_counter counter)
{
	/* Each CPU holds back a part of the count, so a small one can be negative. */
	return (uint64_t)MAX(memory->pages[counter], 0) * process->context->layout.page_size;
}

static struct event_usage usage_of(const struct tracked_process *process,
				   const struct raw_memory *memory)
{
	struct event_usage usage = {
		.file_bytes = counted_bytes(process, memory, RAW_FILE_PAGES),
		.shared_bytes = counted_bytes(process, memory, RAW_SHARED_PAGES),
		.swap_bytes = counted_bytes(process, memory, RAW_SWAPPED_PAGES),
	};

	usage.resident_bytes = counted_bytes(process, memory, RAW_ANONYMOUS_PAGES) +
			       usage.file_bytes + usage.shared_bytes;
	usage.peak_bytes =
		MAX(usage.resident_bytes, memory->peak_pages * process->context->layout.page_size);
	return usage;
}

/* @usage is zeroed if the address space had gone. The peak of its whole life may then do. */
static int log_last_usage(struct tracked_process *process, struct event_usage usage,
			  uint64_t life_peak_pages)
{
	struct event event = process_event(process, EVENT_USAGE, process->pid);
	const struct event_usage *known = &process->modelled->usage;

	event.usage = usage.resident_bytes ? usage : *known;
	if (!usage.resident_bytes && life_peak_pages > process->death.earlier_peak)
		usage.peak_bytes = life_peak_pages * process->context->layout.page_size;
	/* The figures of a vfork's child are its parent's. */
	if (!usage.peak_bytes || process->mm->users > 1)
		return 0;
	event.usage.peak_bytes = MAX(usage.peak_bytes, known->peak_bytes);
	event.usage.is_final = true;
	return emit(process->context, &event);
}

/* A charge can ask for a huge page, and others free memory while the victim is being chosen. */
static bool was_at_cgroup_limit(const struct raw_signal *kill)
{
	return kill->cgroup_limit_pages &&
	       kill->cgroup_used_pages >= kill->cgroup_limit_pages / 4 * 3;
}

static int log_cgroup_at_kill(struct tracked_process *process, const struct raw_signal *kill)
{
	struct event event = process_event(process, EVENT_LIMITS, process->pid);
	struct event_usage usage = usage_of(process, &kill->memory);
	uint64_t page_size = process->context->layout.page_size;

	event.limits = process->modelled->limits;
	event.limits.cgroup_bytes = kill->cgroup_limit_pages * page_size;
	event.limits.others_bytes =
		saturating_sub(kill->cgroup_used_pages * page_size, usage_held_bytes(&usage));
	return emit(process->context, &event);
}

static int log_signal(struct tracked_process *process, bool is_oom_victim)
{
	const struct raw_signal *signal = process->death.signal;
	struct event event = process_event(process, EVENT_SIGNAL, process->pid);
	int r = 0;

	event.signal = describe_signal(process);
	_cleanup_(text_unrefp) _unused_ struct text *comm = event.signal.sender_comm;
	/* The kernel also marks a process that is dying anyway, so that it gets the memory to. */
	if (is_oom_victim && signal->number == SIGKILL && !signal->is_from_process) {
		event.signal.reason =
			was_at_cgroup_limit(signal) ? REASON_CGROUP_OOM : REASON_HOST_OOM;
		r = was_at_cgroup_limit(signal) ? log_cgroup_at_kill(process, signal) : 0;
	}
	return r < 0 ? r : emit(process->context, &event);
}

int death_take_status(struct tracked_process *process, const struct raw_status *status)
{
	struct pending_death *death = &process->death;
	uint16_t code = (uint16_t)status->status;
	bool is_signalled =
		WIFSIGNALED(code) && death->signal && death->signal->number == WTERMSIG(code);
	struct event_usage usage = { 0 };

	/* Two threads that exit together can both see that none is left. */
	if (death->exit.has_status)
		return 0;
	death->exit = (struct event_exit){ .has_status = true, .status = code };

	/* The kernel may have taken a victim's pages by the time that it exits. */
	if (is_signalled)
		usage = usage_of(process, &death->signal->memory);
	if (!usage.resident_bytes)
		usage = usage_of(process, &status->memory);
	int r = log_last_usage(process, usage, status->life_peak_pages);
	if (r < 0 || !is_signalled || death->crashed_at >= death->signalled_at)
		return r;
	return log_signal(process, status->header.flags & RAW_OOM_VICTIM);
}

bool death_awaits_status(struct tracked_process *process, uint32_t tid)
{
	if (!process->context->has_task_hooks || process->death.exit.has_status ||
	    process->mm->exec_phase == EXEC_BEGUN || !idmap_get(&process->modelled->threads, tid))
		return false;
	process->death.last_tid = tid;
	/* If the status is lost, this finds the process gone. */
	schedule_facts(process, process->context->now + SECOND, READ_THREADS);
	return true;
}

int death_take_command_end(struct tracked_process *process, const struct command_end *end)
{
	uint64_t page_size = process->context->layout.page_size;

	process->death.exit =
		(struct event_exit){ .has_status = true, .status = (uint16_t)end->status };
	process->death.earlier_peak = FORKED_SIZE_MAX / page_size;
	return process->has_children ? 0
				     : log_last_usage(process, (struct event_usage){ 0 },
						      end->peak_bytes / page_size);
}
