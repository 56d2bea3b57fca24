/* The page of `report`, filled from the database, with hosts where that has processes. */
#include "report/report.h"

#include <inttypes.h>

#include "base/format.h"
#include "cli/message.h"
#include "cli/options.h"
#include "fleet/doubts.h"
#include "fleet/holdings.h"
#include "fleet/objects.h"
#include "fleet/tags.h"
#include "fleet/where.h"

#define SLICES_MAX 120
#define HOSTS_MAX 200
#define LISTED_MAX 1000
#define GROUPS_MAX 300000

/* Each pair of host and slice repeats the stacks, and the page has room for about so many. */
#define SUMS_MAX 100000
#define SLICES_MIN 6

_Static_assert(HOSTS_MAX < REPORT_ENTITIES_MAX && SLICES_MAX <= REPORT_SLICES_MAX &&
		       (HOSTS_MAX + 1) * SLICES_MAX <= REPORT_POINTS_MAX,
	       "more than a page has room for");

struct fleet_page {
	struct fleet_query query;
	struct report report;
	struct sample_extent extent;
	struct growth_extent growth;
	const char *usage_where;
	uint64_t since, until; /* Of all that it shows. */
	bool by_host;
	uint64_t slices_max;
	const char *entity, *slice; /* Expressions of a row's host and minute. */
};

static void fleet_page_done(struct fleet_page *page)
{
	report_done(&page->report);
	fleet_query_done(&page->query);
}

static const char *keep(struct fleet_page *page, struct slice text)
{
	return text.size ? report_keep(&page->report, "%.*s", (int)text.size, text.bytes) : NULL;
}

#define ADD(page, ...) REPORT_ADD(&(page)->report, __VA_ARGS__)

/* @host is from keep(), so equal names are one pointer. */
static uint32_t entity_of(const struct fleet_page *page, const char *host)
{
	for (size_t i = 1; i < page->report.entities.n; i++)
		if (page->report.entities.items[i].name == host)
			return (uint32_t)i;
	return REPORT_EVERYTHING;
}

/* Gives up detail in time, and then by host, before it gives up stacks. */
static int choose_detail(struct fleet_page *page, struct mmapd_error *err)
{
	struct clickhouse *db = &page->query.db;
	struct cursor rows;

	page->by_host = true;
	page->slices_max = SLICES_MAX;
	if (page->extent.samples <= SUMS_MAX)
		return 0;

	int r = clickhouse_select_in_blocks(
		db, tables[TABLE_PROFILES].granule, &rows, err,
		"SELECT uniqArray(stack.id), uniq(host) FROM profiles WHERE %s",
		page->extent.where);
	if (r < 0)
		return r;

	uint64_t stacks = cursor_u64(&rows), hosts = cursor_u64(&rows);
	uint64_t pairs = MAX(SUMS_MAX / (stacks ?: 1), SLICES_MIN);
	page->by_host = hosts <= MIN(pairs, HOSTS_MAX);
	page->slices_max = CLAMP(page->by_host ? pairs / (hosts ?: 1) : pairs, 1, SLICES_MAX);
	return clickhouse_check_rows(db, &rows, err);
}

static void widen_window(struct fleet_page *page, uint64_t since, uint64_t until)
{
	page->since = MIN(page->since, since);
	page->until = MAX(page->until, until);
}

/* A host may have readings of its memory where none has samples. */
static int measure_window(struct fleet_page *page, struct mmapd_error *err)
{
	struct clickhouse *db = &page->query.db;
	struct cursor rows;

	int r = fleet_query_where(&page->query, &page->query.scope, TABLE_USAGE, &page->usage_where,
				  err);
	if (r >= 0)
		r = clickhouse_select(db, &rows, err,
				      "SELECT count(), toUInt64(toUInt32(min(minute))),"
				      " toUInt64(toUInt32(max(minute))) FROM usage WHERE %s",
				      page->usage_where);
	if (r < 0)
		return r;

	uint64_t readings = cursor_u64(&rows), first = cursor_u64(&rows), last = cursor_u64(&rows);
	if (first > last || last > UINT32_MAX)
		cursor_fail(&rows);
	page->since = UINT64_MAX;
	if (page->extent.samples)
		widen_window(page, page->extent.since, page->extent.until);
	if (readings)
		widen_window(page, first * SECOND, last * SECOND);
	if (page->growth.until)
		widen_window(page, page->growth.since, page->growth.until);
	if (page->since > page->until) {
		page->report.empty = "No samples meet the filters.";
		page->since = page->until =
			page->query.scope.selection.since ?: clock_read(CLOCK_REALTIME);
	}
	return clickhouse_check_rows(db, &rows, err);
}

