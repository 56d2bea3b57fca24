/* mmapctl fleet top. It reads the roll-up by function, and stacks only where that does not fit. */
#include "output/top-table.h"

#include <inttypes.h>
#include <math.h>

#include "cli/message.h"
#include "fleet/profiles.h"
#include "fleet/rollup.h"

/* Beyond these, the stacks of all hosts are read rather than those of a list. */
#define MISFIT_HOSTS_MAX 500
#define MISFITS_SIZE_MAX (40 * KIB)

struct candidate {
	struct named named;
	struct ranking_row row;
	double score;
};

struct contest {
	struct idmap candidates; /* By function id. */
	ARRAY(struct candidate *) order;
	struct profile names;
	struct ranking ranking;
	uint64_t since;
};

static void contest_done(struct contest *contest)
{
	idmap_free_values(&contest->candidates);
	free(contest->order.items);
	profile_done(&contest->names);
	ranking_done(&contest->ranking);
}

static struct candidate *candidate_for(struct contest *contest, uint64_t id)
{
	struct candidate *candidate = idmap_get(&contest->candidates, id);
	if (candidate)
		return candidate;

	candidate = calloc(1, sizeof(*candidate));
	if (!candidate || idmap_put(&contest->candidates, id, candidate) < 0) {
		free(candidate);
		return NULL;
	}
	candidate->named.id = id;
	return array_push(&contest->order, candidate) < 0 ? NULL : candidate;
}

