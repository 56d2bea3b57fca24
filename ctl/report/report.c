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

uint32_t report_slice(const struct report *report, uint64_t time)
{
	if (time <= report->since)
		return 0;
	if (time >= report->until)
		return report->n_slices - 1;

	double part = (double)(time - report->since) / (double)(report->until - report->since);
	return MIN((uint32_t)(part * report->n_slices), report->n_slices - 1);
}

void report_done(struct report *report)
{
	free(report->facts.items);
	free(report->notes.items);
	free(report->entities.items);
	free(report->points.items);
	free(report->boxes.items);
	free(report->stale.items);
	free(report->gaps.items);
	profile_done(&report->cpu);
	profile_done(&report->baseline);
	profile_done(&report->mapped);
	idmap_free_values(&report->strings.by_hash);
}
