/* Looks, from the asking until their turn among the records: the moment at which they ended. */
#include "track/state.h"

#define LOOKS_ASKED_MAX 96
#define ARRIVED_BYTES_MAX (8 * MIB)

bool inquiry_has_room(const struct tracker *tracker)
{
	return tracker->n_asked < LOOKS_ASKED_MAX && tracker->arrived_bytes < ARRIVED_BYTES_MAX;
}

static void inquiry_free(struct inquiry *inquiry)
{
	for (size_t i = 0; i < inquiry->files.n; i++)
		file_unref(inquiry->files.items[i]);
	free((void *)inquiry->files.items);
	look_done(&inquiry->look);
	free(inquiry);
}

void inquiry_free_all(struct tracker *tracker)
{
	struct inquiry *inquiry;

	IDMAP_FOREACH(&tracker->inquiries, inquiry)
		inquiry_free(inquiry);
	idmap_done(&tracker->inquiries);
}

static int suggest_threads(const struct watch *watch, struct look *look)
{
	const struct thread *thread;

	IDMAP_FOREACH(&watch->process->threads, thread)
		if (array_push(&look->tasks, (struct seen_task){ .id = thread->tid }) < 0)
			return -ENOMEM;
	return 0;
}

int inquiry_ask(struct tracker *tracker, uint32_t pid, unsigned what, bool discovers, bool urgent)
{
	const struct watch *watch = watch_find(tracker, pid);
	struct inquiry *inquiry = idmap_get(&tracker->inquiries, pid);

	if (inquiry) {
		tracker->n_discovering += discovers && !inquiry->discovers;
		inquiry->discovers |= discovers;
		return 0;
	}
	inquiry = calloc(1, sizeof(*inquiry));
	if (!inquiry)
		return -ENOMEM;

	inquiry->discovers = discovers;
	inquiry->look = (struct look){
		.pid = pid,
		.sharer = watch ? watch->sharer : 0,
		.what = what,
		.started_after = tracker->started_at,
		.cgroup_fd = tracker->setup.cgroup_fd,
	};
	if ((watch && (what & LOOK_THREADS) && suggest_threads(watch, &inquiry->look) < 0) ||
	    idmap_put(&tracker->inquiries, pid, inquiry) < 0) {
		inquiry_free(inquiry);
		return -ENOMEM;
	}
	tracker->n_asked++;
	tracker->n_discovering += discovers;
	lookers_ask(tracker->lookers, &inquiry->look, urgent);
	return 0;
}

static int request_files(struct tracker *tracker, struct inquiry *inquiry)
{
	const struct look *look = &inquiry->look;
	_cleanup_(buffer_done) struct buffer scratch = { 0 };
	struct cursor text = cursor_over(look->maps.data, look->maps.size);
	struct region region;
	bool after_copy = false;
	int r;

	while ((r = maps_next(&text, &scratch, &region)) > 0) {
		_cleanup_(file_unrefp) struct file *file = NULL;

		/*
		 * A program that copied all its code onto huge pages is known by what follows it.
		 */
		if (after_copy && region.offset > 0 && !(region.perms & PERM_SHARED))
			region.perms |= PERM_EXEC;
		after_copy = region.perms & PERM_EXEC &&
			     (region.name_size == 0 || region_is_named(&region, HUGE_PAGES_NAME));
		r = maps_request_file(tracker, &region, 0, look->pid, look->live_tid, look->since,
				      0, &file);
		if (r == 0 && file)
			r = array_push(&inquiry->files, file);
		if (r < 0)
			return r;
		file = NULL;
	}
	if (r == -EBADMSG)
		inquiry->look.maps_result = r;
	return r == -EBADMSG ? 0 : r;
}

static size_t inquiry_size(const struct inquiry *inquiry)
{
	return sizeof(*inquiry) + inquiry->look.maps.capacity +
	       inquiry->look.tasks.capacity * sizeof(struct seen_task);
}

int inquiry_collect(struct tracker *tracker)
{
	int r = 0;

	for (struct look *look = lookers_collect(tracker->lookers); look; look = look->next) {
		struct inquiry *inquiry = idmap_get(&tracker->inquiries, look->pid);

		inquiry->arrived_at = clock_now();
		*(tracker->first_arrived ? &tracker->last_arrived->next : &tracker->first_arrived) =
			inquiry;
		tracker->last_arrived = inquiry;
		tracker->n_asked--;
		tracker->arrived_bytes += inquiry_size(inquiry);
		if (r == 0 && look->result == 0 && look->maps_result == 0)
			r = request_files(tracker, inquiry);
	}
	return r;
}

static bool waits_for_files(const struct tracker *tracker, const struct inquiry *inquiry)
{
	struct file_identity identity;

	for (size_t i = 0; i < inquiry->files.n; i++)
		if (objects_identify(tracker->setup.objects, inquiry->files.items[i],
				     inquiry->look.since, &identity) == IDENTITY_PENDING)
			return clock_now() < inquiry->arrived_at + VERSION_WAIT_MAX;
	return false;
}

int inquiry_apply_until(struct tracker *tracker, uint64_t time)
{
	struct inquiry *inquiry;

	while ((inquiry = tracker->first_arrived) && inquiry->look.until + SETTLING_TIME <= time) {
		if (waits_for_files(tracker, inquiry))
			return -EAGAIN;

		tracker->now = MAX(tracker->now, inquiry->look.until + SETTLING_TIME);
		tracker->first_arrived = inquiry->next;
		tracker->arrived_bytes -= inquiry_size(inquiry);
		tracker->n_discovering -= inquiry->discovers;
		idmap_remove(&tracker->inquiries, inquiry->look.pid);

		int r = inquiry->look.pid ? reconcile_process(tracker, inquiry)
					  : reconcile_list(tracker, &inquiry->look);
		inquiry_free(inquiry);
		if (r < 0)
			return r;
	}
	return 0;
}
