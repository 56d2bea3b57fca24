#include "runtimes/jit.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "files/content.h"
#include "files/file-watch.h"
#include "runtimes/jit-batch.h"
#include "runtimes/jit-file.h"

#define POLL_INTERVAL_MIN (50 * MSEC)
#define POLL_INTERVAL_UNWATCHED (200 * MSEC)
#define POLL_INTERVAL_RUNNING SECOND /* For a map that has yet to appear. */
#define POLL_INTERVAL_MAX MINUTE

/* A map that grows faster is read in part. */
#define BYTES_PER_SECOND (16 * MIB)
#define BUFFERED_MAX (2 * JIT_TEXT_SIZE_MAX)

/* Steps come this often, for so long after addresses were used again. */
#define CONTESTED_STEP_PAUSE (10 * MSEC)
#define CONTESTED_MEMORY (10 * SECOND)

#define OWNER_UNKNOWN UINT32_MAX

struct follower {
	struct follower *next;
	uint32_t pid, tid, inner_pid, owner;
	uint64_t not_before; /* Wall time of the start of the process, or of its exec. */

	struct handle *handle; /* The open map, or NULL. */
	struct jit_position position;
	int watch;

	struct jit_batch *batches, *last_batch; /* Read, and not yet sent; oldest first. */
	uint64_t read_until; /* Whatever has not been read was written after this time. */
	bool must_start_over, has_forgotten, is_dump;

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
	bool is_last, starts_over;

	uint64_t began, written_by;
	struct buffer text;
	bool found, lost_lines, was_put_off;
	int watch;
};

void jits_start(struct jits *jits, struct workers *workers, struct pool *pool)
{
	*jits = (struct jits){
		.workers = workers, .pool = pool, .watcher = watcher_open(), .next_due = UINT64_MAX
	};
}

static void drop_first_batch(struct jits *jits, struct follower *follower)
{
	struct jit_batch *batch = follower->batches;

	follower->batches = batch->next;
	jits->buffered -= batch->text.size;
	jit_batch_free(batch);
}

static void drop_batches(struct jits *jits, struct follower *follower)
{
	while (follower->batches)
		drop_first_batch(jits, follower);
}

/* Takes over @text, which is counted as buffered already. */
static int add_batch(struct jits *jits, struct follower *follower, struct buffer *text,
		     uint64_t until, bool lost_lines)
{
	struct jit_batch *batch = malloc(sizeof(*batch));
	if (!batch)
		return -ENOMEM;

	*batch = (struct jit_batch){ NULL, *text, follower->read_until, until, lost_lines };
	*text = (struct buffer){ 0 };
	*(follower->batches ? &follower->last_batch->next : &follower->batches) = batch;
	follower->last_batch = batch;
	jits->next_due = MIN(jits->next_due, batch->since);
	return 0;
}

static void follower_free(struct jits *jits, struct follower *follower)
{
	watcher_remove(jits->watcher, follower->watch);
	handle_unref(follower->handle);
	drop_batches(jits, follower);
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

	job->began = clock_now();
	job->was_put_off = job->jits->buffered >= BUFFERED_MAX;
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
		job->watch = watcher_add(worker->channel, job->jits->watcher, fd,
					 IN_MODIFY | IN_ATTRIB | IN_ONESHOT);
	job->found = true;
	job->began = clock_now();
	job->lost_lines = jit_file_read(fd, job->not_before, &job->position, &job->text) > 0;
	/* Not the file's time stamp: that lags for as long as the CPU that keeps time stalls. */
	job->written_by = clock_now();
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
	follower->must_start_over &= !job->starts_over;
	follower->owner = job->owner;
	follower->position = job->position;
	if (job->watch != follower->watch)
		watcher_remove(job->jits->watcher, follower->watch);
	follower->watch = job->watch;
	if (job->new_handle && job->new_handle->fd >= 0) {
		handle_unref(follower->handle);
		follower->handle = handle_ref(job->new_handle);
	}

	int r = job->text.size > 0 || job->lost_lines ? add_batch(job->jits, follower, &job->text,
								  job->written_by, job->lost_lines)
						      : 0;
	follower->read_until = MAX(follower->read_until, job->began);
	return r;
}

static void free_poll(struct job *base)
{
	struct poll_job *job = (struct poll_job *)base;

	handle_unref(job->handle);
	handle_unref(job->new_handle);
	job->jits->buffered -= job->text.size;
	buffer_done(&job->text);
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
		.position =
			follower->must_start_over ? (struct jit_position){ 0 } : follower->position,
		.starts_over = follower->must_start_over,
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
	drop_batches(jits, follower);
	if (event->type != EVENT_EXEC || !process)
		return 0;
	return add_follower(jits, process, saturating_sub(clock_now(), event->time)) ? 0 : -ENOMEM;
}

static bool is_resting(const struct follower *follower)
{
	return clock_now() + JIT_TEXT_SIZE_MAX * SECOND / BYTES_PER_SECOND < follower->rested_at;
}

