#include "heap/followers.h"

#include <inttypes.h>
#include <string.h>

#include "base/hashset.h"
#include "heap/calibration.h"
#include "heap/cost.h"
#include "snapshot/proc-snapshot.h"
#include "util/say.h"

/* A child that was expected, and has not been recorded by then, does not belong. */
#define EXPECTATION_MAX (30 * SECOND)

struct heap_follower {
	struct heap_followers *heaps;
	struct probe_set set; /* Its files belong to the jobs. */
	struct idmap seen_files;
	size_t jobs;
	uint64_t expected_at;	/* 0 once the model has it. */
	struct event_heap news; /* What is yet to be logged, unless that is HEAP_UNFOLLOWED. */
	struct heap_cost cost;
	bool has_probes, has_stopped, is_detaching;
};

struct attach_job {
	struct job job;
	struct heap_follower *follower, *parent; /* With a parent, it takes that one's files. */
	struct file_locator locator;		 /* Else this one, if it has a file. */
	char *const *argv;			 /* Else COMMAND's. */
	const char *directory;
	uint64_t since, until;
	uint64_t pair_cost; /* 0 if it has added no probes. */
	int result;
};

struct detach_job {
	struct job job;
	struct heap_followers *heaps;
	uint16_t number;
};

static void follower_free(struct heap_follower *follower)
{
	if (follower)
		idmap_done(&follower->seen_files);
	free(follower);
}

void heap_followers_done(struct heap_followers *heaps)
{
	struct heap_follower *follower;

	IDMAP_FOREACH(&heaps->by_number, follower)
		follower_free(follower);
	idmap_done(&heaps->by_number);
	idmap_done(&heaps->by_pid);
	attacher_done(&heaps->attacher);
}

static void run_detach(struct job *base, const struct worker *worker)
{
	broker_detach_heap(worker->channel, ((struct detach_job *)base)->number);
}

static int finish_detach(struct job *base)
{
	const struct detach_job *job = (struct detach_job *)base;
	struct heap_follower *follower = idmap_get(&job->heaps->by_number, job->number);

	/* One that has stopped stays, so that it is not started again. */
	if (follower && idmap_get(&job->heaps->by_pid, follower->set.pid) == follower)
		follower->has_probes = follower->is_detaching = false;
	else
		follower_free(idmap_remove(&job->heaps->by_number, job->number));
	return 0;
}

static void free_detach(struct job *job)
{
	free(job);
}

static int start_detach(struct heap_followers *heaps, uint16_t number)
{
	static const struct job_type type = { JOB_READ, run_detach, finish_detach, free_detach };

	struct detach_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct detach_job){ { .type = &type }, heaps, number };
	return workers_submit(heaps->cache->workers, &job->job, DEVICE_OF_HEAP_PROBES);
}

/* Once no job needs it, its probes go, and then it does too unless its process still has it. */
static int wind_up(struct heap_follower *follower)
{
	if (!follower->has_stopped || follower->jobs > 0 || follower->is_detaching)
		return 0;
	follower->is_detaching = true;
	return start_detach(follower->heaps, follower->set.follower);
}

static int stop(struct heap_follower *follower, enum heap_state state)
{
	if (!follower->has_stopped)
		follower->news.state = state;
	follower->has_stopped = true;
	return wind_up(follower);
}

static int dismiss(struct heap_followers *heaps, uint32_t pid)
{
	struct heap_follower *follower = idmap_remove(&heaps->by_pid, pid);

	return follower ? stop(follower, HEAP_STOPPED) : 0;
}

static void run_attach(struct job *base, const struct worker *worker)
{
	struct attach_job *job = (struct attach_job *)base;
	struct heap_followers *heaps = job->follower->heaps;
	struct probe_set *set = &job->follower->set;
	size_t n_before = set->n_files;

	if (job->parent)
		job->result = attacher_probe_like(worker, &job->parent->set, set);
	else if (job->locator.file)
		job->result = attacher_probe_mapping(&heaps->attacher, worker, &job->locator, set);
	else
		job->result = attacher_probe_command(&heaps->attacher, worker, job->argv,
						     job->directory, set);
	job->until = clock_now();
	if (set->n_files > n_before)
		job->pair_cost = MAX(allocator_pair_cost(set->files[set->n_files - 1]->sites,
							 &heaps->attacher.costs),
				     1);
}

