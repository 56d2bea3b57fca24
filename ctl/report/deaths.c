#include "report/deaths.h"

#include <signal.h>

#include "output/ending-account.h"
#include "output/ending-text.h"

#define DEATHS_MAX 200
/* Each address takes another reading of that process's life. */
#define RESOLVED_MAX 4

static unsigned gravity_of(const struct ending *ending)
{
	if (ending->cause == CAUSE_OOM)
		return 3;
	if (ending->stack && ending->signal.reason != REASON_SENT)
		return 2;
	return ending->n_refusals || fatal_signal_of(&ending->exit) == SIGKILL;
}

static int compare_endings(const void *first, const void *second)
{
	const struct ending *a = *(struct ending *const *)first,
			    *b = *(struct ending *const *)second;

	return COMPARE(gravity_of(b), gravity_of(a)) ?: COMPARE(b->time.wall, a->time.wall);
}

static const char *keep_buffer(struct report *report, struct buffer *text)
{
	const char *string = buffer_string(text);

	report->out_of_memory |= !string;
	return report_keep(report, "%s", string ?: "");
}

/* The first function outside the C library, since abort() tells nothing. */
static const char *culprit_of(struct report *report, const struct profile *names,
			      const struct ending *ending, const struct crash_address *address)
{
	const char *functions[STACK_DEPTH_MAX + 1];
	size_t depth = name_crash_stack(names, ending, address, functions);

	if (depth == 0 || ending->signal.reason == REASON_SENT)
		return NULL;
	size_t first = c_library_entry(names, ending->stack, 0);
	return report_keep(report, "%s", functions[first + (first > 0 && first + 1 < depth)]);
}

static int add_death(struct report *report, const struct gather_source *source,
		     const struct profile *names, const struct ending *ending, bool resolves)
{
	_cleanup_(crash_address_done) struct crash_address address = { 0 };
	_cleanup_(buffer_done) struct buffer summary = { 0 }, account = { 0 };
	unsigned signal = fatal_signal_of(&ending->exit)
				  ?: exit_code_of(&ending->exit) < 0 ? ending->signal.number
								     : 0;

	if (resolves &&
	    crash_address_resolve(&address, source->dir, source->symbolizer, ending) < 0)
		return -ENOMEM;
	put_ending_summary(&summary, ending);
	put_ending_account(&account, ending, names, &address);
	return array_push(
		&report->deaths,
		(struct report_death){
			.entity = entity_of(source->entities, &ending->id, ending->comm),
			.pid = ending->pid,
			.time = ending->cause == CAUSE_ALIVE && ending->n_refusals
					? ending->refusals[0].wall
					: ending->time.wall,
			.id = report_keep(report, "%s", ending->id.text),
			.name = report_keep(report, "%s", ending->comm ? ending->comm->bytes : "?"),
			.cause = ending_cause_name(ending->cause),
			.signal =
				signal ? report_keep(report, "%s", signal_name(signal).text) : NULL,
			.summary = keep_buffer(report, &summary),
			.culprit = culprit_of(report, names, ending, &address),
			.account = keep_buffer(report, &account),
			.certain = ending->certain,
		});
}

int deaths_describe(struct report *report, const struct gather_source *source,
		    struct endings *endings)
{
	size_t n_resolved = 0;
	int r = 0;

	report->n_deaths = endings->rows.n;
	report->n_unknown_ends = endings->n_unknown;
	array_sort(&endings->rows, compare_endings);
	for (size_t i = 0; r == 0 && i < MIN(endings->rows.n, DEATHS_MAX); i++) {
		const struct ending *ending = endings->rows.items[i];
		bool resolves = ending->signal.has_address &&
				ending->signal.reason != REASON_NULL_POINTER &&
				n_resolved++ < RESOLVED_MAX;

		r = add_death(report, source, &endings->names, ending, resolves);
	}
	return r;
}
