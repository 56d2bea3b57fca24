#include "runtimes/jit.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "files/content.h"
#include "files/file-watch.h"
#include "runtimes/jit-file.h"
#include "symbols/jit-map.h"

#define POLL_INTERVAL_MIN (50 * MSEC)
#define POLL_INTERVAL_UNWATCHED (200 * MSEC)
#define POLL_INTERVAL_RUNNING SECOND /* For a map that has yet to appear. */
#define POLL_INTERVAL_MAX MINUTE

/* A map that grows faster is read in part. */
#define BYTES_PER_SECOND MIB

#define OWNER_UNKNOWN UINT32_MAX

struct follower {
	struct follower *next;
	uint32_t pid, tid, inner_pid, owner;
	uint64_t not_before; /* Wall time of the start of the process, or of its exec. */

	struct handle *handle; /* The open map, or NULL. */
	struct jit_position position;
	int watch;

	struct buffer text; /* Read, and not yet sent. */
	bool lost_lines;
	uint64_t text_since;  /* It was written after this time, */
	uint64_t quiet_until; /* and anything newer after this. */

	uint64_t poll_at, polled_at, rested_at, interval;
	bool is_polling, has_changed;
	bool is_ending; /* One more poll is wanted; then it has ended. */
	bool has_ended, has_exited;
};

struct poll_job {
	struct job job;
	struct jits *jits;
	struct follower *follower;
	uint32_t pid, tid, inner_pid, owner;
	uint64_t not_before;
	struct handle *handle, *new_handle;
	struct jit_position position;
	bool is_last;

	uint64_t began;
	struct buffer text;
	bool found, lost_lines, was_put_off;
	int watch;
};

void jits_start(struct jits *jits, struct workers *workers, struct pool *pool)
{
	*jits = (struct jits){ .workers = workers, .pool = pool, .watcher = watcher_open() };
}

static void drop_text(struct jits *jits, struct buffer *text)
{
	jits->buffered -= text->size;
	buffer_done(text);
}

static void follower_free(struct jits *jits, struct follower *follower)
{
	watcher_remove(jits->watcher, follower->watch);
	handle_unref(follower->handle);
	drop_text(jits, &follower->text);
	free(follower);
}

void jits_done(struct jits *jits)
{
	for (struct follower *follower; (follower = jits->followers);) {
		jits->followers = follower->next;
		follower_free(jits, follower);
	}
	idmap_done(&jits->by_pid);
	closep(&jits->watcher);
}

/* The fourth user id in the status file is the one that new files get. */
static uint32_t read_owner(const struct poll_job *job, const struct worker *worker)
{
	_cleanup_(buffer_done) struct buffer status = { 0 };
	unsigned long owner = OWNER_UNKNOWN;

	if (broker_read_proc(worker->channel, job->pid, 0, PROC_STATUS, &status) < 0 ||
	    !buffer_string(&status))
		return OWNER_UNKNOWN;
	char *field = strstr((char *)status.data, "\nUid:");
	if (!field)
		return OWNER_UNKNOWN;
	field += strlen("\nUid:");
	for (int i = 0; i < 4; i++)
		owner = strtoul(field, &field, 10);
	return (uint32_t)owner;
}

static int open_map(struct poll_job *job, const struct worker *worker)
{
	uint32_t number = job->inner_pid ? job->inner_pid : job->pid;
	struct stat status;

	int fd = job->tid ? broker_open_jit_map(worker->channel, job->tid, number) : -ESRCH;
	if (fd == -ENOENT && job->owner == OWNER_UNKNOWN)
		job->owner = read_owner(job, worker);
	if (fd != -ESRCH || job->inner_pid)
		return fd;

	/* A JVM can write its map as it exits. Its root has gone with it, but may be the host's. */
	fd = broker_open_jit_map(worker->channel, 0, number);
	if (fd >= 0 &&
	    (fstat(fd, &status) < 0 || (status.st_uid != job->owner && status.st_uid != 0)))
		closep(&fd);
	return fd;
}