static int add_to(struct contest *contest, bool is_baseline, uint64_t id, struct profile_sums more)
{
	struct ranking *ranking = &contest->ranking;
	struct candidate *candidate = candidate_for(contest, id);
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
static void put_misfit(struct buffer *sql, struct cursor *row)
{
	uint32_t start = cursor_u32(row);
	bool is_last = sql->size > MISFITS_SIZE_MAX;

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
	if (n == 0 || n > MISFIT_HOSTS_MAX || sql->size > MISFITS_SIZE_MAX)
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
static int find_misfits(struct question *question, const char *where, struct buffer *sql,
			struct mmapd_error *err)
{
	const uint64_t span = ROLLUP_SPAN / SECOND;
	struct cursor rows;

	int r = clickhouse_select(
		&question->db, &rows, err,
		"SELECT toUInt32(span * %" PRIu64 "), groupArray(%d)(host) FROM (SELECT span, host"
		" FROM (SELECT intDiv(toUInt32(minute), %" PRIu64 ") AS span, host,"
		" toInt64(sum(samples)) AS n FROM profiles FINAL WHERE %s GROUP BY span, host"
		" UNION ALL SELECT intDiv(toUInt32(minute), %" PRIu64 ") AS span, host,"
		" -toInt64(sum(samples)) AS n FROM rollups FINAL WHERE %s GROUP BY span, host)"
		" GROUP BY span, host HAVING sum(n) != 0) GROUP BY span ORDER BY span",
		span, MISFIT_HOSTS_MAX + 1, span, where, span, where);
	if (r < 0)
		return r;
	while (cursor_left(&rows))
		put_misfit(sql, &rows);
	return buffer_string(sql) ? clickhouse_check_rows(&question->db, &rows, err)
				  : error_no_memory(err);
}

static int add_rollups(struct question *question, const char *where, const char *misfits,
		       struct contest *contest, bool is_baseline, struct mmapd_error *err)
{
	struct cursor rows;

	int r = clickhouse_select_in_blocks(
		&question->db, tables[TABLE_ROLLUPS].granule, &rows, err,
		"SELECT func.id AS which, sum(func.self), sum(func.total),"
		" sum(func.self_cpu), sum(func.total_cpu) FROM rollups FINAL"
		" ARRAY JOIN func WHERE %s AND NOT (%s) GROUP BY which",
		where, misfits[0] ? misfits : "0");
	if (r < 0)
		return r;
	while (cursor_left(&rows)) {
		uint64_t id = cursor_u64(&rows);
		struct profile_sums sums;

		sums.self = cursor_u64(&rows);
		sums.total = cursor_u64(&rows);
		sums.self_weight = cursor_u64(&rows);
		sums.total_weight = cursor_u64(&rows);
		if (add_to(contest, is_baseline, id, sums) < 0)
			return error_no_memory(err);
	}
	return clickhouse_check_rows(&question->db, &rows, err);
}

static int add_stacks(struct question *question, const struct extent *extent,
		      struct contest *contest, bool is_baseline, struct mmapd_error *err)
{
	_cleanup_(profile_done) struct profile profile = { 0 };
	_cleanup_(ranking_done) struct ranking ranking = { 0 };

	int r = profiles_fetch(question, extent, &(struct grouping){ 0 }, &profile, err);
	if (r < 0)
		return r;

	r = profile_rank(&profile, NULL, &ranking);
	for (size_t i = 0; r >= 0 && i < ranking.rows.n; i++) {
		const struct ranking_row *row = &ranking.rows.items[i];
		struct profile_function function = { .name = row->function, .object = row->object };

		r = add_to(contest, is_baseline, function_id(&function), row->now);
	}
	return r < 0 ? error_no_memory(err) : 0;
}

static int add_sums(struct question *question, const struct scope *scope, struct contest *contest,
		    bool *certain, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer misfits = { 0 }, rest = { 0 };
	bool is_baseline = scope != &question->scope;
	struct extent extent;

	int r = profiles_measure(question, scope, &extent, err);
	if (r < 0)
		return r;
	*certain = *certain && extent.turnout.gaps == 0;
	contest->since = MIN(contest->since, extent.since);
	if (scope->selection.pid)
		return add_stacks(question, &extent, contest, is_baseline, err);

	r = find_misfits(question, extent.where, &misfits, err);
	if (r >= 0)
		r = add_rollups(question, extent.where, buffer_string(&misfits), contest,
				is_baseline, err);
	if (r < 0 || misfits.size == 0)
		return r;

	buffer_printf(&rest, "%s AND (%s)", extent.where, buffer_string(&misfits));
	extent.where = buffer_string(&rest);
	return extent.where ? add_stacks(question, &extent, contest, is_baseline, err)
			    : error_no_memory(err);
}

static int compare_scores(const void *a, const void *b)
{
	double x = (*(struct candidate *const *)a)->score,
	       y = (*(struct candidate *const *)b)->score;

	return COMPARE(y, x);
}

/* Puts first the candidates that can be among the rows shown, and returns how many those are. */
static size_t shortlist(struct contest *contest, const struct top_options *options)
{
	const struct ranking *ranking = &contest->ranking;
	struct candidate **order = contest->order.items;
	size_t n = options->limit;

	if (n >= contest->order.n)
		return contest->order.n;
	for (size_t i = 0; i < contest->order.n; i++)
		order[i]->score =
			ranking->has_baseline
				? fabs(ranking_change(ranking, &order[i]->row, options->order))
				: profile_share(&order[i]->row.now, options->order, ranking->count,
						ranking->weight);
	qsort(order, contest->order.n, sizeof(struct candidate *), compare_scores);
	while (n < contest->order.n && order[n]->score >= order[options->limit - 1]->score)
		n++;
	return n;
}

/* Only the shortlist is named. The others stay in the ranking, which counts them. */
static int rank(struct question *question, struct contest *contest,
		const struct top_options *options, struct mmapd_error *err)
{
	size_t n_named = shortlist(contest, options);

	int r = profiles_name(question, (struct named **)contest->order.items, n_named,
			      contest->since, &contest->names, err);
	for (size_t i = 0; r >= 0 && i < contest->order.n; i++) {
		struct candidate *candidate = contest->order.items[i];
		const struct profile_function *function =
			i < n_named ? contest->names.functions.items[candidate->named.index] : NULL;

		candidate->row.function = function ? function->name : "";
		candidate->row.object = function ? function->object : "";
		if (array_push(&contest->ranking.rows, candidate->row) < 0)
			r = error_no_memory(err);
	}
	return r;
}

static int run(const struct invocation *invocation)
{
	_cleanup_(question_done) struct question question = { 0 };
	_cleanup_(contest_done) struct contest contest = { .ranking.type = PROFILE_CPU,
							   .since = UINT64_MAX };
	struct top_options options;
	struct scope baseline;
	struct mmapd_error err;

	int status = top_read_options(invocation, &options);
	if (!status)
		status = question_open(&question, invocation);
	if (!status)
		status = question_baseline(&question, invocation, &baseline);
	if (status)
		return status;

	options.certain = true;
	contest.ranking.has_baseline = baseline.name != NULL;
	if (add_sums(&question, &question.scope, &contest, &options.certain, &err) < 0 ||
	    (baseline.name &&
	     add_sums(&question, &baseline, &contest, &options.certain, &err) < 0) ||
	    rank(&question, &contest, &options, &err) < 0)
		return fail(&err);
	return top_print(&contest.ranking, &options);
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
			QUESTION_OPTIONS, TOP_OPTIONS, BASELINE_LABEL_OPTION, { 0 } },
	.takes = TAKES_ALL,
	.run = run,
};
