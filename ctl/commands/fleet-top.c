/*
 * Sums by function come from the roll-ups, and from stacks only for the spans and hosts whose
 * roll-ups do not match the rows asked for. Names are fetched only for the rows that can be shown.
 */
#include "output/top-table.h"

#include <inttypes.h>
#include <math.h>

#include "cli/message.h"
#include "fleet/doubts.h"
#include "fleet/rollup.h"

/* Beyond these, the stacks of all hosts are read rather than those of a list. */
#define MISMATCH_HOSTS_MAX 500
#define MISMATCHES_SIZE_MAX (40 * KIB)

struct candidate {
	struct function_ref ref;
	struct ranking_row row;
	double score;
};

struct function_totals {
	struct idmap candidates; /* By function id. */
	ARRAY(struct candidate *) order;
	struct profile names;
	struct ranking ranking;
	uint64_t since;
};

static void function_totals_done(struct function_totals *totals)
{
	idmap_free_values(&totals->candidates);
	free(totals->order.items);
	profile_done(&totals->names);
	ranking_done(&totals->ranking);
}

static struct candidate *candidate_for(struct function_totals *totals, uint64_t id)
{
	struct candidate *candidate = idmap_get(&totals->candidates, id);
	if (candidate)
		return candidate;

	candidate = calloc(1, sizeof(*candidate));
	if (!candidate || idmap_put(&totals->candidates, id, candidate) < 0) {
		free(candidate);
		return NULL;
	}
	candidate->ref.id = id;
	return array_push(&totals->order, candidate) < 0 ? NULL : candidate;
}

static int add_to(struct function_totals *totals, bool is_baseline, uint64_t id,
		  struct profile_sums more)
{
	struct ranking *ranking = &totals->ranking;
	struct candidate *candidate = candidate_for(totals, id);
	if (!candidate)
		return -ENOMEM;

	struct profile_sums *sums = is_baseline ? &candidate->row.baseline : &candidate->row.now;
	sums->self += more.self;
	sums->total += more.total;
	sums->self_weight += more.self_weight;
	sums->total_weight += more.total_weight;
	*(is_baseline ? &ranking->baseline_count : &ranking->count) += more.self;
	*(is_baseline ? &ranking->baseline_weight : &ranking->weight) += more.self_weight;
	return 0;
}

/*
 * Adds the condition for one span, given as its start and its hosts. Once @sql is too long, it
 * takes in all hosts; after that, all later spans too, whose rows are then skipped.
 */
static void put_mismatch(struct buffer *sql, struct cursor *row)
{
	uint32_t start = cursor_u32(row);
	bool is_last = sql->size > MISMATCHES_SIZE_MAX;

	buffer_printf(sql, "%s(minute >= toDateTime(%" PRIu32 ")", sql->size ? " OR " : "", start);
	if (!is_last)
		buffer_printf(sql, " AND minute < toDateTime(%" PRIu64 ")",
			      start + ROLLUP_SPAN / SECOND);

	size_t n = row_length(row), without_hosts = sql->size;
	for (size_t i = 0; i < n; i++) {
		buffer_puts(sql, i == 0 ? " AND host IN (" : ",");
		sql_put_string(sql, row_slice(row));
	}
	buffer_put_byte(sql, ')');
	if (n == 0 || n > MISMATCH_HOSTS_MAX || sql->size > MISMATCHES_SIZE_MAX)
		sql->size = without_hosts;
	buffer_put_byte(sql, ')');
	if (is_last)
		cursor_take(row, cursor_left(row));
}

/*
 * Writes a condition for the spans and hosts whose roll-ups have other samples than the rows that
 * were asked for: at the ends of the window, while a span lasts, or where labels changed within it.
 * One condition then divides both tables, so that rows which arrive meanwhile count once at most.
 */
static int find_mismatches(struct fleet_query *query, const char *where, struct buffer *sql,
			   struct mmapd_error *err)
{
	const uint64_t span = ROLLUP_SPAN / SECOND;
	struct cursor rows;