/* Slices are whole minutes, as the rows are. */
static void set_window(struct fleet_page *page)
{
	struct report *report = &page->report;
	uint64_t first = page->since / MINUTE, minutes = page->until / MINUTE - first + 1;
	uint64_t step = (minutes + page->slices_max - 1) / page->slices_max;
	uint64_t n_slices = (minutes + step - 1) / step;

	report_set_window(report, first * MINUTE, (first + n_slices * step) * MINUTE,
			  (uint32_t)n_slices);
	page->slice =
		report_keep(report,
			    "toUInt64(least(intDiv(greatest(toInt64(toUInt32(minute)) - %" PRIu64
			    ", 0), %" PRIu64 "), %" PRIu32 "))",
			    first * 60, step * 60, report->n_slices - 1);
}

static int add_hosts(struct fleet_page *page, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer sql = { 0 };
	struct clickhouse *db = &page->query.db;
	struct cursor rows = { 0 };
	int r = 0;

	ADD(page, entities, (struct report_entity){ .name = "All hosts" });
	if (page->by_host)
		r = clickhouse_select(
			db, &rows, err,
			"SELECT host, arrayStringConcat(argMax(labels, minute), ', ') FROM"
			" (SELECT host, labels, minute, cpu AS load FROM profiles FINAL WHERE %s"
			" UNION ALL SELECT host, labels, minute, toUInt64(0) AS load"
			" FROM usage WHERE %s)"
			" GROUP BY host ORDER BY sum(load) DESC, host LIMIT %d",
			page->extent.where, page->usage_where, HOSTS_MAX);
	else
		ADD(page, notes,
		    "There are too many stacks to tell hosts apart. --host, --unit or a shorter window gives more detail.");
	if (r < 0)
		return r;

	while (cursor_left(&rows)) {
		struct slice host = row_slice(&rows), labels = row_slice(&rows);

		buffer_puts(&sql, sql.size ? ", " : "toUInt64(indexOf([");
		sql_put_string(&sql, host);
		ADD(page, entities,
		    (struct report_entity){ .name = keep(page, host),
					    .detail = keep(page, labels) });
	}
	/*
	 * Without hosts the entity is 0, but not as a constant, which not every server groups by.
	 */
	buffer_puts(&sql, sql.size ? "], host))" : "toUInt64(empty(host) > 1)");
	page->entity = fleet_query_keep(&page->query, &sql);
	if (page->report.entities.n > HOSTS_MAX)
		ADD(page, notes,
		    report_keep(
			    &page->report,
			    "Only the %d busiest hosts can be chosen. The whole has the others too.",
			    HOSTS_MAX));
	if (!page->entity || page->report.out_of_memory)
		return error_no_memory(err);
	return clickhouse_check_rows(db, &rows, err);
}

/* Sums what the server left out as one more stack of each host and slice. */
static int add_remainders(struct fleet_page *page, const struct sample_extent *extent,
			  const char *tag, struct profile *profile, struct mmapd_error *err)
{
	size_t first = 0, n = profile->stacks.n;
	struct cursor rows;
	uint32_t other;

	int r = clickhouse_select(&page->query.db, &rows, err,
				  "SELECT toUInt64(%s) AS tag, sum(samples), sum(cpu)"
				  " FROM profiles FINAL WHERE %s GROUP BY tag ORDER BY tag",
				  tag, extent->where);
	if (r < 0)
		return r;
	if (profile_add_function(profile, "[other]", "", &other) < 0)
		return error_no_memory(err);

	profile_sort_by_tag(profile);
	while (cursor_left(&rows)) {
		struct profile_owner owner = { .tag = cursor_u64(&rows) };
		uint64_t samples = cursor_u64(&rows), cpu = cursor_u64(&rows);

		for (; first < n && profile->stacks.items[first]->owner.tag <= owner.tag; first++) {
			samples = saturating_sub(samples, profile->stacks.items[first]->count);
			cpu = saturating_sub(cpu, profile->stacks.items[first]->weight);
		}
		if (samples && profile_add_stack(profile, owner, &other, 1, samples, cpu) < 0)
			return error_no_memory(err);
	}
	ADD(page, notes, "The rarest stacks were not fetched, and are summed as [other].");
	return clickhouse_check_rows(&page->query.db, &rows, err);
}

