#include "service/check.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "base/escape.h"
#include "base/format.h"
#include "base/io.h"
#include "sandbox/sandbox.h"
#include "service/resolve-targets.h"
#include "util/say.h"

enum check_result {
	OK,
	LIMITED,
	FAILED,
};

static bool quiet;

_printf_(3, 4) static bool show(enum check_result verdict, const char *topic, const char *format,
				...)
{
	static const char *const words[] = { "ok", "limited", "FAILED" };
	_cleanup_(buffer_done) struct buffer line = { 0 };
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	buffer_put_escaped(&line, text, strlen(text));
	if (!quiet)
		printf("%-8s %-14s %s\n", words[verdict], topic, buffer_string(&line) ?: "");
	else if (verdict == FAILED)
		say_error("%s", text);
	return verdict != FAILED;
}

static void check_privilege(void)
{
	int level = perf_paranoia();
	bool admin = has_capability(CAP_SYS_ADMIN), perfmon = has_capability(CAP_PERFMON);

	if (admin || (perfmon && level <= 2))
		show(OK, "privilege", "perf_event_paranoid is %d, and mmapd has %s", level,
		     perfmon && level <= 2 ? "CAP_PERFMON" : "CAP_SYS_ADMIN");
	else if (level > 2)
		show(LIMITED, "privilege",
		     "perf_event_paranoid is %d, which on Debian and Ubuntu refuses everything "
		     "without CAP_SYS_ADMIN; run as root or as mmapd.service, or: "
		     "sysctl kernel.perf_event_paranoid=2",
		     level);
	else
		show(LIMITED, "privilege",
		     "perf_event_paranoid is %d, and mmapd lacks CAP_PERFMON, so only this user's "
		     "processes can be recorded; for others, run as root or as mmapd.service",
		     level);
}

static void check_limits(void)
{
	struct rlimit locked = { 0 }, descriptors = { 0 };
	int64_t per_cpu = 0;

	getrlimit(RLIMIT_MEMLOCK, &locked);
	read_number("/proc/sys/kernel/perf_event_mlock_kb", &per_cpu);
	if (locked.rlim_cur == RLIM_INFINITY || has_capability(CAP_IPC_LOCK))
		show(OK, "locked memory", "no limit on the rings");
	else
		show(LIMITED, "locked memory",
		     "the rings may take %s for each CPU, and %s more; for larger ones, raise "
		     "ulimit -l or LimitMEMLOCK=",
		     format_size((uint64_t)per_cpu * KIB).text, format_size(locked.rlim_cur).text);

	getrlimit(RLIMIT_NOFILE, &descriptors);
	if (descriptors.rlim_cur > 4096)
		show(OK, "descriptors", "up to %ju", (uintmax_t)descriptors.rlim_cur);
	else
		show(LIMITED, "descriptors",
		     "up to %ju; for many threads or CPUs, raise ulimit -Hn or LimitNOFILE=",
		     (uintmax_t)descriptors.rlim_cur);
}

/* The two are told apart, since a host can lack either. */
static void check_bpf(struct broker_channel *channel)
{
	struct hook_status status;

	if (access(KERNEL_BTF_PATH, R_OK) == 0)
		show(OK, "BTF", "the kernel describes its types in " KERNEL_BTF_PATH);
	else
		show(LIMITED, "BTF",
		     "cannot read " KERNEL_BTF_PATH " (%s), so unmaps can only be polled; use a "
		     "kernel with CONFIG_DEBUG_INFO_BTF, and mount /sys",
		     strerror(errno));

	if (broker_describe_hooks(channel, &status) < 0)
		show(LIMITED, "BPF", "the broker does not answer");
	else if (status.groups)
		show(OK, "BPF", "the programs load");
	else if (status.why_none[0])
		show(LIMITED, "BPF", "%s", status.why_none);
	else
		show(OK, "BPF", "not needed for polling");
}

static void check_unmaps(const struct recorder_mode *mode)
{
	if (mode->unmaps == UNMAPS_POLL && mode->why_polling[0])
		show(LIMITED, "unmaps", "polled: %s", mode->why_polling);
	else if (mode->unmaps == UNMAPS_POLL)
		show(OK, "unmaps", "polled, as asked");
	else if (mode->lock_hook == LOCK_HOOK_SLOW_TRACEPOINT)
		show(LIMITED, "unmaps",
		     "traced with BPF, on a tracepoint that this kernel makes slow: each use of an "
		     "mmap lock on the host, and on Linux 6.1 each page fault, takes a global lock; "
		     "Linux 6.14 avoids that, as does preempt=voluntary with the function tracer on");
	else
		show(OK, "unmaps", "traced with BPF, on %s",
		     mode->lock_hook == LOCK_HOOK_FENTRY ? "the functions that release a semaphore"
							 : "the mmap lock's tracepoint");
}

static void check_mapped_files(void)
{
	if (has_capability(CAP_SYS_ADMIN) || has_capability(CAP_CHECKPOINT_RESTORE))
		show(OK, "symbols", "read from the very files that are mapped");
	else
		show(LIMITED, "symbols",
		     "read by path, so a file that was deleted or replaced has none; "
		     "CAP_CHECKPOINT_RESTORE would reach it");
}

static bool check_recording(const struct recorder_setup *setup)
{
	const struct settings *settings = &setup->options->settings;
	struct recorder_mode mode;
	struct mmapd_error err;

	if (recorder_probe(setup, &mode, &err) < 0)
		return show(FAILED, "events", "%s", err.message);

	show(OK, "events", "for each %s: %zu descriptors, rings of %s",
	     mode.per_task ? "thread" : "CPU", mode.descriptors, format_size(mode.ring_size).text);
	check_unmaps(&mode);

	if (!settings->frequency)
		return show(OK, "samples", "none, as asked");
	if (!mode.frequency)
		return show(
			LIMITED, "samples",
			"none, for lack of descriptors; raise ulimit -n, or use --attach=cpu as root");
	return show(mode.kernel_stacks ? OK : LIMITED, "samples", "%u Hz, %s", mode.frequency,
		    mode.kernel_stacks ? "with the kernel's stacks"
				       : "in user space only; the kernel's take CAP_PERFMON");
}

static bool check_files(const struct options *options)
{
	struct mmapd_error err;
	bool good = check_log_dir(options->log_dir, &err) == 0
			    ? show(OK, "log", "%s, up to %s", options->log_dir,
				   format_size(options->settings.limits.max_size).text)
			    : show(FAILED, "log", "%s", err.message);

	if (options->config_file)
		show(OK, "configuration", "%s", options->config_file);
	if (!options->metrics_file)
		return good;

	_cleanup_close_ int fd = open_metrics_dir(options->metrics_file, &err);
	if (fd < 0)
		return show(FAILED, "metrics", "%s", err.message);
	return show(OK, "metrics", "%s", options->metrics_file) && good;
}

bool check_host(const struct recorder_setup *setup)
{
	struct utsname system;

	quiet = setup->options->quiet;
	if (uname(&system) == 0)
		show(OK, "kernel", "%s %s on %s", system.sysname, system.release, system.machine);
	check_privilege();
	check_limits();
	check_bpf(broker_channel(setup->broker, BROKER_EVENTS));
	check_mapped_files();

	bool records = check_recording(setup);
	return check_files(setup->options) && records;
}
