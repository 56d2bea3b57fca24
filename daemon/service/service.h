/*
 * The daemon's main loop around the recorder: signals, reloads, the budget, metrics and systemd.
 *
 * It runs on the main thread, and takes signals from a signalfd between the recorder's steps. A
 * reload that fails changes nothing. The watchdog is fed only while the recording advances and the
 * broker answers.
 */
#pragma once

#include "recorder/recorder.h"
#include "service/budget.h"
#include "service/command.h"
#include "service/growth-watch.h"
#include "service/notify.h"
#include "service/options.h"

struct service {
	int argc;
	char **argv;
	struct options options;
	struct child_command command;
	struct broker *broker;
	struct recorder *recorder;
	int signal_fd, log_dir_fd, cgroup_fd, metrics_dir_fd; /* Each may be -1. */

	/* The rest belongs to service_run(). Times are monotonic, and 0 stands for never. */
	struct notifier *notifier;
	struct settings wanted; /* As last read, before the budget has had its say. */
	struct budget budget;
	struct growth_watch growth;
	enum unmaps_source announced;
	bool ready, metrics_failing;
	int write_error; /* The one that was last told. */
	int stop_signal;
	uint64_t stop_at, report_at;
	/* At the last report: the broker may not be there to ask at the end. */
	uint64_t resident_bytes;
	uint64_t watchdog_period, fed_at, fed_until;
};

/* The signals that the service reads from @signal_fd. */
sigset_t service_signals(void);

/* Runs a recorder that has started until it is time to stop, and stops it. */
int service_run(struct service *service, struct mmapd_error *err);

/* Waits for a running COMMAND to end, and passes SIGTERM and SIGINT on to it. */
void service_await_command(struct service *service);
