#include "attach/descendants.h"

#include "base/clock.h"
#include "decode/procfs.h"

#define NOT_YET UINT64_MAX

struct relative {
	uint32_t pid, ppid;
	uint64_t start;
	uint64_t attached_at; /* CLOCK_BOOTTIME, or NOT_YET; 0 if it is no member. */
};

void family_done(struct family *family)
{
	idmap_free_values(&family->tasks);
	free(family->newcomers.items);
}

static int add_task(struct family *family, struct relative facts)
{
	_cleanup_free_ struct relative *task = malloc(sizeof(*task));

	if (!task || idmap_put(&family->tasks, facts.pid, task) < 0)
		return -ENOMEM;
	*take_ptr(&task) = facts;
	return 0;
}

static int list_new_tasks(struct family *family)
{
	_cleanup_(buffer_done) struct buffer listing = { 0 }, text = { 0 };

	int r = broker_list_tasks(family->channel, 0, &listing);
	for (struct cursor pids = cursor_over(listing.data, listing.size);
	     r == 0 && cursor_left(&pids);) {
		uint32_t pid = cursor_u32(&pids);
		struct task_stat stat;

		if (pid == (uint32_t)getpid() || idmap_get(&family->tasks, pid))
			continue;
		text.size = 0;
		r = broker_read_proc(family->channel, pid, 0, PROC_STAT, &text);
		if (r == 0 && stat_parse(text.data, text.size, &stat) == 0 && !stat.kernel_thread)
			r = add_task(family, (struct relative){ pid, stat.ppid, stat.start });
		/* hidepid shows another user's process, and refuses its files. */
		else if (r == -ESRCH || r == -EACCES || r == -EPERM)
			r = 0;
	}
	return r;
}

static int look(struct family *family)
{
	int r = list_new_tasks(family);
	struct relative *task;

	family->newcomers.n = 0;
	for (size_t before = SIZE_MAX; r == 0 && before != family->newcomers.n;) {
		before = family->newcomers.n;
		IDMAP_FOREACH(&family->tasks, task) {
			const struct relative *parent = idmap_get(&family->tasks, task->ppid);

			if (r < 0 || task->attached_at || !parent || !parent->attached_at ||
			    task->start > parent->attached_at)
				continue;
			task->attached_at = NOT_YET;
			r = array_push(&family->newcomers, task->pid);
		}
	}
	return r;
}

int family_start(struct family *family, const pid_list *roots)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < roots->n; i++)
		r = add_task(family, (struct relative){ roots->items[i], .attached_at = NOT_YET });
	return r < 0 ? r : look(family);
}

int family_look_again(struct family *family)
{
	uint64_t now = clock_read(CLOCK_BOOTTIME);
	struct relative *task;

	IDMAP_FOREACH(&family->tasks, task)
		if (task->attached_at == NOT_YET)
			task->attached_at = now;
	return look(family);
}