static bool is_linked(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

static void run_poll(struct job *base, const struct worker *worker)
{
	struct poll_job *job = (struct poll_job *)base;
	int fd = job->handle ? job->handle->fd : -1;
	_cleanup_close_ int opened = -1;

	job->was_put_off = job->jits->buffered >= JIT_TEXT_SIZE_MAX;
	if (job->was_put_off)
		return;
	if (fd < 0 || !is_linked(fd))
		opened = open_map(job, worker);
	if (opened >= 0)
		fd = opened;
	if (fd < 0)
		return;

	/* Set before the reading, so that no write falls between the two. */
	if (is_linked(fd))
		job->watch =
			watcher_add(job->jits->watcher, fd, IN_MODIFY | IN_ATTRIB | IN_ONESHOT);
	job->found = true;
	job->began = clock_now();
	job->lost_lines = jit_file_read(fd, job->not_before, &job->position, &job->text) > 0;
	job->jits->buffered += job->text.size;
	if (opened >= 0 && job->new_handle)
		job->new_handle->fd = take_fd(&opened);
}

static void plan_next_poll(struct follower *follower, const struct poll_job *job)
{
	uint64_t now = clock_now();

	if (!job->found)
		follower->interval =
			CLAMP(2 * follower->interval, POLL_INTERVAL_MIN, POLL_INTERVAL_MAX);
	else if (job->watch && !job->position.is_doubtful)
		follower->interval = POLL_INTERVAL_MAX;
	else
		follower->interval = POLL_INTERVAL_UNWATCHED;
	follower->polled_at = now;
	follower->poll_at = now + follower->interval;

	/* As a bucket that holds one full reading: a burst is read at once, a flood is not. */
	uint64_t bytes = job->lost_lines ? JIT_TEXT_SIZE_MAX : job->text.size;
	follower->rested_at = MAX(follower->rested_at, now) + bytes * SECOND / BYTES_PER_SECOND;
}

static int finish_poll(struct job *base)
{
	struct poll_job *job = (struct poll_job *)base;
	struct follower *follower = job->follower;

	follower->is_polling = false;
	if (follower->has_ended)
		return 0;
	if (job->was_put_off) {
		follower->has_changed = true;
		return 0;
	}
	plan_next_poll(follower, job);
	follower->has_ended = job->is_last;
	follower->owner = job->owner;
	follower->position = job->position;
	if (job->watch != follower->watch)
		watcher_remove(job->jits->watcher, follower->watch);
	follower->watch = job->watch;
	if (job->new_handle && job->new_handle->fd >= 0) {
		handle_unref(follower->handle);
		follower->handle = handle_ref(job->new_handle);
	}

	follower->text = job->text;
	job->text = (struct buffer){ 0 };
	if (follower->text.size == 0)
		buffer_done(&follower->text);
	follower->lost_lines = job->lost_lines;
	follower->text_since = follower->quiet_until;
	follower->quiet_until = MAX(follower->quiet_until, job->began);
	return 0;
}

static void free_poll(struct job *base)
{
	struct poll_job *job = (struct poll_job *)base;

	handle_unref(job->handle);
	handle_unref(job->new_handle);
	drop_text(job->jits, &job->text);
	free(job);
}

static int start_poll(struct jits *jits, struct follower *follower)
{
	static const struct job_type type = { JOB_READ, run_poll, finish_poll, free_poll };

	struct poll_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct poll_job){
		.job.type = &type,
		.jits = jits,
		.follower = follower,
		.pid = follower->pid,
		.tid = follower->has_exited ? 0 : follower->tid,
		.inner_pid = follower->inner_pid,
		.owner = follower->owner,
		.not_before = follower->not_before,
		.handle = handle_ref(follower->handle),
		.new_handle = handle_new(jits->workers, DEVICE_OF_JIT_MAPS),
		.position = follower->position,
		.is_last = follower->is_ending,
	};
	follower->has_changed = false;
	int r = workers_submit(jits->workers, &job->job, DEVICE_OF_JIT_MAPS);
	follower->is_polling = r == 0;
	return r;
}