static void warn_once(struct heap_followers *heaps, uint32_t pid, const char *why)
{
	if (!heaps->has_warned)
		say_warning("not following the heap of process %" PRIu32
			    ", and perhaps of others: %s",
			    pid, why);
	heaps->has_warned = true;
}

static void take_new_probes(struct heap_follower *follower, const struct attach_job *job)
{
	struct event_heap *news = &follower->news;

	if (!follower->heaps->has_told_start)
		say_info("following the heap of process %" PRIu32
			 ": each malloc with its free takes about %.1f µs longer",
			 follower->set.pid, (double)job->pair_cost / USEC);
	follower->heaps->has_told_start = follower->has_probes = true;
	if (follower->has_stopped)
		return;
	news->state = HEAP_FOLLOWED;
	news->missed_since = news->missed_since ?: job->since;
	news->missed_until = news->missed_since ? job->until : 0;
}

static int finish_attach(struct job *base)
{
	struct attach_job *job = (struct attach_job *)base;
	struct heap_follower *follower = job->follower;

	follower->heaps->n_attaching--;
	follower->jobs--;
	if (job->parent)
		job->parent->jobs--;
	if (job->pair_cost)
		take_new_probes(follower, job);
	if (job->result < 0 && job->result != -ESRCH && job->result != -ENOENT)
		warn_once(follower->heaps, follower->set.pid, strerror(-job->result));
	return (job->parent ? wind_up(job->parent) : 0)
		       ?: job->result < 0 ? stop(follower, HEAP_STOPPED)
					  : wind_up(follower);
}

static void free_attach(struct job *base)
{
	file_locator_done(&((struct attach_job *)base)->locator);
	free(base);
}

static int start_attach(struct attach_job like)
{
	static const struct job_type type = { JOB_INSPECT, run_attach, finish_attach, free_attach };
	struct heap_followers *heaps = like.follower->heaps;

	struct attach_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = like;
	job->job.type = &type;
	file_ref(job->locator.file);
	heaps->n_attaching++;
	job->follower->jobs++;
	if (job->parent)
		job->parent->jobs++;
	return workers_submit(heaps->cache->workers, &job->job, DEVICE_OF_HEAP_PROBES);
}

/* Gives NULL if there are too many. */
static int add_follower(struct heap_followers *heaps, uint32_t pid, struct heap_follower **ret)
{
	*ret = NULL;
	if (heaps->by_number.n >= HEAP_FOLLOWERS_MAX) {
		warn_once(heaps, pid, "there are too many processes");
		return 0;
	}
	do
		heaps->last_number++;
	while (heaps->last_number == CALIBRATION_FOLLOWER ||
	       idmap_get(&heaps->by_number, heaps->last_number));

	struct heap_follower *follower = malloc(sizeof(*follower));
	if (!follower || idmap_put(&heaps->by_number, heaps->last_number, follower) < 0) {
		free(follower);
		return -ENOMEM;
	}
	*ret = follower;
	*follower = (struct heap_follower){ heaps,
					    { pid, heaps->last_number, heaps->period },
					    .expected_at = clock_now() };
	return idmap_put(&heaps->by_pid, pid, follower);
}

int heap_followers_expect_command(struct heap_followers *heaps, uint32_t pid, char *const *argv,
				  const char *directory)
{
	struct heap_follower *follower = NULL;
	int r = heaps->period ? add_follower(heaps, pid, &follower) : 0;

	return r < 0 || !follower
		       ? r
		       : start_attach((struct attach_job){
				 .follower = follower, .argv = argv, .directory = directory });
}

