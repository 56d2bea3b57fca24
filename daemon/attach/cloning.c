#include "attach/cloning.h"

#include <ctype.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "decode/procfs.h"

#define CHECK_PAUSE_MIN (5 * MSEC)
#define CHECK_PAUSE_MAX (10 * SECOND)

/* The kernel's split of CPU time is an estimate. This much user time is no error of that. */
#define USER_TIME_SURE (100 * MSEC)

#define NOT_YET UINT64_MAX

struct cloning_thread {
	uint32_t pid, tid, probes;
	uint64_t attached_at, outside_at;
	uint64_t user_time, system_time; /* At the attach. */
};

/* The process may be a 32-bit one. A number that means another call there only prolongs the doubt.
 */
static bool starts_a_task(long number)
{
#ifdef SYS_fork
	if (number == SYS_fork || number == SYS_vfork)
		return true;
#endif
	return number == SYS_clone || number == SYS_clone3 || number == 2 || number == 120 ||
	       number == 190;
}

static bool sleeps_elsewhere(const struct attach *attach, const struct cloning_thread *thread,
			     char state)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };

	/* Reading it takes the right to trace. But clone() seldom sleeps in a state other than D.
	 */
	if (broker_read_proc(attach->channel, thread->pid, thread->tid, PROC_SYSCALL, &text) < 0)
		return state != 'D';

	const char *call = buffer_string(&text);
	return call && !isalpha(call[0]) && !starts_a_task(strtol(call, NULL, 10));
}

static void look_at(const struct attach *attach, struct cloning_thread *thread, bool is_first)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	struct task_stat stat = { 0 };

	int r = broker_read_proc(attach->channel, thread->pid, thread->tid, PROC_STAT, &text)
			?: stat_parse(text.data, text.size, &stat);
	if (r < 0 && r != -ESRCH)
		return;
	if (r == 0 && is_first) {
		thread->user_time = stat.user_time;
		thread->system_time = stat.system_time;
	}
	if (r == -ESRCH || stat.exiting ||
	    stat.user_time - thread->user_time >
		    MIN(stat.system_time - thread->system_time + 10 * MSEC, USER_TIME_SURE) ||
	    (stat.state != 'R' && sleeps_elsewhere(attach, thread, stat.state)))
		thread->outside_at = clock_now();
}

int cloning_watch(struct attach *attach, uint32_t pid, uint32_t tid, uint32_t probes)
{
	struct cloning_thread *thread = idmap_get(&attach->cloning, tid);

	if (!thread) {
		thread = calloc(1, sizeof(*thread));
		if (!thread || idmap_put(&attach->cloning, tid, thread) < 0) {
			free(thread);
			return -ENOMEM;
		}
	}
	*thread =
		(struct cloning_thread){ pid, tid, thread->probes | probes, clock_now(), NOT_YET };
	look_at(attach, thread, true);
	attach->cloning_check_pause = CHECK_PAUSE_MIN;
	attach->cloning_check_due = thread->attached_at + CHECK_PAUSE_MIN;
	return 0;
}

void cloning_note_outside(struct attach *attach, uint32_t tid, uint64_t time)
{
	struct cloning_thread *thread = idmap_get(&attach->cloning, tid);

	if (thread && time >= thread->attached_at)
		thread->outside_at = MIN(thread->outside_at, time);
}

uint32_t cloning_take_fork(struct attach *attach, uint32_t tid, uint64_t time)
{
	const struct cloning_thread *thread = idmap_get(&attach->cloning, tid);

	if (!thread || time > thread->outside_at)
		return 0;
	cloning_note_outside(attach, tid, time);
	return thread->probes;
}

void cloning_tend(struct attach *attach, uint64_t reached)
{
	pid_list settled = { 0 };
	struct cloning_thread *thread;

	if (attach->cloning.n == 0 || clock_now() < attach->cloning_check_due)
		return;
	IDMAP_FOREACH(&attach->cloning, thread) {
		if (thread->outside_at == NOT_YET)
			look_at(attach, thread, false);
		else if (thread->outside_at < reached && array_push(&settled, thread->tid) < 0)
			break;
	}
	for (size_t i = 0; i < settled.n; i++)
		free(idmap_remove(&attach->cloning, settled.items[i]));
	free(settled.items);
	attach->cloning_check_pause = MIN(2 * attach->cloning_check_pause, CHECK_PAUSE_MAX);
	attach->cloning_check_due = clock_now() + attach->cloning_check_pause;
}
