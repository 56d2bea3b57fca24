#include "recorder/recorder.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "attach/hotplug.h"
#include "recorder/clock-watch.h"
#include "recorder/host.h"
#include "recorder/output.h"
#include "recorder/services.h"
#include "recorder/stream.h"
#include "util/say.h"

/* With the drain's pause and the hold-back, an event is on disk within a second. */
#define FLUSH_PAUSE (400 * MSEC)
#define HOST_CHECK_PAUSE SECOND

/* At the end, how long to wait for /proc, for the last records, and for files to be stored. */
#define LAST_SNAPSHOTS_WAIT_MAX SECOND
#define LAST_RECORDS_WAIT_MAX (20 * SECOND)
#define LAST_OBJECTS_WAIT_MAX (10 * SECOND)

#define FIRST_PROBES_WAIT_MAX (10 * SECOND)
#define FIRST_RUNTIMES_WAIT_MAX SECOND

/* By this much the drain thread goes before others, where that is allowed. */
#define DRAIN_PRIORITY 5

struct recorder {
	struct recorder_setup setup;
	struct recorder_mode mode;
	struct recording recording;
	struct host_layout layout;
	struct clock_watch clocks;
	int wake_fd, nice;
	char directory[PATH_MAX]; /* Where COMMAND starts. The sandbox hides it. */

	struct pool *pool;
	struct event_output output;
	struct attach attach;
	struct objects *objects;
	struct live_services services;
	struct tracker *tracker;
	struct stream stream;

	uint64_t attached_at, flushed_at, host_checked_at;
	bool ready, failed;
};

static struct recorder_mode describe_mode(const struct attach *attach)
{
	struct recorder_mode mode = {
		.per_task = attach->plan.per_task,
		.unmaps = plan_traces(&attach->plan) ? UNMAPS_TRACE : UNMAPS_POLL,
		.lock_hook = attach->abilities.hooks.lock_hook,
		.frequency = attach->plan.frequency,
		.kernel_stacks = attach->abilities.kernel_mode,
		.ring_size = attach->rings.items[0].size,
		.descriptors = attach->n_open + attach->rings.n,
	};

	memcpy(mode.why_polling, attach->plan.why_polling, sizeof(mode.why_polling));
	return mode;
}

static int open_events(const struct recorder_setup *setup, struct attach *attach, bool is_probe,
		       struct mmapd_error *err)
{
	const struct options *options = setup->options;
	uint32_t command_pid =
		setup->command_pid || !is_probe ? setup->command_pid : (uint32_t)getpid();
	pid_list pids = { options->pids.items, options->pids.n };

	if (pids.n == 0 && command_pid)
		pids = (pid_list){ &command_pid, 1 };
	int r = check_time_namespace(err);
	if (r < 0)
		return r;
	return attach_open(attach, options, broker_channel(setup->broker, BROKER_EVENTS), &pids,
			   err);
}

int recorder_probe(const struct recorder_setup *setup, struct recorder_mode *ret,
		   struct mmapd_error *err)
{
	_cleanup_(attach_done) struct attach attach = { 0 };
	int r = open_events(setup, &attach, true, err);

	if (r == 0)
		*ret = describe_mode(&attach);
	return r;
}

static void warn_of_missing_samples(const struct recorder *recorder,
				    const struct settings *settings)
{
	if (settings->frequency && !recorder->mode.frequency)
		say_warning("taking no CPU samples: there are too few file descriptors for so many "
			    "threads; raise ulimit -n, or use --attach=cpu as root");
}

int recorder_new(const struct recorder_setup *setup, struct recorder **ret, struct mmapd_error *err)
{
	const struct options *options = setup->options;
	_cleanup_(recorder_freep) struct recorder *recorder = calloc(1, sizeof(*recorder));
	if (!recorder)
		return error_no_memory(err);

	recorder->setup = *setup;
	if (!getcwd(recorder->directory, sizeof(recorder->directory)))
		recorder->directory[0] = '\0';
	int r = clock_watch_init(&recorder->clocks, broker_channel(setup->broker, BROKER_EVENTS));
	recorder->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (r < 0 || recorder->wake_fd < 0)
		return error_set(err, r ?: errno, "cannot create a timerfd and an eventfd: %m");
	r = find_host_layout(&recorder->layout);
	if (r < 0)
		return error_set(err, r, "cannot read /proc/self/maps: %m; mmapd needs /proc");
	recorder->pool = pool_new();
	if (!recorder->pool)
		return error_no_memory(err);

	r = output_open(&recorder->output, setup->log_dir_fd, options->log_dir,
			&options->settings.limits, options->no_data, err);
	if (r == 0)
		r = output_recover(&recorder->output, recorder->pool, &recorder->flushed_at, err);
	if (r == 0)
		r = describe_host(options, &recorder->recording, err);
	if (r == 0)
		r = open_events(setup, &recorder->attach, false, err);
	if (r < 0)
		return r;

	recorder->attached_at = clock_now();
	recorder->mode = describe_mode(&recorder->attach);
	warn_of_missing_samples(recorder, &options->settings);
	recorder->nice = getpriority(PRIO_PROCESS, 0);
	setpriority(PRIO_PROCESS, 0, recorder->nice - DRAIN_PRIORITY);
	*ret = take_ptr(&recorder);
	return 0;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	stream_done(&recorder->stream);
	live_services_done(&recorder->services); /* Its threads borrow from the tracker. */
	tracker_free(recorder->tracker);
	objects_free(recorder->objects);
	output_done(&recorder->output);
	attach_done(&recorder->attach);
	pool_release(recorder->pool);
	clock_watch_done(&recorder->clocks);
	closep(&recorder->wake_fd);
	free(recorder);
}

