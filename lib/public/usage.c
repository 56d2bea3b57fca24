#include "answers/usage.h"

#include "public/convert.h"

struct mmapd_usage {
	struct usage measured;
	size_t next;
	struct mmapd_usage_point point;
	struct mmapd_trend trend;
	struct mmapd_coverage coverage;
};

void mmapd_usage_close(struct mmapd_usage *usage)
{
	if (usage)
		usage_done(&usage->measured);
	free(usage);
}
DEFINE_CLEANUP(struct mmapd_usage *, mmapd_usage_close)

int mmapd_usage_open(const struct mmapd_log *log, const struct mmapd_query *query,
		     struct mmapd_usage **ret, struct mmapd_error *err)
{
	struct public_query parsed;

	int r = question_about_process(log, query, &parsed, err);
	if (r < 0)
		return r;
	_cleanup_(mmapd_usage_closep) struct mmapd_usage *usage = calloc(1, sizeof(*usage));
	if (!usage)
		return error_no_memory(err);

	struct usage *measured = &usage->measured;
	r = usage_measure(measured, log->dir, &parsed.selection,
			  &(struct usage_options){ .interval = parsed.interval }, err);
	if (r < 0)
		return r;

	const struct usage_point *last = &measured->points.items[measured->points.n - 1];
	usage->coverage = public_coverage(&measured->coverage);
	usage->trend = (struct mmapd_trend){
		.size = sizeof(struct mmapd_trend),
		.span = measured->rates.mapped_span,
		.mappings_per_second = measured->rates.mappings,
		.bytes_per_second = measured->rates.mapped,
		.max_map_count = measured->max_map_count,
		.limit_at = usage_limit_at(last, &measured->outlook.map_count),
		.resident_span = measured->rates.resident_span,
		.resident_bytes_per_second = measured->rates.resident,
		.memory_limit_bytes = measured->outlook.memory.value,
		.memory_limit_at = usage_limit_at(last, &measured->outlook.memory),
	};
	*ret = take_ptr(&usage);
	return 0;
}

int mmapd_usage_next(struct mmapd_usage *usage, const struct mmapd_usage_point **ret,
		     _unused_ struct mmapd_error *err)
{
	if (usage->next == usage->measured.points.n)
		return 0;

	const struct usage_point *point = &usage->measured.points.items[usage->next++];
	usage->point = (struct mmapd_usage_point){
		.size = sizeof(struct mmapd_usage_point),
		.time = public_time(&usage->measured.process.last),
		.mappings = point->mappings,
		.mapped_bytes = point->bytes,
		.heap_bytes = point->by_kind[KIND_HEAP],
		.stack_bytes = point->by_kind[KIND_STACK],
		.anonymous_bytes = point->by_kind[KIND_ANONYMOUS],
		.file_bytes = point->by_kind[KIND_FILE],
		.shared_bytes = point->by_kind[KIND_SHARED],
		.code_bytes = point->by_kind[KIND_CODE],
		.resident_bytes = point->usage.resident_bytes,
		.peak_mappings = point->peak_mappings,
		.peak_bytes = point->peak_bytes,
		.certain = point->certain,
		.resident_anon_bytes =
			point->usage.peak_bytes ? usage_anonymous_bytes(&point->usage) : 0,
		.resident_file_bytes = point->usage.file_bytes,
		.resident_shared_bytes = point->usage.shared_bytes,
		.swap_bytes = point->usage.swap_bytes,
		.peak_resident_bytes = point->usage.peak_bytes,
	};
	usage->point.time.wall = point->wall;
	usage->point.time.monotonic = point->monotonic;
	*ret = &usage->point;
	return 1;
}

const struct mmapd_trend *mmapd_usage_trend(struct mmapd_usage *usage)
{
	return &usage->trend;
}

const struct mmapd_coverage *mmapd_usage_coverage(struct mmapd_usage *usage)
{
	return &usage->coverage;
}
