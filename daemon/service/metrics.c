#include "service/metrics.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/escape.h"
#include "base/io.h"

/* Few, since each pid is a time series of its own. */
#define FULLEST_COUNT 5

static void put_header(struct buffer *text, const char *name, const char *type, const char *help)
{
	buffer_printf(text, "# HELP mmapd_%s %s\n# TYPE mmapd_%s %s\n", name, help, name, type);
}

static void put_single(struct buffer *text, const char *name, const char *type, double value,
		       const char *help)
{
	put_header(text, name, type, help);
	buffer_printf(text, "mmapd_%s %.15g\n", name, value);
}

static void put_counters(struct buffer *text, const char *name, const char *label,
			 const char *(*label_of)(unsigned), const uint64_t *values, unsigned n,
			 const char *help)
{
	put_header(text, name, "counter", help);
	for (unsigned i = 0; i < n; i++)
		buffer_printf(text, "mmapd_%s{%s=\"%s\"} %" PRIu64 "\n", name, label, label_of(i),
			      values[i]);
}

static void put_label_value(struct buffer *text, const struct text *value)
{
	_cleanup_(buffer_done) struct buffer printable = { 0 };

	if (value)
		buffer_put_escaped(&printable, value->bytes, value->size);
	for (size_t i = 0; i < printable.size; i++) {
		if (printable.data[i] == '\\' || printable.data[i] == '"')
			buffer_put_byte(text, '\\');
		buffer_put_byte(text, printable.data[i]);
	}
	text->failed |= printable.failed;
}

static void put_for_process(struct buffer *text, const char *name, const struct process *process,
			    double value)
{
	buffer_printf(text, "mmapd_%s{pid=\"%" PRIu32 "\",comm=\"", name, process->pid);
	put_label_value(text, process->comm);
	buffer_printf(text, "\"} %.15g\n", value);
}

static size_t count_lines(const struct process *process)
{
	return process ? process->memory->space.n_lines : 0;
}

static void put_fullest(struct buffer *text, const struct model *model)
{
	const struct process *fullest[FULLEST_COUNT] = { 0 };
	const struct process *process;

	IDMAP_FOREACH(&model->processes, process) {
		const struct process *carried = process;

		for (size_t i = 0; i < FULLEST_COUNT; i++) {
			if (count_lines(carried) > count_lines(fullest[i])) {
				const struct process *displaced = fullest[i];

				fullest[i] = carried;
				carried = displaced;
			}
		}
	}
	put_header(text, "process_mappings", "gauge",
		   "Mappings of the processes that are nearest to vm.max_map_count.");
	for (size_t i = 0; i < FULLEST_COUNT && fullest[i]; i++)
		put_for_process(text, "process_mappings", fullest[i],
				(double)count_lines(fullest[i]));
}

static double seconds(uint64_t ns)
{
	return (double)ns / SECOND;
}

static void put_growth_leaders(struct buffer *text, const struct growth_watch *growth)
{
	static const char *const gauges[][2] = {
		{ "process_resident_bytes",
		  "Resident memory of the processes in which it grows fastest." },
		{ "process_resident_growth_bytes_per_second",
		  "How fast, over at most ten minutes." },
		{ "process_memory_limit_bytes",
		  "Their nearest limit: the cgroup's, or RLIMIT_AS." },
		{ "process_memory_limit_seconds", "How long until they meet it, at that rate." },
	};

	for (size_t i = 0; i < ARRAY_SIZE(gauges); i++) {
		put_header(text, gauges[i][0], "gauge", gauges[i][1]);
		for (const struct growth_leader *each = growth->leaders;
		     each < growth->leaders + GROWTH_LEADERS_MAX && each->process; each++) {
			const double values[] = { (double)each->process->usage.resident_bytes,
						  each->bytes_per_second, (double)each->limit.value,
						  seconds(each->limit.time_left) };

			if (values[i] > 0)
				put_for_process(text, gauges[i][0], each->process, values[i]);
		}
	}
}

void metrics_format(const struct metrics *metrics, struct buffer *text)
{
	const struct recorder_stats *stats = &metrics->stats;

	put_counters(text, "events_total", "type", event_type_name, stats->events, EVENT_TYPE_COUNT,
		     "Events recorded.");
	put_counters(text, "gaps_total", "cause", gap_cause_name, stats->gaps, GAP_CAUSE_COUNT,
		     "Times that something was missed.");
	put_counters(text, "lost_records_total", "cause", gap_cause_name, stats->lost,
		     GAP_CAUSE_COUNT, "Records missed, where they could be counted.");
	put_single(
		text, "size_mismatches_total", "counter", (double)stats->size_mismatches,
		"Times that a process's recorded size was not the kernel's, so that it was read again.");
	put_single(text, "lag_seconds", "gauge",
		   seconds(saturating_sub(metrics->now, stats->settled_until)),
		   "How far the log is behind the clock.");
	put_single(text, "cpu_seconds_total", "counter", seconds(metrics->cpu_time),
		   "CPU time of the recorder and the broker.");
	put_single(text, "resident_bytes", "gauge", (double)metrics->resident_bytes,
		   "Resident memory of the recorder and the broker.");
	put_single(text, "log_bytes", "gauge", (double)stats->log.bytes,
		   "Size of the log's segments and store.");
	put_single(text, "log_writable", "gauge", !stats->log.write_error,
		   "0 while writes to the log fail, else 1.");
	put_single(text, "sample_frequency_hertz", "gauge", metrics->mode->frequency,
		   "CPU samples a second, after the budget has had its say.");
	put_single(text, "unmaps_traced", "gauge", metrics->mode->unmaps == UNMAPS_TRACE,
		   "1 while unmaps are traced, 0 while they are polled.");
	put_single(text, "budget_level", "gauge", metrics->budget_level,
		   "0 within the budget; 1 and 2 sample less; 3 also polls.");
	put_single(text, "processes", "gauge", (double)metrics->model->processes.n,
		   "Living processes that are being recorded.");
	put_single(text, "mappings_limit", "gauge", (double)metrics->mappings_limit,
		   "vm.max_map_count.");
	put_fullest(text, metrics->model);
	put_growth_leaders(text, metrics->growth);
	put_counters(text, "fatal_signals_total", "reason", signal_reason_name,
		     stats->fatal_signals, REASON_COUNT, "Processes that crashed or were killed.");
	put_single(text, "updated_timestamp_seconds", "gauge", seconds(metrics->wall_time),
		   "When this file was written.");
}

int metrics_write(const struct metrics *metrics, int dir_fd, const char *name)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	char temporary[NAME_MAX + 1];

	metrics_format(metrics, &text);
	if (text.failed)
		return -ENOMEM;

	/* A name that no collector picks up, and a new file, whatever others have put there. */
	snprintf(temporary, sizeof(temporary), ".%.200s.new", name);
	unlinkat(dir_fd, temporary, 0);
	_cleanup_close_ int fd =
		openat(dir_fd, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0)
		return -errno;

	int r = write_all(fd, text.data, text.size);
	if (r == 0 && renameat(dir_fd, temporary, dir_fd, name) < 0)
		r = -errno;
	if (r < 0)
		unlinkat(dir_fd, temporary, 0);
	return r;
}
