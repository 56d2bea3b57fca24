#include "service/service.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/format.h"
#include "service/metrics.h"
#include "service/resolve-targets.h"
#include "util/say.h"

#define REPORT_INTERVAL GROWTH_WATCH_PAUSE
/* How long the recording goes on for a COMMAND that was told to end. */
#define COMMAND_GRACE SECOND

sigset_t service_signals(void)
{
	static const int numbers[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGCHLD };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sigaddset(&set, numbers[i]);
	return set;
}

static uint64_t used_cpu_time(const struct service *service)
{
	uint64_t total = clock_read(CLOCK_PROCESS_CPUTIME_ID) +
			 recorder_stats(service->recorder).readers_cpu_time;
	clockid_t clock;

	if (clock_getcpuclockid(broker_pid(service->broker), &clock) == 0)
		total += clock_read(clock);
	return total;
}

static uint64_t resident_bytes(struct broker *broker, pid_t pid)
{
	_cleanup_(buffer_done) struct buffer status = { 0 };

	broker_read_proc(broker_channel(broker, BROKER_EVENTS), (uint32_t)pid, 0, PROC_STATUS,
			 &status);
	return status_number(&status, "VmRSS") * KIB;
}

/* Raising it is the answer to the alert, so it has to be today's. */
static uint64_t mappings_limit(const struct service *service)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };

	if (broker_read_host_file(broker_channel(service->broker, BROKER_EVENTS),
				  HOST_MAX_MAP_COUNT, &text) < 0 ||
	    !buffer_string(&text))
		return recorder_model(service->recorder)->recording.max_map_count;
	return strtoull(buffer_string(&text), NULL, 10);
}

static uint64_t sum(const uint64_t *counts, size_t n)
{
	uint64_t total = 0;

	for (size_t i = 0; i < n; i++)
		total += counts[i];
	return total;
}

static struct formatted count_of(uint64_t n, const char *one, const char *many)
{
	struct formatted result;

	snprintf(result.text, sizeof(result.text), "%" PRIu64 " %s", n, n == 1 ? one : many);
	return result;
}

static void write_metrics(struct service *service)
{
	const char *path = service->options.metrics_file;
	const struct metrics metrics = {
		.stats = recorder_stats(service->recorder),
		.mode = recorder_mode(service->recorder),
		.model = recorder_model(service->recorder),
		.growth = &service->growth,
		.budget_level = service->budget.level,
		.now = clock_now(),
		.wall_time = clock_read(CLOCK_REALTIME),
		.cpu_time = used_cpu_time(service),
		.resident_bytes = service->resident_bytes,
		.mappings_limit = mappings_limit(service),
	};

	growth_watch_update(&service->growth, metrics.model, metrics.stats.settled_until);
	int r = metrics_write(&metrics, service->metrics_dir_fd, basename(path));
	if (r < 0 && !service->metrics_failing)
		say_warning("cannot write the metrics to %s: %s; will keep trying", path,
			    strerror(-r));
	service->metrics_failing = r < 0;
}

static void report(struct service *service, uint64_t now)
{
	const struct recorder_mode *mode = recorder_mode(service->recorder);
	struct recorder_stats stats = recorder_stats(service->recorder);

	service->report_at = now + REPORT_INTERVAL;
	if (service->options.metrics_file) {
		service->resident_bytes =
			resident_bytes(service->broker, getpid()) +
			resident_bytes(service->broker, broker_pid(service->broker));
		write_metrics(service);
	}
	if (stats.log.write_error) {
		notify_status(service->notifier, "Cannot write the log: %s",
			      strerror(stats.log.write_error));
		return;
	}
	notify_status(
		service->notifier, "Recording %s at %" PRIu32 " Hz, %s unmaps%s; %s, %s, %s of log",
		count_of(recorder_model(service->recorder)->processes.n, "process", "processes")
			.text,
		mode->frequency, mode->unmaps == UNMAPS_TRACE ? "tracing" : "polling for",
		service->budget.level == BUDGET_FULL ? "" : " (over budget)",
		count_of(sum(stats.events, EVENT_TYPE_COUNT), "event", "events").text,
		count_of(sum(stats.gaps, GAP_CAUSE_COUNT), "gap", "gaps").text,
		format_size(stats.log.bytes).text);
}

static void announce_unmaps(struct service *service)
{
	const struct recorder_mode *mode = recorder_mode(service->recorder);

	service->announced = mode->unmaps;
	if (mode->unmaps == UNMAPS_TRACE)
		say_info("tracing unmaps with BPF");
	else if (mode->why_polling[0])
		say_warning("polling /proc for unmaps, so their times are approximate: %s",
			    mode->why_polling);
	else
		say_info("polling /proc for unmaps, so their times are approximate");
}

static void become_ready(struct service *service, uint64_t now)
{
	service->ready = true;
	report(service, now);
	notify_ready(service->notifier);
}