static int write_opening(struct recorder *recorder)
{
	struct event_sink sink = output_sink(&recorder->output);
	uint64_t now = recorder->attached_at;
	struct event recording = { .time = now,
				   .type = EVENT_RECORDING,
				   .recording = &recorder->recording };
	struct event pause = { .time = now, .type = EVENT_GAP, .gap = { 0, now, 0, GAP_RESTART } };
	bool continues = recorder->flushed_at;

	if (!model_is_new_boot(&recorder->output.model, &recording))
		pause.gap.since = MIN(recorder->flushed_at, now);
	describe_plan(&recorder->attach.plan, &recorder->recording);
	recorder->flushed_at = 0;

	int r = event_send(sink, &recording);
	if (r == 0)
		r = event_send(sink, clock_watch_start(&recorder->clocks, now));
	return r == 0 && continues ? event_send(sink, &pause) : r;
}

static void pass_on_limits(struct recorder *recorder, const struct log_limits *limits)
{
	log_writer_set_limits(recorder->output.writer, limits);
	objects_set_max_log_size(recorder->objects, limits->max_size);
	objects_set_max_age(recorder->objects, limits->max_age);
}

static int collect_objects(struct recorder *recorder)
{
	return objects_step(recorder->objects, &recorder->output.model,
			    tracker_now(recorder->tracker), output_sink(&recorder->output));
}

/* Returns false once @deadline has passed. */
static bool pause_briefly(const struct recorder *recorder, uint64_t deadline)
{
	struct pollfd wake = { .fd = recorder->wake_fd, .events = POLLIN };

	poll(&wake, 1, 3);
	eventfd_read(recorder->wake_fd, &(eventfd_t){ 0 });
	return clock_now() < deadline;
}

static int configure_heaps(struct recorder *recorder, const struct settings *settings)
{
	return heap_followers_configure(objects_heaps(recorder->objects), settings,
					&recorder->output.model, tracker_now(recorder->tracker),
					output_sink(&recorder->output));
}

/* COMMAND is still held, and gets its probes first. */
static int start_heaps(struct recorder *recorder)
{
	const struct options *options = recorder->setup.options;
	struct heap_followers *heaps = objects_heaps(recorder->objects);
	uint64_t deadline = clock_now() + FIRST_PROBES_WAIT_MAX;

	int r = configure_heaps(recorder, &options->settings);
	if (r < 0 || !options->command)
		return r;
	r = heap_followers_expect_command(heaps, recorder->setup.command_pid, options->command,
					  recorder->directory);
	while (r == 0 && heaps->n_attaching > 0 && pause_briefly(recorder, deadline))
		r = collect_objects(recorder);
	return r;
}

int recorder_start(struct recorder *recorder, struct mmapd_error *err)
{
	const struct recorder_setup *setup = &recorder->setup;
	const struct log_limits *limits = &setup->options->settings.limits;

	/* A thread starts with its creator's priority. */
	int r = stream_start(&recorder->stream, &recorder->attach, recorder->wake_fd,
			     recorder->attached_at);
	setpriority(PRIO_PROCESS, 0, recorder->nice);
	if (r < 0)
		return error_set(err, r, "cannot start draining: %m");

	r = objects_new(setup->broker, recorder->pool, setup->log_dir_fd, limits->max_size,
			&recorder->objects, err);
	if (r < 0)
		return r;
	recorder->output.objects = recorder->objects;
	pass_on_limits(recorder, limits);

	struct recognition *recognition = &objects_runtimes(recorder->objects)->recognition;
	recognition->languages = setup->options->languages;
	recognition->has_bpf = recorder->attach.plan.hooks & HOOKS_RUNTIMES;

	struct tracker_setup tracking = {
		.options = setup->options,
		.attach = &recorder->attach,
		.services = { &live_service_calls, &recorder->services },
		.layout = recorder->layout,
		.pool = recorder->pool,
		.model = &recorder->output.model,
		.sink = output_sink(&recorder->output),
		.cgroup_fd = setup->cgroup_fd,
		.command_pid = setup->command_pid,
		.since = recorder->attached_at,
	};
	r = live_services_init(&recorder->services, setup->broker, recorder->objects,
			       pod_names_new(setup->broker, recorder->pool,
					     setup->options->kubelet_root, recorder->wake_fd),
			       recorder->wake_fd);
	if (r == 0)
		r = tracker_new(&tracking, &recorder->tracker);
	if (r == 0)
		r = write_opening(recorder);
	if (r == 0)
		r = tracker_start(recorder->tracker) ?: start_heaps(recorder);
	recorder->stream.tracker = recorder->tracker;
	recorder->failed = r < 0;
	return r < 0 ? error_set(err, r, "cannot start recording: %m") : 0;
}

