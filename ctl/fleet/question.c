#include "fleet/question.h"

#include "cli/message.h"
#include "cli/options.h"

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