	int r = clickhouse_select(
		&query->db, &rows, err,
		"SELECT toUInt32(span * %" PRIu64 "), groupArray(%d)(host) FROM (SELECT span, host"
		" FROM (SELECT intDiv(toUInt32(minute), %" PRIu64 ") AS span, host,"
		" toInt64(sum(samples)) AS n FROM profiles FINAL WHERE %s GROUP BY span, host"
		" UNION ALL SELECT intDiv(toUInt32(minute), %" PRIu64 ") AS span, host,"
		" -toInt64(sum(samples)) AS n FROM rollups FINAL WHERE %s GROUP BY span, host)"
		" GROUP BY span, host HAVING sum(n) != 0) GROUP BY span ORDER BY span",
		span, MISMATCH_HOSTS_MAX + 1, span, where, span, where);
	if (r < 0)
		return r;
	while (cursor_left(&rows))
		put_mismatch(sql, &rows);
	return buffer_string(sql) ? clickhouse_check_rows(&query->db, &rows, err)
				  : error_no_memory(err);
}

static int add_rollups(struct fleet_query *query, const char *where, const char *mismatches,
		       struct function_totals *totals, bool is_baseline, struct mmapd_error *err)
{
	struct cursor rows;

	int r = clickhouse_select_in_blocks(
		&query->db, tables[TABLE_ROLLUPS].granule, &rows, err,
		"SELECT func.id AS which, sum(func.self), sum(func.total),"
		" sum(func.self_cpu), sum(func.total_cpu) FROM rollups FINAL"
		" ARRAY JOIN func WHERE %s AND NOT (%s) GROUP BY which",
		where, mismatches[0] ? mismatches : "0");
	if (r < 0)
		return r;
	while (cursor_left(&rows)) {
		uint64_t id = cursor_u64(&rows);
		struct profile_sums sums;

		sums.self = cursor_u64(&rows);
		sums.total = cursor_u64(&rows);
		sums.self_weight = cursor_u64(&rows);
		sums.total_weight = cursor_u64(&rows);
		if (add_to(totals, is_baseline, id, sums) < 0)
			return error_no_memory(err);
	}
	return clickhouse_check_rows(&query->db, &rows, err);
}

static int add_stacks(struct fleet_query *query, const struct sample_extent *extent,
		      struct function_totals *totals, bool is_baseline, struct mmapd_error *err)
{
	_cleanup_(profile_done) struct profile profile = { 0 };
	_cleanup_(ranking_done) struct ranking ranking = { 0 };

	int r = profiles_fetch(query, extent, &(struct stack_grouping){ 0 }, &profile, err);
	if (r < 0)
		return r;

	r = profile_rank(&profile, NULL, &ranking);
	for (size_t i = 0; r >= 0 && i < ranking.rows.n; i++) {
		const struct ranking_row *row = &ranking.rows.items[i];
		struct profile_function function = { .name = row->function, .object = row->object };

		r = add_to(totals, is_baseline, function_id(&function), row->now);
	}
	return r < 0 ? error_no_memory(err) : 0;
}

static int add_sums(struct fleet_query *query, const struct query_scope *scope,
		    struct function_totals *totals, bool *certain, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer mismatches = { 0 }, rest = { 0 };
	bool is_baseline = scope != &query->scope;
	_cleanup_(profile_done) struct profile doubted = { 0 };
	struct sample_extent extent;

	int r = profiles_measure(query, scope, &extent, err)
			?: doubts_fetch(query, scope, &extent, &doubted, err);
	if (r < 0)
		return r;
	*certain &= say_profile_doubts(&doubted) && host_coverage_is_whole(&extent.coverage);
	say_unread_runtimes(&doubted);
	totals->since = MIN(totals->since, extent.since);
	if (scope->selection.pid)
		return add_stacks(query, &extent, totals, is_baseline, err);

	r = find_mismatches(query, extent.where, &mismatches, err);
	if (r >= 0)
		r = add_rollups(query, extent.where, buffer_string(&mismatches), totals,
				is_baseline, err);
	if (r < 0 || mismatches.size == 0)
		return r;

	buffer_printf(&rest, "%s AND (%s)", extent.where, buffer_string(&mismatches));
	extent.where = buffer_string(&rest);
	return extent.where ? add_stacks(query, &extent, totals, is_baseline, err)
			    : error_no_memory(err);
}

