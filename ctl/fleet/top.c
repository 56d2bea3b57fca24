/* mmapctl fleet top. It reads the roll-up by function, and never a stack. */
#include "../top.h"

#include <math.h>

#include "message.h"
#include "profiles.h"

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

static int add_sums(struct question *question, const struct scope *scope, struct contest *contest,
		    bool *certain, struct mmapd_error *err)
{
	bool is_baseline = scope != &question->scope;
	struct ranking *ranking = &contest->ranking;
	struct extent extent;
	struct cursor rows;

	int r = profiles_measure(question, scope, &extent, err);
	if (r >= 0)
		r = clickhouse_select(
			&question->db, &rows, err,
			"SELECT func.id AS which, sum(func.self), sum(func.total),"
			" sum(func.self_cpu), sum(func.total_cpu)"
			" FROM profiles FINAL ARRAY JOIN func WHERE %s GROUP BY which",
			extent.where);
	if (r < 0)
		return r;

	*certain = *certain && extent.turnout.gaps == 0;
	contest->since = MIN(contest->since, extent.since);
	while (cursor_left(&rows)) {
		struct candidate *candidate = candidate_for(contest, cursor_u64(&rows));
		if (!candidate)
			return error_no_memory(err);

		struct profile_sums *sums =
			is_baseline ? &candidate->row.baseline : &candidate->row.now;
		sums->self = cursor_u64(&rows);
		sums->total = cursor_u64(&rows);
		sums->self_weight = cursor_u64(&rows);
		sums->total_weight = cursor_u64(&rows);
		*(is_baseline ? &ranking->baseline_count : &ranking->count) += sums->self;
		*(is_baseline ? &ranking->baseline_weight : &ranking->weight) += sums->self_weight;
	}
	return clickhouse_check_rows(&question->db, &rows, err);
}

static int compare_scores(const void *a, const void *b)
{
	double x = (*(struct candidate *const *)a)->score,
	       y = (*(struct candidate *const *)b)->score;

	return (x < y) - (x > y);
}

/* Puts first the candidates that can be among the rows shown, and returns how many those are. */
static size_t shortlist(struct contest *contest, const struct top_options *options)
{
	const struct ranking *ranking = &contest->ranking;
	struct candidate **order = contest->order.items;
	size_t n = options->limit;

	if (n == 0 || n >= contest->order.n)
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
	_cleanup_(contest_done) struct contest contest = { .since = UINT64_MAX };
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