int jits_await(struct jits *jits, const struct process *process, uint64_t time, bool may_wait)
{
	struct follower *follower = idmap_get(&jits->by_pid, process->pid);

	if (!follower || time <= follower->read_until)
		return 0;

	/* Without a map, there is only the first look to wait for. */
	bool has_map = follower->position.inode;
	if (!has_map && follower->polled_at)
		return 0;
	follower->has_changed = true;
	if (may_wait && !is_resting(follower))
		return -EAGAIN;
	if (!has_map || (process->memory->jit.n_mappings == 0 && !follower->batches))
		return 0;
	follower->must_start_over = !is_resting(follower);
	return add_batch(jits, follower, &(struct buffer){ 0 }, time, true);
}

static bool is_jvm(const struct process *process)
{
	SPACE_FOREACH(&process->memory->space, mapping)
		if (mapping->file && strstr(mapping->file->path->bytes, "/libjvm.so"))
			return true;
	return false;
}

static struct jit_target target_of(struct jits *jits, const struct model *model,
				   struct follower *follower, uint64_t time, struct event_sink sink)
{
	return (struct jit_target){
		.process = model_process(model, follower->pid),
		.pid = follower->pid,
		.is_dump = follower->is_dump,
		.has_forgotten = &follower->has_forgotten,
		.pool = jits->pool,
		.sink = sink,
		.time = time,
	};
}

static int limit_host(struct jits *jits, const struct model *model, uint64_t time,
		      struct event_sink sink)
{
	struct jit_target largest = { 0 };
	struct follower *follower;
	size_t total = 0;

	IDMAP_FOREACH(&jits->by_pid, follower) {
		const struct process *process = model_process(model, follower->pid);

		if (!process)
			continue;
		total += process->memory->jit.n_mappings;
		if (!largest.process ||
		    process->memory->jit.n_mappings > largest.process->memory->jit.n_mappings)
			largest = target_of(jits, model, follower, time, sink);
	}
	return total > JIT_HOST_NAMES_MAX ? jit_forget_names(&largest) : 0;
}

/* The batch that is the next to begin, if that comes before the first one's end. */
static struct jit_batch *next_to_begin(const struct follower *follower)
{
	struct jit_batch *first = follower->batches, *batch = first;

	while (batch && batch->has_begun)
		batch = batch->next;
	return batch && (batch == first || batch->since < first->until) ? batch : NULL;
}

static uint64_t due_time(const struct follower *follower)
{
	const struct jit_batch *beginning = next_to_begin(follower);

	if (!follower->batches)
		return UINT64_MAX;
	return follower->is_ending ? 0 : beginning ? beginning->since : follower->batches->until;
}

static int send_due(struct jits *jits, struct follower *follower, const struct jit_target *target)
{
	int r = 0;

	if (follower->has_exited && target->process) /* Its pid has a new holder. */
		drop_batches(jits, follower);
	while (r == 0 && due_time(follower) <= target->time) {
		struct jit_batch *batch = follower->batches, *beginning = next_to_begin(follower);

		if (beginning) {
			r = jit_batch_begin(beginning, batch, target);
			continue;
		}
		if (batch->contested.n_mappings > 0)
			jits->contested_at = target->time;
		r = jit_batch_end(batch, target);
		drop_first_batch(jits, follower);
	}
	return r;
}

int jits_send(struct jits *jits, const struct model *model, uint64_t time, struct event_sink sink)
{
	bool has_sent = false;

	jits->next_due = UINT64_MAX;
	for (struct follower *follower = jits->followers; follower; follower = follower->next) {
		if (due_time(follower) <= time) {
			const struct jit_target target =
				target_of(jits, model, follower, time, sink);

			int r = send_due(jits, follower, &target);
			if (r < 0)
				return r;
			has_sent = true;
		}
		jits->next_due = MIN(jits->next_due, due_time(follower));
	}
	return has_sent ? limit_host(jits, model, time, sink) : 0;
}

uint64_t jits_step_pause(const struct jits *jits)
{
	return jits->contested_at && clock_now() < jits->contested_at + CONTESTED_MEMORY
		       ? CONTESTED_STEP_PAUSE
		       : UINT64_MAX;
}

static int poll_if_due(struct jits *jits, const struct model *model, struct follower *follower,
		       uint64_t now)
{
	if (follower->is_polling || follower->has_ended)
		return 0;
	if (!follower->is_ending &&
	    ((!follower->has_changed && now < follower->poll_at) || is_resting(follower)))
		return 0;

	const struct process *process = model_process(model, follower->pid);
	if (process && !follower->has_exited) {
		follower->tid = process_living_thread(process);
		follower->inner_pid = process->inner_pid;
		if (!follower->position.inode)
			follower->is_dump = is_jvm(process);
	}
	return start_poll(jits, follower);
}

int jits_step(struct jits *jits, const struct model *model, uint64_t time, struct event_sink sink)
{
	struct fired_watches fired = { 0 };
	uint64_t now = clock_now();

	if (!jits->followers)
		return 0;
	bool any_fired = watcher_read(jits->watcher, &fired);
	int r = jits_send(jits, model, time, sink);
	if (r < 0)
		return r;

	for (struct follower **link = &jits->followers, *follower; (follower = *link);) {
		/* A poll that is under way has a watch that is not known here yet. */
		if (watch_has_fired(&fired, follower->watch) || (any_fired && follower->is_polling))
			follower->has_changed = true;
		if (follower->watch && !follower->has_changed && !follower->is_polling)
			follower->read_until = now;

		r = poll_if_due(jits, model, follower, now);
		if (r < 0)
			return r;
		if (!follower->has_ended || follower->is_polling || follower->batches) {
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