static int add_stacks(struct fleet_page *page, const struct sample_extent *extent,
		      const char *slice, struct profile *profile, struct mmapd_error *err)
{
	struct stack_grouping grouping = {
		.tag = report_keep(&page->report, "%s * %" PRIu64 " + %s", page->entity,
				   report_tag(1, 0), slice),
		.limit = GROUPS_MAX,
	};

	int r = profiles_fetch(&page->query, extent, &grouping, profile, err);
	if (r >= 0 && profile->count < extent->samples)
		r = add_remainders(page, extent, grouping.tag, profile, err);
	for (size_t i = 0; r >= 0 && i < profile->stacks.n; i++)
		if (!report_has_tag(&page->report, profile->stacks.items[i]->owner.tag))
			r = clickhouse_bad_answer(&page->query.db, err);
	return r;
}

/* A point holds until the next, so an entity that stops reporting needs one of zeros. */
static void end_points(struct fleet_page *page, const struct report_point *next)
{
	const struct report *report = &page->report;

	if (report->points.n == 0)
		return;
	struct report_point last = report->points.items[report->points.n - 1];
	if (last.slice + 1 < (next && next->entity == last.entity ? next->slice : report->n_slices))
		ADD(page, points,
		    (struct report_point){ .entity = last.entity, .slice = last.slice + 1 });
}

/* An earlier release ships the resident size without its parts. */
static void read_means(struct cursor *row, struct report_point *point)
{
	row_length(row);
	point->mappings = cursor_u64(row);

	uint64_t rest = cursor_u64(row);
	for (enum resident_kind kind = RESIDENT_FILE; kind < RESIDENT_KIND_COUNT; kind++)
		rest = saturating_sub(rest, point->resident[kind] = cursor_u64(row));
	point->resident[RESIDENT_UNKNOWN] = rest < KIB ? 0 : rest;
	point->swap_bytes = cursor_u64(row);
	for (size_t i = 0; i < ARRAY_SIZE(usage_kinds); i++)
		point->bytes[usage_kinds[i]] = cursor_u64(row);
}

/* A point is the mean, over the minutes of its slice, of the sums over all processes. */
static int add_memory(struct fleet_page *page, struct mmapd_error *err)
{
	struct clickhouse *db = &page->query.db;
	struct cursor rows;

	int r = clickhouse_select(
		db, &rows, err,
		"SELECT subject, %s AS slice,"
		" arrayMap(x -> toUInt64(x), avgForEach(sums))"
		" FROM (SELECT arrayJoin(if(%s > 0, [0, %s], [toUInt64(0)])) AS subject, minute,"
		" [sum(toUInt64(mappings)), sum(resident_bytes), sum(resident_file_bytes),"
		" sum(resident_shared_bytes), sum(resident_anon_bytes), sum(swap_bytes), sum(heap_bytes),"
		" sum(stack_bytes), sum(anonymous_bytes), sum(file_bytes), sum(shared_bytes),"
		" sum(code_bytes)] AS sums FROM usage FINAL WHERE %s"
		" AND minute >= toDateTime(%" PRIu64 ") AND minute < toDateTime(%" PRIu64 ")"
		" GROUP BY subject, minute) GROUP BY subject, slice ORDER BY subject, slice",
		page->slice, page->entity, page->entity, page->usage_where,
		page->report.since / SECOND, page->report.until / SECOND);
	if (r < 0)
		return r;

	while (cursor_left(&rows)) {
		uint64_t entity = cursor_u64(&rows), slice = cursor_u64(&rows);
		struct report_point point = { (uint32_t)entity, (uint32_t)slice };
		bool is_sound = entity < page->report.entities.n && slice < page->report.n_slices;

		read_means(&rows, &point);
		if (!is_sound)
			cursor_fail(&rows);
		end_points(page, &point);
		ADD(page, points, point);
	}
	end_points(page, NULL);
	return clickhouse_check_rows(db, &rows, err);
}