int recorder_fd(const struct recorder *recorder)
{
	return recorder->wake_fd;
}

int recorder_clock_fd(const struct recorder *recorder)
{
	return recorder->clocks.step_fd;
}

/* After this the model may disagree with the log, so nothing more is written. */
static int give_up(struct recorder *recorder, int code, struct mmapd_error *err)
{
	recorder->failed = true;
	return error_set(err, code, "cannot go on recording: %m");
}

/* The sandbox lets the recorder write only below that very directory, so a new one is no use. */
static int check_log_directory(struct recorder *recorder, struct mmapd_error *err)
{
	struct stat status;

	if (fstat(recorder->setup.log_dir_fd, &status) < 0 || status.st_nlink > 0)
		return 0;
	recorder->failed = true;
	return error_set(
		err, ENOENT,
		"the log directory %s was removed; start mmapd again to record into a new one",
		recorder->setup.options->log_dir);
}

static int list_recorded(void *context, pid_list *pids)
{
	const struct recorder *recorder = context;
	uint32_t command_pid = recorder->setup.command_pid;
	const struct process *process;

	IDMAP_FOREACH(&recorder->output.model.processes, process)
		if (array_push(pids, process->pid) < 0)
			return -ENOMEM;
	return command_pid && !model_process(&recorder->output.model, command_pid)
		       ? array_push(pids, command_pid)
		       : 0;
}

static int check_host(struct recorder *recorder, struct mmapd_error *err)
{
	const struct event *clocks = clock_watch_check(&recorder->clocks);
	struct event_gap gap = { .cause = GAP_HOTPLUG };

	if (clocks && stream_add_event(&recorder->stream, clocks) < 0)
		return give_up(recorder, -ENOMEM, err);
	if (clock_now() < recorder->host_checked_at + HOST_CHECK_PAUSE)
		return 0;
	recorder->host_checked_at = clock_now();
	attach_forget(&recorder->attach, saturating_sub(tracker_now(recorder->tracker), SECOND));

	int r = attach_check_cpus(&recorder->attach, list_recorded, recorder, &gap.since, err);
	gap.until = clock_now();
	if (r != 0 && (stream_add_gap(&recorder->stream, gap) < 0 ||
		       drain_extend(recorder->stream.drain, 2 * recorder->attach.rings.cpus.n) < 0))
		return give_up(recorder, -ENOMEM, err);
	return r < 0 ? r : check_log_directory(recorder, err);
}

static int advance(struct recorder *recorder, enum pace pace)
{
	eventfd_t ignored;

	eventfd_read(recorder->wake_fd, &ignored);
	int r = collect_objects(recorder);
	return r < 0 ? r : stream_step(&recorder->stream, pace);
}

int recorder_step(struct recorder *recorder, struct mmapd_error *err)
{
	int r = check_host(recorder, err);
	if (r < 0)
		return r;
	r = advance(recorder, recorder->ready ? PACE_NORMAL : PACE_STARTING);

	uint64_t now = clock_now();
	bool becomes_ready = !recorder->ready && tracker_is_ready(recorder->tracker) &&
			     (objects_heaps(recorder->objects)->n_attaching == 0 ||
			      now > recorder->attached_at + FIRST_PROBES_WAIT_MAX) &&
			     (objects_runtimes(recorder->objects)->recognition.n_jobs == 0 ||
			      now > recorder->attached_at + FIRST_RUNTIMES_WAIT_MAX);
	if (r == 0 && (becomes_ready || now >= recorder->flushed_at + FLUSH_PAUSE)) {
		r = log_writer_flush(recorder->output.writer, tracker_now(recorder->tracker));
		recorder->flushed_at = now;
		recorder->ready |= becomes_ready;
	}
	return r < 0 ? give_up(recorder, r, err) : 0;
}

uint64_t recorder_tick_pause(const struct recorder *recorder)
{
	return objects_tick_pause(recorder->objects);
}