int heap_followers_expect_child(struct heap_followers *heaps, uint32_t parent_pid, uint32_t pid,
				uint64_t time)
{
	struct heap_follower *parent = idmap_get(&heaps->by_pid, parent_pid), *follower = NULL;
	int r = parent && !parent->has_stopped && !idmap_get(&heaps->by_pid, pid)
			? add_follower(heaps, pid, &follower)
			: 0;

	return r < 0 || !follower
		       ? r
		       : start_attach((struct attach_job){
				 .follower = follower, .parent = parent, .since = time });
}

int heap_followers_take_mapping(struct heap_followers *heaps, const struct mapped_file *mapped)
{
	struct heap_follower *follower = idmap_get(&heaps->by_pid, mapped->pid);
	const struct file_id *id = &mapped->file->id;
	const uint64_t place[] = { id->major, id->minor, id->inode, mapped->start };
	uint64_t key = hash_bytes(place, sizeof(place), 0);

	if (!follower || follower->has_stopped || mapped->exited_at ||
	    idmap_get(&follower->seen_files, key))
		return 0;

	const struct file_locator locator = {
		.file = mapped->file,
		.mapping = { mapped->start, mapped->end, mapped->time, mapped->generation, 0,
			     mapped->pid, mapped->tid },
		.users = file_cache_device_users(heaps->cache, mapped->file),
	};
	return idmap_put_number(&follower->seen_files, key, 1)
		       ?: start_attach((struct attach_job){ .follower = follower,
							    .locator = locator,
							    .since = mapped->time });
}

static int take_modelled(struct heap_followers *heaps, const struct process *process,
			 const struct mapping *mapping, uint64_t time)
{
	if (!(mapping->perms & PERM_EXEC) || !file_is_backed(mapping->file))
		return 0;
	return heap_followers_take_mapping(
		heaps, &(struct mapped_file){ mapping->file, mapping->start, mapping->end, time,
					      .pid = process->pid,
					      .tid = process_living_thread(process) });
}

static int follow(struct heap_followers *heaps, const struct process *process, uint64_t time)
{
	struct heap_follower *follower = idmap_get(&heaps->by_pid, process->pid);
	bool was_expected = follower;

	int r = was_expected ? 0 : add_follower(heaps, process->pid, &follower);
	if (r < 0 || !follower)
		return r;
	follower->expected_at = 0;
	SPACE_FOREACH(&process->memory->space, mapping)
		if (r == 0 && !was_expected)
			r = take_modelled(heaps, process, mapping, time);
	return r;
}

static int send_news(struct heap_follower *follower, const struct model *model, uint64_t time,
		     struct event_sink sink)
{
	uint32_t pid = follower->set.pid;
	struct event event = { time, pid, pid, EVENT_HEAP, .heap = follower->news };

	if (follower->news.state == HEAP_UNFOLLOWED || !model_process(model, pid))
		return 0;
	follower->news = (struct event_heap){ 0 };
	event.heap.period = follower->set.period;
	return event_send(sink, &event);
}

static int dismiss_all(struct heap_followers *heaps, const struct model *model, uint64_t time,
		       struct event_sink sink)
{
	int r = 0;

	while (r == 0 && heaps->by_pid.n > 0) {
		struct heap_follower *follower = idmap_next(&heaps->by_pid, &(size_t){ 0 });

		r = dismiss(heaps, follower->set.pid) ?: send_news(follower, model, time, sink);
	}
	return r;
}

int heap_followers_configure(struct heap_followers *heaps, const struct settings *settings,
			     const struct model *model, uint64_t time, struct event_sink sink)
{
	const struct process *process;

	if (settings->heap_period == heaps->period && settings->heap_cost == heaps->cost_limit)
		return 0;
	int r = dismiss_all(heaps, model, time, sink);
	heaps->period = settings->heap_period;
	heaps->cost_limit = settings->heap_cost;
	heaps->has_told_start = heaps->has_told_share = false;
	if (r < 0 || !heaps->period)
		return r;

	if (!heaps->is_calibrated) {
		r = calibrate_probes(heaps->channel, &heaps->attacher.costs)
			    ?: start_detach(heaps, CALIBRATION_FOLLOWER);
		heaps->is_calibrated = r == 0;
	}
	IDMAP_FOREACH(&model->processes, process)
		if (r == 0)
			r = follow(heaps, process, time);
	return r;
}

