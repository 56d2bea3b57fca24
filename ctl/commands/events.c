#include <poll.h>

#include "cli/message.h"
#include "cli/options.h"
#include "cli/symbols.h"
#include "output/event-row.h"

#define FOLLOW_STEP_MS 100
#define MAPPING_TYPES (1U << EVENT_MAP | 1U << EVENT_UNMAP | 1U << EVENT_MOVE)
#define SAMPLED_TYPES (1U << EVENT_SAMPLE | 1U << EVENT_FAULT)

static int read_types(const struct invocation *invocation, uint32_t *ret)
{
	const char *names[EVENT_TYPE_COUNT + 1] = { 0 }, *list;
	uint32_t types = 0;

	for (unsigned type = 0; type < EVENT_TYPE_COUNT; type++)
		names[type] = event_type_name(type);
	for (size_t position = 0; (list = option_next(invocation, "type", &position));) {
		do {
			list += strspn(list, ", ");
			struct slice word = { list, strcspn(list, ", ") };
			unsigned type;

			int status = option_choice_of_word(invocation, "type", word, names, &type);
			if (status)
				return status;
			types |= 1U << type;
			list += word.size;
		} while (list[strspn(list, ", ")]);
	}
	*ret = types ? types : EVERY_EVENT_TYPE;
	return 0;
}

static int name_leaf(struct feed *feed, struct symbolizer *symbolizer, struct feed_item *item,
		     struct mmapd_error *err)
{
	const struct stack *stack = event_stack(item->event);
	struct symbol symbol = { 0 };

	int r = stack && stack->depth
			? feed_name_frame(feed, item, stack->frames[0], symbolizer, &symbol, err)
			: 0;
	item->leaf = symbol.name;
	return r;
}

/* Returns 0 at the end of what is written so far, or if output has failed. */
static int print_events(struct feed *feed, struct symbolizer *symbolizer, struct output *out,
			struct mmapd_error *err)
{
	_cleanup_(event_printer_done) struct event_printer printer = { 0 };
	struct feed_item item;
	int r;

	while ((r = feed_next(feed, &item, err)) > 0 &&
	       (r = name_leaf(feed, symbolizer, &item, err)) == 0) {
		if (out->json) {
			output_event(out, feed, &item);
		} else {
			put_event_line(&printer, &out->pending, feed->replay, &item);
			out->rows++;
		}
		if (!output_flush_if_full(out))
			return 0;
	}
	output_flush(out);
	return r;
}

/* The RECORDED_* flags that the chosen types depend on. */
static unsigned needs_of(uint32_t types)
{
	if (types == EVERY_EVENT_TYPE)
		return 0;
	return (types & 1U << EVENT_SAMPLE ? RECORDED_SAMPLES : 0) |
	       (types & 1U << EVENT_FAULT ? RECORDED_FAULTS : 0);
}

static void say_doubts(const struct feed *feed)
{
	static const unsigned optional[] = { RECORDED_SAMPLES, RECORDED_FAULTS };
	const struct coverage *coverage = replay_coverage(feed->replay);
	struct mmapd_error err;

	say_coverage(coverage, (feed->types & MAPPING_TYPES ? BASIS_MAPPINGS : 0) |
				       (feed->types & SAMPLED_TYPES ? BASIS_SAMPLES : 0));
	for (size_t i = 0; i < ARRAY_SIZE(optional); i++) {
		if (!(needs_of(feed->types) & coverage->missing_ever & optional[i]))
			continue;
		if (coverage_require(coverage, optional[i], &err) < 0)
			say("%s", err.message);
		else
			say_if_partly_recorded(coverage, optional[i]);
	}
}

/* Whether no rows at all are an answer. */
static int check_answerable(const struct feed *feed, const struct selection *selection,
			    struct mmapd_error *err)
{
	const struct coverage *coverage = replay_coverage(feed->replay);
	unsigned needs = needs_of(feed->types);

	if (selection->pid && !feed->saw_process)
		return process_not_found(feed->replay, selection, err);
	if ((feed->types & ~SAMPLED_TYPES) || (needs & coverage->recorded_ever))
		return 0;
	return coverage_require(coverage, needs & RECORDED_SAMPLES ?: RECORDED_FAULTS, err);
}

/* Returns false if nobody reads the output any more, as after `| head`. */
static bool pause_for_more(void)
{
	return poll(&(struct pollfd){ .fd = STDOUT_FILENO }, 1, FOLLOW_STEP_MS) <= 0;
}

static int follow(struct feed *feed, struct symbolizer *symbolizer, struct output *out,
		  struct mmapd_error *err)
{
	const struct coverage *coverage = replay_coverage(feed->replay);
	uint64_t gaps_told = 0;
	unsigned missing_told = 0;

	do {
		int r = print_events(feed, symbolizer, out, err);
		if (r >= 0 && replay_is_over(feed->replay))
			r = replay_look_for_gaps(feed->replay, err);
		if (r < 0)
			return r;

		uint64_t gaps = coverage->mapping_gaps.count + coverage->sample_gaps.count;
		if (gaps != gaps_told || coverage->missing_ever != missing_told)
			say_doubts(feed);
		gaps_told = gaps;
		missing_told = coverage->missing_ever;
	} while (!out->error && !replay_is_over(feed->replay) && pause_for_more());
	return 0;
}

static int run(const struct invocation *invocation)
{
	_cleanup_(output_done) struct output out = output_for(invocation);
	_cleanup_(feed_done) struct feed feed = { 0 };
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	struct selection selection = invocation->selection;
	struct mmapd_error err;
	uint32_t types;

	int status = read_types(invocation, &types);
	if (status)
		return status;
	selection.follows = option_value(invocation, "follow");
	if (feed_open(&feed, invocation->dir, &selection, types, &err) < 0 ||
	    symbols_open(invocation->dir, &symbolizer, &err) < 0)
		return fail(&err);
	if (selection.follows)
		return follow(&feed, symbolizer, &out, &err) < 0 ? fail(&err) : output_finish(&out);

	if (print_events(&feed, symbolizer, &out, &err) < 0 ||
	    replay_look_for_gaps(feed.replay, &err) < 0 ||
	    (out.rows == 0 && check_answerable(&feed, &selection, &err) < 0))
		return fail(&err);
	status = output_finish(&out);
	if (status == 0)
		say_doubts(&feed);
	return status;
}

const struct command command_events = {
	.name = "events",
	.summary = "Show what happened, in order",
	.details =
		"A line has the time, pid, tid, thread name, type and details. A type followed by ?\n"
		"is uncertain, because of a gap or of polling.\n\n"
		"Types: map, unmap, move, fork, exec, exit, comm, cgroup, sample, fault, usage,\n"
		"object, jit, recording, clock, gap, snapshot, limits, signal, refusal, heap,\n"
		"allocation, free.\n",
	.examples = "  mmapctl events --pid 4242 --since -5min\n"
		    "  mmapctl events --type exec,exit --follow --since now\n"
		    "  mmapctl events --type gap --json\n",
	.options =
		(const struct command_option[]){
			{ "type", 't', "TYPE[,TYPE...]", "Only events of these types" },
			{ "follow", 'f', NULL,
			  "Wait for new events, until interrupted or --until" },
			{ 0 },
		},
	.takes = TAKES_ALL,
	.run = run,
};
