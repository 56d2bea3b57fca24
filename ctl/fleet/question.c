#include "question.h"

#include <inttypes.h>

#include "base/format.h"
#include "message.h"

int question_open(struct question *question, const struct invocation *invocation)
{
	struct mmapd_error err;
	struct schema schema;

	question->host = option_value(invocation, "host");
	question->scope = (struct scope){ .name = "window", .selection = invocation->selection };

	int status = option_labels(invocation, "label", &question->scope.labels)
			     ?: clickhouse_open(&question->db, invocation, NULL);
	if (status)
		return status;
	return schema_require(&question->db, &schema, &err) < 0 ? fail(&err) : 0;
}

int question_baseline(struct question *question, const struct invocation *invocation,
		      struct scope *ret)
{
	struct selection *now = &question->scope.selection;
	const struct labels *labels = &question->scope.labels;

	*ret = (struct scope){ .selection = *now };
	int status = option_labels(invocation, "baseline-label", &ret->labels);
	if (status)
		return status;

	bool by_label = ret->labels.n > 0, by_time = option_value(invocation, "baseline");
	if (by_label || by_time)
		ret->name = "baseline";
	if (by_time) {
		ret->selection.since = ret->selection.until = 0;
		status = option_window(invocation, "baseline", &ret->selection.since,
				       &ret->selection.until);
	}
	if (by_time && !by_label)
		selection_start_after(now, ret->selection.until);

	/* The labels that the baseline does not set apart hold for both. */
	for (size_t i = 0; i < labels->n && ret->labels.n < LABELS_MAX; i++)
		if (!labels_have_key(&ret->labels, labels->items[i]))
			ret->labels.items[ret->labels.n++] = labels->items[i];
	return status;
}

void question_done(struct question *question)
{
	for (size_t i = 0; i < question->kept.n; i++)
		free(question->kept.items[i]);
	free(question->kept.items);
	clickhouse_done(&question->db);
}

const char *question_keep(struct question *question, struct buffer *text)
{
	const char *string = buffer_string(text);

	if (!string || array_push(&question->kept, (char *)text->data) < 0)
		return NULL;
	*text = (struct buffer){ 0 };
	return string;
}

static int count_hosts(struct question *question, const struct scope *scope, struct turnout *ret,
		       uint64_t *ret_sampling, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer labels = { 0 };
	uint64_t until = MIN(scope->selection.until ?: UINT64_MAX, clock_read(CLOCK_REALTIME));
	const char *where;
	struct cursor rows;

	int r = question_where(question, &(struct scope){ 0 }, TABLE_HOSTS, &where, err);
	if (r < 0)
		return r;
	sql_put_labels(&labels, scope);
	if (!buffer_string(&labels))
		return error_no_memory(err);

	r = clickhouse_select(
		&question->db, &rows, err,
		"SELECT count(), countIf(answers), countIf(answers AND heard < %" PRIu64 "),"
		" countIf(samples) FROM (SELECT host, max(until) AS heard,"
		" argMax((%s) AS labelled, until) AS belongs,"
		" max((labelled AND until >= %" PRIu64 " AND since <= %" PRIu64 ") AS overlaps)"
		" AS answers, max(overlaps AND frequency > 0) AS samples"
		" FROM hosts WHERE %s GROUP BY host) WHERE answers OR belongs",
		saturating_sub(until, SILENT_AFTER), buffer_string(&labels), scope->selection.since,
		scope->selection.until ?: UINT64_MAX, where);
	if (r < 0)
		return r;

	ret->hosts = cursor_u64(&rows);
	ret->answered = cursor_u64(&rows);
	ret->silent = cursor_u64(&rows);
	*ret_sampling = cursor_u64(&rows);
	return clickhouse_check_rows(&question->db, &rows, err);
}

static int count_gaps(struct question *question, const struct scope *scope, bool needs_samples,
		      struct turnout *ret, struct mmapd_error *err)
{
	const char *where;
	struct cursor rows;

	int r = question_where(question, scope, TABLE_GAPS, &where, err);
	if (r >= 0)
		r = clickhouse_select(&question->db, &rows, err,
				      "SELECT count(), uniqExact(host),"
				      " arrayStringConcat(arraySort(groupUniqArray(cause)), ', ')"
				      " FROM gaps FINAL WHERE %s%s",
				      where, needs_samples ? "" : " AND NOT samples_only");
	if (r < 0)
		return r;

	ret->gaps = cursor_u64(&rows);
	ret->hosts_with_gaps = cursor_u64(&rows);
	struct slice causes = row_slice(&rows);
	if (ret->gaps)
		say("the %s is uncertain: %" PRIu64 " gap%s (%.*s) on %" PRIu64
		    " host%s; `mmapctl fleet hosts` shows where",
		    scope->name, ret->gaps, plural(ret->gaps), (int)causes.size, causes.bytes,
		    ret->hosts_with_gaps, plural(ret->hosts_with_gaps));
	return clickhouse_check_rows(&question->db, &rows, err);
}

int question_say_turnout(struct question *question, const struct scope *scope, bool needs_samples,
			 struct turnout *ret, struct mmapd_error *err)
{
	uint64_t sampling = 0;

	*ret = (struct turnout){ 0 };
	int r = count_hosts(question, scope, ret, &sampling, err);
	if (r < 0)
		return r;
	if (ret->answered == 0)
		return error_set(
			err, ERANGE,
			"no host%s has shipped anything for the %s; `mmapctl fleet hosts` shows who has, and up to when",
			question->host || scope->labels.n ? " with that name or label" : "",
			scope->name);
	if (needs_samples && sampling == 0)
		return error_set(
			err, ENOMSG,
			"no host was taking CPU samples in the %s; mmapd takes them with --frequency",
			scope->name);

	say("%" PRIu64 " of %" PRIu64 " host%s answered for the %s", ret->answered, ret->hosts,
	    plural(ret->hosts), scope->name);
	if (ret->silent)
		say("%" PRIu64 " of them fell silent more than %s before its end", ret->silent,
		    format_span(SILENT_AFTER).text);
	return count_gaps(question, scope, needs_samples, ret, err);
}