static struct follower *add_follower(struct jits *jits, const struct process *process, uint64_t age)
{
	struct follower *follower = malloc(sizeof(*follower));

	if (!follower || idmap_put(&jits->by_pid, process->pid, follower) < 0) {
		free(follower);
		return NULL;
	}
	*follower = (struct follower){
		.next = jits->followers,
		.pid = process->pid,
		.inner_pid = process->inner_pid,
		.owner = OWNER_UNKNOWN,
		.not_before = saturating_sub(clock_read(CLOCK_REALTIME), age),
		.is_ending = jits->is_finishing,
	};
	jits->followers = follower;
	return follower;
}

int jits_follow(struct jits *jits, const struct process *process, bool is_running)
{
	struct follower *follower = idmap_get(&jits->by_pid, process->pid);

	if (!follower)
		follower = add_follower(jits, process,
					saturating_sub(clock_read(CLOCK_BOOTTIME), process->start));
	if (!follower)
		return -ENOMEM;
	if (is_running && !follower->watch)
		follower->poll_at =
			MIN(follower->poll_at, follower->polled_at + POLL_INTERVAL_RUNNING);
	return 0;
}

int jits_observe(struct jits *jits, const struct model *model, const struct event *event)
{
	struct follower *follower = idmap_get(&jits->by_pid, event->pid);
	const struct process *process = model_process(model, event->pid);

	if (!follower || (event->type == EVENT_EXIT && process) ||
	    (event->type == EVENT_FORK && event->fork.kind == FORK_THREAD))
		return 0;
	idmap_remove(&jits->by_pid, event->pid);
	if (event->type == EVENT_EXIT) {
		follower->has_exited = follower->is_ending = true;
		return 0;
	}

	/* What is still to be read or sent would be taken for the names of another program. */
	follower->has_ended = true;
	follower->lost_lines = false;
	drop_text(jits, &follower->text);
	if (event->type != EVENT_EXEC || !process)
		return 0;
	return add_follower(jits, process, saturating_sub(clock_now(), event->time)) ? 0 : -ENOMEM;
}

static int send_function(struct jits *jits, uint32_t pid, const struct jit_function *function,
			 uint64_t time, struct event_sink sink)
{
	_cleanup_(text_unrefp) struct text *name = NULL;

	if (function->name) {
		name = pool_text(jits->pool, function->name, function->name_size);
		if (!name)
			return -ENOMEM;
	}
	struct event event = {
		.type = EVENT_JIT,
		.time = time,
		.pid = pid,
		.tid = pid,
		.jit = { function->start, function->end, name },
	};
	return event_send(sink, &event);
}

static int forget_names(struct jits *jits, const struct process *process, uint64_t time,
			struct event_sink sink)
{
	static const struct jit_function nothing = { .end = UINT64_MAX };

	if (!process || process->memory->jit.n_mappings == 0)
		return 0;
	return send_function(jits, process->pid, &nothing, time, sink);
}

static bool has_function(const struct process *process, const struct jit_function *function)
{
	const struct mapping *named = space_find(&process->memory->jit, function->start);
	const struct text *name = named ? jit_function_of(named)->name : NULL;

	return name && named->start == function->start && named->end == function->end &&
	       name->size == function->name_size &&
	       memcmp(name->bytes, function->name, function->name_size) == 0;
}

/* Only the last lines of a long text are sent: the earlier ones would be forgotten anyway. */
static bool skip_excess(struct cursor *text)
{
	const uint8_t *feed = text->end;

	for (size_t lines = 0; lines < JIT_PROCESS_NAMES_MAX; lines++) {
		feed = feed > text->at ? memrchr(text->at, '\n', (size_t)(feed - text->at)) : NULL;
		if (!feed)
			return false;
	}
	text->at = feed + 1;
	return true;
}