static int add_growth(struct fleet_page *page, struct mmapd_error *err)
{
	const struct host_coverage *coverage = &page->extent.coverage;
	uint64_t lacking = coverage->outdated + coverage->without_data;

	if (page->growth.left_out_below)
		ADD(page, notes,
		    report_keep(
			    &page->report,
			    "Thousands of processes ended on one host. Growth leaves out some that had changed by less than %s.",
			    format_size(page->growth.left_out_below).text));
	if (lacking)
		page->report.growth_doubt = report_keep(
			&page->report,
			"the growth of %" PRIu64
			" host%s is missing, since mmapd was an earlier release or had --no-data",
			lacking, plural(lacking));
	if (page->growth.stopped_heaps)
		ADD(page, notes,
		    report_keep(&page->report,
				"mmapd stopped following %" PRIu64
				" heap%s, whose allocations are as of then.",
				page->growth.stopped_heaps, plural(page->growth.stopped_heaps)));
	if (page->growth.polling_hosts)
		report_mark_time(&page->report, REPORT_EVERYTHING, page->report.since,
				 page->report.until, MARK_POLLED);
	return fleet_holdings_add(&page->query, &page->growth, page->entity, page->slice,
				  &page->report, err);
}

static int add_stale(struct fleet_page *page, struct mmapd_error *err)
{
	struct object_use_filter filter = { .stale = true, .limit = LISTED_MAX + 1 };
	struct cursor rows;

	int r = object_uses_select(&page->query, &filter, &rows, err);
	if (r < 0)
		return r;
	while (cursor_left(&rows)) {
		struct object_use row = object_use_read(&rows);
		const char *host = keep(page, row.host);

		ADD(page, stale,
		    (struct report_stale){ .entity = entity_of(page, host),
					   .path = keep(page, row.path),
					   .build_id = keep(page, row.build_id),
					   .user = host,
					   .unit = keep(page, row.unit),
					   .since = row.since,
					   .until = row.until,
					   .replaced_at = row.replaced_at });
	}
	return clickhouse_check_rows(&page->query.db, &rows, err);
}

static void mark_gap(struct fleet_page *page, const struct report_gap *gap)
{
	struct report *report = &page->report;

	/* Of those after the last that was fetched, nothing is known. */
	if (report->gaps.n > LISTED_MAX)
		report_mark_time(report, REPORT_EVERYTHING, gap->since, report->until, MARK_GAP);
	else if (gap->since < report->until && gap->until >= report->since)
		report_mark(report, gap->entity, report_slice(report, gap->since),
			    report_slice(report, gap->until), mark_of_gap(gap->samples_only));
}

static int add_gaps(struct fleet_page *page, struct mmapd_error *err)
{
	const char *where;
	struct cursor rows;

	int r = fleet_query_where(&page->query, &page->query.scope, TABLE_GAPS, &where, err);
	if (r >= 0)
		r = clickhouse_select(&page->query.db, &rows, err,
				      "SELECT host, cause, since, until, lost, samples_only"
				      " FROM gaps FINAL WHERE %s ORDER BY since LIMIT %d",
				      where, LISTED_MAX + 1);
	if (r < 0)
		return r;
	while (cursor_left(&rows)) {
		struct report_gap gap = { .entity = entity_of(page, keep(page, row_slice(&rows))) };

		gap.cause = keep(page, row_slice(&rows));
		gap.since = cursor_u64(&rows);
		gap.until = cursor_u64(&rows);
		gap.lost = cursor_u64(&rows);
		gap.samples_only = cursor_byte(&rows);
		ADD(page, gaps, gap);
		mark_gap(page, &gap);
	}
	return clickhouse_check_rows(&page->query.db, &rows, err);
}

