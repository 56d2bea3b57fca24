#include "profile/unread.h"

#include <stdio.h>

#include "base/escape.h"

#define TOLD_PERCENT_MIN 1

static int unread_add(struct unread_runtimes *list, const struct unread_runtime *more)
{
	for (size_t i = 0; i < list->n; i++) {
		struct unread_runtime *each = &list->items[i];

		if (each->language == more->language && each->state == more->state &&
		    strcmp(each->version, more->version) == 0) {
			each->weight += more->weight;
			return 0;
		}
	}
	return list->n < UNREAD_RUNTIMES_MAX ? array_push(list, *more) : 0;
}

int unread_merge(struct unread_runtimes *list, const struct unread_runtimes *more)
{
	int r = 0;

	list->weight += more->weight;
	for (size_t i = 0; r == 0 && i < more->n; i++)
		r = unread_add(list, &more->items[i]);
	return r;
}

static bool lacks_names(const struct stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++)
		if (stack->frames[i].kind == FRAME_ANONYMOUS ||
		    frame_is_label(&stack->frames[i], UNKNOWN_CALLER_LABEL))
			return true;
	return stack->truncated;
}

int unread_note(struct unread_runtimes *list, const struct process *process,
		const struct stack *stack, uint64_t weight)
{
	int r = 0;

	weight = weight ?: 1;
	list->weight += weight;
	for (enum language language = 0; stack && r == 0 && language < LANGUAGE_COUNT; language++) {
		const struct event_runtime *runtime = &process->memory->runtimes[language];
		bool is_passing =
			runtime->state == RUNTIME_STALLED || runtime->state == RUNTIME_GONE;

		if (!runtime->version || runtime->state == RUNTIME_READ ||
		    (is_passing && !lacks_names(stack)))
			continue;

		struct unread_runtime unread = { "", language, runtime->state, weight };
		snprintf(unread.version, sizeof(unread.version), "%s", runtime->version->bytes);
		r = unread_add(list, &unread);
	}
	return r;
}

bool unread_explain(const struct unread_runtimes *list, size_t index, struct buffer *text)
{
	const struct unread_runtime *unread = &list->items[index];
	double percent = 100.0 * (double)unread->weight / (double)list->weight;

	if (percent < TOLD_PERCENT_MIN)
		return false;
	buffer_printf(text, "the frames of %s%s", language_name(unread->language),
		      *unread->version ? " " : "");
	buffer_put_escaped(text, unread->version, strlen(unread->version));
	buffer_printf(text, " were not read in %.0f%% of the stacks: %s", percent,
		      runtime_state_reason(unread->state));
	return true;
}