static int compare_scores(const void *a, const void *b)
{
	double x = (*(struct candidate *const *)a)->score,
	       y = (*(struct candidate *const *)b)->score;

	return COMPARE(y, x);
}

/* Puts first the candidates that can be among the rows shown, and returns how many those are. */
static size_t shortlist(struct function_totals *totals, const struct top_options *options)
{
	const struct ranking *ranking = &totals->ranking;
	struct candidate **order = totals->order.items;
	size_t n = options->limit;

	if (n >= totals->order.n)
		return totals->order.n;
	for (size_t i = 0; i < totals->order.n; i++)
		order[i]->score =
			ranking->has_baseline
				? fabs(ranking_change(ranking, &order[i]->row, options->order))
				: profile_share(&order[i]->row.now, options->order, ranking->count,
						ranking->weight);
	qsort(order, totals->order.n, sizeof(struct candidate *), compare_scores);
	while (n < totals->order.n && order[n]->score >= order[options->limit - 1]->score)
		n++;
	return n;
}

/* Only the shortlist is named. The others stay in the ranking, which counts them. */
static int rank(struct fleet_query *query, struct function_totals *totals,
		const struct top_options *options, struct mmapd_error *err)
{
	size_t n_named = shortlist(totals, options);

	int r = profiles_name(query, (struct function_ref **)totals->order.items, n_named,
			      totals->since, &totals->names, err);
	for (size_t i = 0; r >= 0 && i < totals->order.n; i++) {
		struct candidate *candidate = totals->order.items[i];
		const struct profile_function *function =
			i < n_named ? totals->names.functions.items[candidate->ref.index] : NULL;

		candidate->row.function = function ? function->name : "";
		candidate->row.object = function ? function->object : "";
		if (array_push(&totals->ranking.rows, candidate->row) < 0)
			r = error_no_memory(err);
	}
	return r;
}

static int run(const struct invocation *invocation)
{
	_cleanup_(fleet_query_done) struct fleet_query query = { 0 };
	_cleanup_(function_totals_done) struct function_totals totals = { .ranking.type =
										  PROFILE_CPU,
									  .since = UINT64_MAX };
	struct top_options options;
	struct query_scope baseline;
	struct mmapd_error err;

	int status = top_read_options(invocation, &options);
	if (!status)
		status = fleet_query_open(&query, invocation);
	if (!status)
		status = fleet_query_baseline(&query, invocation, &baseline);
	if (status)
		return status;

	options.certain = true;
	totals.ranking.has_baseline = baseline.name != NULL;
	if (add_sums(&query, &query.scope, &totals, &options.certain, &err) < 0 ||
	    (baseline.name && add_sums(&query, &baseline, &totals, &options.certain, &err) < 0) ||
	    rank(&query, &totals, &options, &err) < 0)
		return fail(&err);
	return top_print(&totals.ranking, &options);
}

const struct command command_fleet_top = {
	.name = "fleet top",
	.summary = "Show the functions that cost the fleet most, or what changed",
	.details = "As top, summed over all hosts, in whole minutes.\n",
	.examples =
		"  mmapctl fleet top --clickhouse http://db:8123 --since -1h\n"
		"  mmapctl fleet top --clickhouse http://db:8123 --unit api --label release=1.4 --baseline-label release=1.3\n",
	.options =
		(const struct command_option[]){
			FLEET_QUERY_OPTIONS, TOP_OPTIONS, BASELINE_LABEL_OPTION, { 0 } },
	.takes = TAKES_ALL,
	.run = run,
};