static int reread_settings(struct service *service, struct mmapd_error *err)
{
	_cleanup_(options_done) struct options fresh;

	int r = options_parse(service->argc, service->argv,
			      broker_channel(service->broker, BROKER_EVENTS), &fresh, err);
	if (r < 0)
		return r;
	r = recorder_configure(service->recorder, &fresh.settings, err);
	if (r < 0)
		return r;

	const char *key = options_fixed_difference(&service->options, &fresh);
	if (key)
		say_warning("the new value of \"%s\" takes a restart", key);
	service->wanted = fresh.settings;
	service->budget = (struct budget){ 0 };
	return 0;
}

static void reload(struct service *service)
{
	struct mmapd_error err;

	if (!service->options.config_file) {
		say_info("nothing to reload: mmapd was started without --config");
		return;
	}
	if (service->ready)
		notify_reloading(service->notifier);
	if (reread_settings(service, &err) < 0)
		say_error("keeping the old settings: %s", err.message);
	else
		say_info("reloaded %s", service->options.config_file);
	if (service->ready) {
		report(service, clock_now());
		notify_ready(service->notifier);
	}
}

static void keep_to_budget(struct service *service, uint64_t now)
{
	const struct settings *wanted = &service->wanted;
	struct budget *budget = &service->budget;
	enum budget_level before = budget->level;
	struct mmapd_error err;

	if (!wanted->budget_cores || now - budget->measured_at < BUDGET_WINDOW)
		return;

	struct cpu_times times = { used_cpu_time(service), clock_read(CLOCK_THREAD_CPUTIME_ID) };
	if (!budget_update(budget, wanted, now, times))
		return;

	struct settings settings = budget_apply(wanted, budget->level);
	if (recorder_configure(service->recorder, &settings, &err) < 0) {
		say_warning("cannot adapt to the budget: %s", err.message);
		budget->level = before;
		return;
	}

	char faults[48] = "", state[160];
	if (settings.fault_period)
		snprintf(faults, sizeof(faults), ", one fault in %" PRIu64, settings.fault_period);
	snprintf(state, sizeof(state), "sampling at %" PRIu32 " Hz%s%s%s", settings.frequency,
		 faults,
		 settings.map_stacks_size != wanted->map_stacks_size ? ", no map stacks" : "",
		 budget->level == BUDGET_POLLING ? ", polling for unmaps" : "");
	if (budget->level > before)
		say_warning("using %.2f%% of a core, over the budget of %.2f%%: now %s",
			    100 * budget->cores, 100 * wanted->budget_cores, state);
	else
		say_info("within the budget again: now %s", state);
	report(service, now);
}

/* Only while every stage moves. A broker that hangs makes this hang, to the same effect. */
static void feed_watchdog(struct service *service, uint64_t now)
{
	if (!service->watchdog_period || now - service->fed_at < service->watchdog_period / 4)
		return;

	uint64_t settled = recorder_stats(service->recorder).settled_until;
	if (settled <= service->fed_until ||
	    broker_ping(broker_channel(service->broker, BROKER_EVENTS)) < 0)
		return;
	notify_watchdog(service->notifier);
	service->fed_at = now;
	service->fed_until = settled;
}

/* A terminal sends its signals to the whole group, so COMMAND has that one already. */
static void pass_on(struct service *service, const struct signalfd_siginfo *signal)
{
	if (command_is_running(&service->command) && signal->ssi_code != SI_KERNEL)
		kill(service->command.pid, (int)signal->ssi_signo);
}

static void begin_to_stop(struct service *service, int signal)
{
	if (service->stop_signal)
		return;
	service->stop_signal = signal;
	service->stop_at =
		clock_now() + (command_is_running(&service->command) ? COMMAND_GRACE : 0);
}

static void reap_command(struct service *service)
{
	struct child_command *command = &service->command;

	command_reap(command);
	if (command->ended && service->recorder)
		recorder_take_command_end(service->recorder, command->wait_status,
					  command->peak_bytes);
}

static void take_signals(struct service *service)
{
	struct signalfd_siginfo signal;
	struct mmapd_error err;

	while (read(service->signal_fd, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo == SIGCHLD) {
			reap_command(service);
		} else if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT) {
			pass_on(service, &signal);
			begin_to_stop(service, (int)signal.ssi_signo);
		} else if (!service->recorder) {
			continue;
		} else if (signal.ssi_signo == SIGHUP) {
			reload(service);
		} else if (recorder_rotate(service->recorder, &err) < 0) {
			say_error("cannot rotate the log: %s", err.message);
		}
	}
}

static bool is_time_to_stop(struct service *service, uint64_t now)
{
	if (service->command.ended || recorder_is_finished(service->recorder))
		return true;
	if (!service->stop_at || now < service->stop_at)
		return false;
	if (service->stop_signal || !command_is_running(&service->command))
		return true;

	say_info("the duration is over; sending SIGTERM to %s", service->options.command[0]);
	kill(service->command.pid, SIGTERM);
	begin_to_stop(service, SIGTERM);
	return false;
}