void heap_followers_take_cost(struct heap_followers *heaps, uint32_t pid,
			      const struct raw_probe_cost *cost)
{
	struct heap_follower *follower = idmap_get(&heaps->by_pid, pid);

	heaps->time += cost->time;
	heaps->calls += cost->calls;
	if (follower)
		follower->cost.time += cost->time;
}

int heap_followers_precede(struct heap_followers *heaps, const struct model *model,
			   const struct event *event, struct event_sink sink)
{
	struct heap_follower *follower =
		event->type == EVENT_ALLOCATION || event->type == EVENT_EXIT
			? idmap_get(&heaps->by_pid, event->pid)
			: NULL;

	if (!follower)
		return 0;
	/* The recorder runs behind, so the probes outlast a process that ends before it is told. */
	if (follower->news.state > HEAP_FOLLOWED && model_ending_process(model, event))
		follower->news.state =
			follower->news.missed_since ? HEAP_FOLLOWED : HEAP_UNFOLLOWED;
	return send_news(follower, model, event->time, sink);
}

int heap_followers_observe(struct heap_followers *heaps, const struct model *model,
			   const struct event *event)
{
	if (!heaps->period)
		return 0;

	const struct process *process = model_process(model, event->pid);
	if (!process)
		return event->type == EVENT_EXIT ? dismiss(heaps, event->pid) : 0;
	if (event->type == EVENT_FORK && event->fork.kind != FORK_THREAD)
		return follow(heaps, process, event->time);
	if (event->type != EVENT_MAP)
		return 0;

	const struct mapping mapping = mapping_of_event(event);
	return take_modelled(heaps, process, &mapping, event->time);
}

static int check_cost(struct heap_follower *follower, uint64_t now)
{
	struct heap_followers *heaps = follower->heaps;
	uint32_t pid = follower->set.pid;
	struct task_stat stat;

	if (follower->has_stopped || !follower->has_probes ||
	    !heap_cost_is_due(&follower->cost, now) ||
	    proc_read_stat(heaps->channel, pid, 0, &stat) < 0)
		return 0;

	bool is_too_much = heap_cost_check(&follower->cost, now, stat.user_time + stat.system_time,
					   heaps->cost_limit);
	double percent = 100 * follower->cost.share;
	if (!heaps->has_told_share && percent > 0)
		say_info("that is about %.0f%% of the CPU time of process %" PRIu32, percent, pid);
	heaps->has_told_share |= percent > 0;
	if (!is_too_much)
		return 0;
	say_warning("no longer following the heap of process %" PRIu32
		    ": that took about %.0f%% of its CPU time, "
		    "and the limit is %.0f%%; to insist, give --heap-cost=none",
		    pid, percent, 100 * heaps->cost_limit);
	return stop(follower, HEAP_TOO_COSTLY);
}

int heap_followers_step(struct heap_followers *heaps, const struct model *model, uint64_t time,
			struct event_sink sink)
{
	struct heap_follower *follower;
	uint64_t now = clock_now();
	uint32_t stranger = 0;
	int r = 0;

	IDMAP_FOREACH(&heaps->by_pid, follower) {
		if (r == 0)
			r = check_cost(follower, now) ?: send_news(follower, model, time, sink);
		if (follower->expected_at && time > follower->expected_at + EXPECTATION_MAX)
			stranger = follower->set.pid;
	}
	return r < 0 ? r : dismiss(heaps, stranger);
}

void heap_followers_sum_up(const struct heap_followers *heaps)
{
	if (heaps->time)
		say_info("following the heap cost the processes about %s of CPU time, for %" PRIu64
			 " calls",
			 format_span(heaps->time).text, heaps->calls);
	else if (heaps->has_told_start)
		say_info("following the heap cost no thread as much as a millisecond of CPU time");
	else if (heaps->period)
		say_warning(
			"--heap found no malloc to follow; a static program needs its symbols, and has to be a 64-bit one");
}
