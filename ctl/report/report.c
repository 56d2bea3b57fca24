#include "report/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool same_string(const void *item, const void *key)
{
	return strcmp(item, key) == 0;
}

const char *report_keep(struct report *report, const char *format, ...)
{
	char *formatted;
	va_list arguments;

	va_start(arguments, format);
	int size = vasprintf(&formatted, format, arguments);
	va_end(arguments);

	if (size >= 0) {
		uint64_t hash = hash_bytes(formatted, (size_t)size, 0);
		const char *kept = hashset_find(&report->strings, hash, same_string, formatted);

		if (!kept && hashset_add(&report->strings, hash, formatted) == 0)
			return formatted;
		free(formatted);
		if (kept)
			return kept;
	}
	report->out_of_memory = true;
	return "";
}

void report_set_window(struct report *report, uint64_t since, uint64_t until, uint32_t slices_max)
{
	report->since = since / USEC * USEC;
	report->until = MAX(until, since);

	uint64_t span = MAX((report->until - report->since + USEC - 1) / USEC, 1);
	uint64_t each = (span + slices_max - 1) / slices_max;
	report->slice_span = each * USEC;
	report->n_slices = (uint32_t)((span + each - 1) / each);
}

void report_mark(struct report *report, uint32_t entity, uint32_t first, uint32_t last,
		 enum slice_mark mark)
{
	if (!report->marks)
		report->marks =
			calloc(report->entities.n * report->n_slices, sizeof(*report->marks));
	report->out_of_memory |= !report->marks;
	for (uint32_t slice = first; report->marks && slice <= last; slice++) {
		report->marks[(size_t)entity * report->n_slices + slice] |= mark;
		report->marks[slice] |= mark;
	}
}

void report_mark_time(struct report *report, uint32_t entity, uint64_t since, uint64_t until,
		      enum slice_mark mark)
{
	size_t end = entity == REPORT_EVERYTHING ? report->entities.n : entity + 1;

	for (uint32_t i = entity; i < end; i++) {
		const struct report_entity *each = &report->entities.items[i];
		uint64_t from = MAX(since, each->since), to = MIN(until, each->until ?: UINT64_MAX);

		if (from <= to)
			report_mark(report, i, report_slice(report, from), report_slice(report, to),
				    mark);
	}
}

void report_done(struct report *report)
{
	free(report->facts.items);
	free(report->notes.items);
	free(report->entities.items);
	free(report->members.items);
	free(report->points.items);
	free(report->trends.items);
	free(report->deaths.items);
	free(report->sites.items);
	free(report->holdings.items);
	free(report->boxes.items);
	free(report->threads.items);
	free(report->stale.items);
	free(report->gaps.items);
	free(report->marks);
	profile_done(&report->site_names);
	profile_done(&report->cpu);
	profile_done(&report->baseline);
	idmap_free_values(&report->strings.by_hash);
}
