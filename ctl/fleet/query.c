#include "fleet/query.h"

#include "cli/message.h"
#include "cli/options.h"

int fleet_query_open(struct fleet_query *query, const struct invocation *invocation)
{
	struct mmapd_error err;
	struct schema schema;

	query->host = option_value(invocation, "host");
	query->scope = (struct query_scope){ .name = "window", .selection = invocation->selection };

	int status = option_labels(invocation, "label", &query->scope.labels)
			     ?: clickhouse_open(&query->db, invocation, NULL);
	if (status)
		return status;
	return schema_require(&query->db, &schema, &err) < 0 ? fail(&err) : 0;
}

int fleet_query_baseline(struct fleet_query *query, const struct invocation *invocation,
			 struct query_scope *ret)
{
	struct selection *now = &query->scope.selection;
	const struct labels *labels = &query->scope.labels;

	*ret = (struct query_scope){ .selection = *now };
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

void fleet_query_done(struct fleet_query *query)
{
	for (size_t i = 0; i < query->kept.n; i++)
		free(query->kept.items[i]);
	free(query->kept.items);
	clickhouse_done(&query->db);
}

const char *fleet_query_keep(struct fleet_query *query, struct buffer *text)
{
	const char *string = buffer_string(text);

	if (!string || array_push(&query->kept, (char *)text->data) < 0)
		return NULL;
	*text = (struct buffer){ 0 };
	return string;
}