int recorder_tick(struct recorder *recorder, struct mmapd_error *err)
{
	int r = collect_objects(recorder);

	return r < 0 ? give_up(recorder, r, err) : 0;
}

bool recorder_is_ready(const struct recorder *recorder)
{
	return recorder->ready;
}

void recorder_take_command_end(struct recorder *recorder, int status, uint64_t peak_bytes)
{
	tracker_take_command_end(recorder->tracker, (struct command_end){ status, peak_bytes });
}

bool recorder_is_finished(const struct recorder *recorder)
{
	return recorder->ready && recorder->setup.options->target == TARGET_PIDS &&
	       recorder->output.model.processes.n == 0 &&
	       !tracker_awaits_snapshots(recorder->tracker);
}

static int extend_events(struct recorder *recorder, const struct settings *settings,
			 struct plan *ret_former, struct mmapd_error *err)
{
	pid_list pids = { 0 };
	int r = list_recorded(recorder, &pids) < 0
			? error_no_memory(err)
			: attach_extend(&recorder->attach, settings, &pids, ret_former, err);

	free(pids.items);
	return r;
}

int recorder_configure(struct recorder *recorder, const struct settings *settings,
		       struct mmapd_error *err)
{
	struct plan former;

	int r = extend_events(recorder, settings, &former, err);
	if (r < 0)
		return r;

	/* Between the opening of the new events and the closing of the old, both are live. */
	struct event event = { .time = clock_now(),
			       .type = EVENT_RECORDING,
			       .recording = &recorder->recording };
	describe_plan(&recorder->attach.plan, &recorder->recording);
	if (!plan_records_alike(&former, &recorder->attach.plan))
		r = stream_add_event(&recorder->stream, &event);
	if (r == 0)
		r = configure_heaps(recorder, settings);
	attach_retire(&recorder->attach, &former);
	pass_on_limits(recorder, &settings->limits);
	recorder->mode = describe_mode(&recorder->attach);
	warn_of_missing_samples(recorder, settings);
	return r < 0 ? give_up(recorder, r, err) : 0;
}

int recorder_rotate(struct recorder *recorder, struct mmapd_error *err)
{
	int r = log_writer_rotate(recorder->output.writer, tracker_now(recorder->tracker));

	return r < 0 ? give_up(recorder, r, err) : 0;
}

static int run_to_the_end(struct recorder *recorder)
{
	struct tracker *tracker = recorder->tracker;
	uint64_t asked_at = clock_now();

	int r = tracker_finish(tracker);
	while (r == 0 && (tracker_now(tracker) < asked_at ||
			  (tracker_awaits_snapshots(tracker) &&
			   clock_now() < asked_at + LAST_SNAPSHOTS_WAIT_MAX))) {
		r = advance(recorder, PACE_CLOSING);
		if (!pause_briefly(recorder, asked_at + LAST_RECORDS_WAIT_MAX))
			break;
	}

	if (r == 0)
		r = tracker_close(tracker);

	uint64_t deadline = clock_now() + LAST_OBJECTS_WAIT_MAX;
	objects_finish(recorder->objects);
	do
		r = r ?: collect_objects(recorder);
	while (r == 0 && objects_pending(recorder->objects) && pause_briefly(recorder, deadline));
	heap_followers_sum_up(objects_heaps(recorder->objects));
	return r;
}

int recorder_stop(struct recorder *recorder, struct mmapd_error *err)
{
	if (recorder->failed || !recorder->tracker)
		return 0;

	int r = run_to_the_end(recorder);
	return r < 0 ? give_up(recorder, r, err) : recorder_rotate(recorder, err);
}

const struct recorder_mode *recorder_mode(const struct recorder *recorder)
{
	return &recorder->mode;
}

struct recorder_stats recorder_stats(const struct recorder *recorder)
{
	const struct event_output *output = &recorder->output;
	struct recorder_stats stats = {
		.settled_until =
			recorder->tracker ? tracker_now(recorder->tracker) : recorder->attached_at,
		.size_mismatches =
			recorder->tracker ? tracker_size_mismatches(recorder->tracker) : 0,
		.readers_cpu_time = recorder->objects
					    ? objects_runtimes(recorder->objects)->readers.cpu_time
					    : 0,
		.log = log_writer_stats(output->writer),
	};

	memcpy(stats.events, output->events, sizeof(stats.events));
	memcpy(stats.fatal_signals, output->fatal_signals, sizeof(stats.fatal_signals));
	memcpy(stats.gaps, output->gaps, sizeof(stats.gaps));
	memcpy(stats.lost, output->lost, sizeof(stats.lost));
	stats.gaps[GAP_DISK] = stats.log.gaps;
	stats.lost[GAP_DISK] = stats.log.events_dropped;
	return stats;
}

const struct model *recorder_model(const struct recorder *recorder)
{
	return &recorder->output.model;
}