static const char *write_remedy(int error)
{
	if (error == EFBIG)
		return "; raise --max-size, or the limit on file size";
	if (error == ESTALE)
		return "; its newest segment was removed or changed";
	return error == ENOSPC || error == EDQUOT ? "; free some space, or lower --max-size" : "";
}

static void watch_log(struct service *service)
{
	struct log_writer_stats log = recorder_stats(service->recorder).log;

	if (log.write_error && log.write_error != service->write_error)
		say_warning("dropping events until %s can be written: %s%s",
			    service->options.log_dir, strerror(log.write_error),
			    write_remedy(log.write_error));
	else if (!log.write_error && service->write_error)
		say_info("writing to %s again; %s dropped so far", service->options.log_dir,
			 count_of(log.events_dropped, "event was", "events were").text);
	service->write_error = log.write_error;
}

static int run_once(struct service *service, struct mmapd_error *err)
{
	struct pollfd sources[] = {
		{ .fd = broker_death_fd(service->broker), .events = POLLIN },
		{ .fd = service->signal_fd, .events = POLLIN },
		{ .fd = recorder_fd(service->recorder), .events = POLLIN },
		{ .fd = recorder_clock_fd(service->recorder), .events = POLLIN },
	};
	uint64_t left = service->stop_at ? saturating_sub(service->stop_at, clock_now()) : HOUR;
	struct timespec timeout =
		timespec_from_ns(MIN(left, recorder_tick_pause(service->recorder)));

	if (ppoll(sources, ARRAY_SIZE(sources), &timeout, NULL) < 0 && errno != EINTR)
		return error_set(err, errno, "cannot wait for events: %m");
	if (sources[0].revents)
		return error_set(err, EPIPE, "the broker has died, and recording cannot go on");
	if (sources[1].revents)
		take_signals(service);
	int r = sources[2].revents || sources[3].revents ? recorder_step(service->recorder, err)
							 : recorder_tick(service->recorder, err);
	if (r < 0)
		return r;

	uint64_t now = clock_now();
	feed_watchdog(service, now);
	watch_log(service);
	if (!service->ready) {
		if (recorder_is_ready(service->recorder))
			become_ready(service, now);
		return 0;
	}
	keep_to_budget(service, now);
	if (recorder_mode(service->recorder)->unmaps != service->announced)
		announce_unmaps(service);
	if (now >= service->report_at)
		report(service, now);
	return 0;
}

static void sum_up(struct service *service)
{
	struct recorder_stats stats = recorder_stats(service->recorder);
	uint64_t gaps = sum(stats.gaps, GAP_CAUSE_COUNT);

	if (service->options.metrics_file)
		write_metrics(service);
	say_info("recorded %s with %s; %s holds %s",
		 count_of(sum(stats.events, EVENT_TYPE_COUNT), "event", "events").text,
		 gaps ? count_of(gaps, "gap", "gaps").text : "no gap", service->options.log_dir,
		 format_size(stats.log.bytes).text);
}

static int run_and_stop(struct service *service, struct mmapd_error *err)
{
	int r;

	service->wanted = service->options.settings;
	service->watchdog_period = notify_watchdog_period();
	if (service->options.duration)
		service->stop_at = clock_now() + service->options.duration;
	announce_unmaps(service);
	command_release(&service->command);

	do
		r = run_once(service, err);
	while (r == 0 && !is_time_to_stop(service, clock_now()));

	/* After a failure too, since that saves what can be saved. */
	if (service->ready)
		notify_stopping(service->notifier);
	int stopped = recorder_stop(service->recorder, r < 0 ? NULL : err);
	if (r < 0 || stopped < 0)
		return r < 0 ? r : stopped;
	r = recorder_stats(service->recorder).log.write_error;
	if (r)
		return error_set(err, r,
				 "the end of the recording is lost: cannot write to %s: %m%s",
				 service->options.log_dir, write_remedy(r));
	/* A brief recording is no failure to start, and its first snapshot is in the log now. */
	if (!service->ready)
		notify_ready(service->notifier);
	sum_up(service);
	return 0;
}

int service_run(struct service *service, struct mmapd_error *err)
{
	int r = notifier_new(&service->notifier);
	if (r < 0)
		return error_set(err, r, "cannot start the thread that notifies systemd: %m");

	r = run_and_stop(service, err);
	growth_watch_done(&service->growth);
	notifier_free(take_ptr(&service->notifier));
	return r;
}

void service_await_command(struct service *service)
{
	struct pollfd signals = { .fd = service->signal_fd, .events = POLLIN };

	command_reap(&service->command);
	if (command_is_running(&service->command))
		say_info("no longer recording; waiting for process %d to end",
			 service->command.pid);
	while (command_is_running(&service->command) &&
	       TEMP_FAILURE_RETRY(poll(&signals, 1, -1)) > 0)
		take_signals(service);
}