static const char *pods_doubt(struct report *report, const char *period,
			      const struct host_coverage *coverage)
{
	if (!coverage->lacks_pods)
		return NULL;
	return report_keep(report, "the %s " OUTDATED_HOSTS_FORMAT, period, "pods",
			   coverage->outdated, plural(coverage->outdated));
}

static int fill(struct fleet_page *page, const struct query_scope *baseline,
		struct mmapd_error *err)
{
	struct report *report = &page->report;
	const struct host_coverage *coverage = &page->extent.coverage;
	struct sample_extent before;

	int r = profiles_measure(&page->query, &page->query.scope, &page->extent, err);
	if (r == -ENOMSG) {
		report->no_samples =
			"No host was taking CPU samples. mmapd takes them with --frequency.";
		r = say_host_coverage(&page->query, &page->query.scope, false,
				      &page->extent.coverage, err)
			    ?: profiles_measure_rows(&page->query, &page->query.scope,
						     &page->extent, err);
	}
	if (r < 0)
		return r;

	ADD(page, facts,
	    (struct report_fact){ "Hosts",
				  report_keep(report, "%" PRIu64 " of %" PRIu64 " answered",
					      coverage->answered, coverage->hosts) });
	ADD(page, facts, (struct report_fact){ "Memory", "The mean of one reading a minute" });
	report->doubt = pods_doubt(report, "window", coverage);
	if (coverage->silent)
		ADD(page, notes,
		    report_keep(report,
				"%" PRIu64
				" host%s fell silent more than %s before the end of the window.",
				coverage->silent, plural(coverage->silent),
				format_span(SILENT_AFTER).text));
	r = fleet_growth_measure(&page->query, &page->growth, err);
	if (r >= 0)
		r = measure_window(page, err) ?: choose_detail(page, err);
	if (r < 0)
		return r;
	set_window(page);

	r = add_hosts(page, err) ?: add_stacks(page, &page->extent, page->slice, &report->cpu, err);
	if (r >= 0)
		r = doubts_fetch(&page->query, &page->query.scope, &page->extent, &report->cpu,
				 err);
	if (r >= 0)
		r = add_memory(page, err) ?: add_growth(page, err);
	if (r >= 0)
		r = add_stale(page, err) ?: add_gaps(page, err);
	if (r < 0 || !baseline->name)
		return r;

	r = profiles_measure(&page->query, baseline, &before, err);
	if (r < 0)
		return r;
	report->has_baseline = true;
	report->baseline_has_gap = before.coverage.gaps > 0;
	report->baseline_doubt = pods_doubt(report, "baseline", &before.coverage);
	report->baseline.since = before.since;
	report->baseline.until = before.until;
	return add_stacks(page, &before, "0", &report->baseline, err)
		       ?: doubts_fetch(&page->query, baseline, &before, &report->baseline, err);
}

static int run(const struct invocation *invocation)
{
	_cleanup_(fleet_page_done) struct fleet_page page = {
		.report = REPORT_INIT(.title = "Fleet", .entity_noun = "Host",
				      .has_only_growth = true),
	};
	const char *path = option_value(invocation, "output");
	struct query_scope baseline;
	struct mmapd_error err;

	if (!path)
		return usage_error(invocation, "name the page with -o FILE.html");
	int status = fleet_query_open(&page.query, invocation);
	if (!status)
		status = fleet_query_baseline(&page.query, invocation, &baseline);
	if (status)
		return status;
	if (fill(&page, &baseline, &err) < 0)
		return fail(&err);
	return report_write(&page.report, path);
}

const struct command command_fleet_report = {
	.name = "fleet report",
	.summary = "Write one self-contained page about the fleet",
	.details =
		"It has the CPU profile, memory and growth by host and time, stale code, and gaps.\n",
	.examples =
		"  mmapctl fleet report --clickhouse http://db:8123 --since -1h -o fleet.html\n",
	.options =
		(const struct command_option[]){
			FLEET_QUERY_OPTIONS,
			{ "output", 'o', "FILE", "Where to write it; - for stdout" },
			{ "baseline", 0, "SINCE..UNTIL", "Show what changed against this window" },
			BASELINE_LABEL_OPTION,
			{ 0 },
		},
	.takes = TAKES_PROCESSES | TAKES_WINDOW,
	.run = run,
};