static int send_text(struct jits *jits, const struct model *model, struct follower *follower,
		     uint64_t time, struct event_sink sink)
{
	const struct process *process = model_process(model, follower->pid);
	struct cursor text = cursor_over(follower->text.data, follower->text.size);
	struct jit_function function;
	int r = 0;

	if (follower->has_exited && process) /* Its pid has a new holder. */
		text.at = text.end;
	else if (skip_excess(&text) || follower->lost_lines)
		r = forget_names(jits, process, time, sink);

	while (r == 0 && jit_map_next(&text, &function)) {
		if (process && has_function(process, &function))
			continue;
		if (process && process->memory->jit.n_mappings >= JIT_PROCESS_NAMES_MAX)
			r = forget_names(jits, process, time, sink);
		if (r == 0)
			r = send_function(jits, follower->pid, &function, time, sink);
	}
	follower->lost_lines = false;
	drop_text(jits, &follower->text);
	return r;
}

static int limit_host(struct jits *jits, const struct model *model, uint64_t time,
		      struct event_sink sink)
{
	const struct process *largest = NULL;
	const struct follower *follower;
	size_t total = 0;

	IDMAP_FOREACH(&jits->by_pid, follower) {
		const struct process *process = model_process(model, follower->pid);

		if (!process)
			continue;
		total += process->memory->jit.n_mappings;
		if (!largest || process->memory->jit.n_mappings > largest->memory->jit.n_mappings)
			largest = process;
	}
	return total > JIT_HOST_NAMES_MAX ? forget_names(jits, largest, time, sink) : 0;
}

static bool has_text(const struct follower *follower)
{
	return follower->text.size > 0 || follower->lost_lines;
}

static int step_follower(struct jits *jits, const struct model *model, struct follower *follower,
			 uint64_t time, struct event_sink sink)
{
	const uint64_t burst = JIT_TEXT_SIZE_MAX / BYTES_PER_SECOND * SECOND;

	/* Before the round that passes its time: a name that comes late leaves a wrong one. */
	if (has_text(follower) &&
	    (time + jits->round >= follower->text_since || follower->is_ending)) {
		int r = send_text(jits, model, follower, time, sink);
		if (r == 0)
			r = limit_host(jits, model, time, sink);
		if (r < 0)
			return r;
	}
	if (follower->is_polling || follower->has_ended || has_text(follower))
		return 0;
	if (!follower->is_ending &&
	    (jits->stepped_at + burst < follower->rested_at ||
	     (!follower->has_changed && jits->stepped_at < follower->poll_at)))
		return 0;

	const struct process *process = model_process(model, follower->pid);
	if (process && !follower->has_exited) {
		follower->tid = process_living_thread(process);
		follower->inner_pid = process->inner_pid;
	}
	return start_poll(jits, follower);
}

int jits_step(struct jits *jits, const struct model *model, uint64_t time, struct event_sink sink)
{
	struct fired_watches fired = { 0 };
	uint64_t now = clock_now();

	jits->round = now - jits->stepped_at;
	jits->stepped_at = now;
	if (!jits->followers)
		return 0;
	bool any_fired = watcher_read(jits->watcher, &fired);

	for (struct follower **link = &jits->followers, *follower; (follower = *link);) {
		/* A poll that is under way has a watch that is not known here yet. */
		if (watch_has_fired(&fired, follower->watch) || (any_fired && follower->is_polling))
			follower->has_changed = true;
		if (follower->watch && !follower->has_changed && !follower->is_polling)
			follower->quiet_until = jits->stepped_at;

		int r = step_follower(jits, model, follower, time, sink);
		if (r < 0)
			return r;
		if (!follower->has_ended || follower->is_polling || has_text(follower)) {
			link = &follower->next;
			continue;
		}
		if (idmap_get(&jits->by_pid, follower->pid) == follower)
			idmap_remove(&jits->by_pid, follower->pid);
		*link = follower->next;
		follower_free(jits, follower);
	}
	return 0;
}

void jits_finish(struct jits *jits)
{
	jits->is_finishing = true;
	for (struct follower *follower = jits->followers; follower; follower = follower->next)
		follower->is_ending = true;
}

bool jits_pending(const struct jits *jits)
{
	return jits->is_finishing && jits->followers &&
	       !workers_lane_is_stalled(jits->workers, JOB_READ, DEVICE_OF_JIT_MAPS);
}
