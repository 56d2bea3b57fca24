#include <inttypes.h>
#include <string.h>

#include "base/format.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/symbols.h"
#include "output/top-table.h"
#include "report/comparison.h"
#include "report/gather.h"

static void add_fact(struct report *report, const char *name, const char *value)
{
	REPORT_ADD(report, facts, (struct report_fact){ name, value });
}

static void add_note(struct report *report, const char *note)
{
	REPORT_ADD(report, notes, note);
}

static void put_shell_word(struct buffer *line, const char *word)
{
	buffer_put_byte(line, '\'');
	for (; *word; word++)
		if (*word == '\'')
			buffer_puts(line, "'\\''");
		else
			buffer_put_byte(line, (uint8_t)*word);
	buffer_put_byte(line, '\'');
}

static void describe_selection(struct report *report, const struct selection *selection)
{
	_cleanup_(buffer_done) struct buffer options = { 0 };
	const struct report_fact filters[] = {
		{ "pid", selection->pid },
		{ "comm", selection->comm },
		{ "unit", selection->unit },
		{ "cgroup", selection->cgroup },
		{ "container", selection->container },
		{ "pod", selection->pod },
		{ "namespace", selection->namespace_name },
	};

	for (size_t i = 0; i < ARRAY_SIZE(filters); i++) {
		if (!filters[i].value)
			continue;
		add_fact(report, report_keep(report, "Only %s", filters[i].name), filters[i].value);
		buffer_printf(&options, "%s--%s ", options.size ? " " : "", filters[i].name);
		put_shell_word(&options, filters[i].value);
	}
	report->filters = report_keep(report, "%s", buffer_string(&options) ?: "");
	report->out_of_memory |= options.failed;
}

static void describe_recording(struct report *report, const struct recording *recording,
			       const struct prescan *prescan)
{
	bool is_command = strncmp(recording->target, "-- ", 3) == 0;

	report->title = report_keep(report, "%s", recording->target + (is_command ? 3 : 0));
	add_fact(report, "Host", report_keep(report, "%s", recording->host));
	add_fact(report, "Kernel",
		 report_keep(report, "%s %s", recording->kernel, recording->machine));
	add_fact(report, "Events", report_keep(report, "%" PRIu64, prescan->events));
	if (recording->frequency)
		add_fact(report, "Sampling", report_keep(report, "%u Hz", recording->frequency));
	add_fact(report, "Recorder", report_keep(report, "mmapd %s", recording->version));
	if (prescan->rest.n_processes)
		add_note(report,
			 report_keep(
				 report,
				 "Aggregated: the %zu busiest, largest and most troubled processes "
				 "are shown singly, and %" PRIu64
				 " minor ones by name. --pid shows any one.",
				 prescan->processes.n, prescan->rest.n_processes));
}

static void describe_coverage(struct report *report, const struct coverage *coverage)
{
	static const unsigned optional[] = { RECORDED_SAMPLES, RECORDED_MAP_STACKS };
	const char **never[] = { &report->no_samples, &report->no_map_stacks };

	for (size_t i = 0; i < ARRAY_SIZE(optional); i++) {
		struct mmapd_error err;

		if (coverage_require(coverage, optional[i], &err) < 0)
			*never[i] = report_keep(report, "%s", err.message);
		else if (coverage->missing_ever & optional[i])
			add_note(report, report_keep(report, "Part of the window lacks %s (%s).",
						     recorded_name(optional[i]),
						     recorded_option(optional[i])));
	}
	if (coverage->missing_ever & RECORDED_DATA)
		add_note(report,
			 "mmapd ran with --no-data, so only executable mappings are shown.");
	if (!(coverage->recorded_ever & RECORDED_UNMAPS))
		report->no_map_stacks = "mmapd was polling, which gives no stacks of mappings; "
					"those take --unmaps=trace";
}

static uint32_t entity_of_gap(const struct report *report, const struct gap *gap)
{
	for (uint32_t i = 0; gap->pid && i < report->entities.n; i++) {
		const struct report_entity *entity = &report->entities.items[i];

		if (entity->pid == gap->pid && entity->since <= gap->until &&
		    (!entity->until || entity->until >= gap->since))
			return i;
	}
	return REPORT_EVERYTHING;
}

static void add_gap(struct report *report, const struct gap *gap)
{
	uint32_t entity = entity_of_gap(report, gap);
	uint32_t first = report_slice(report, gap->since), last = report_slice(report, gap->until);
	enum slice_mark mark = mark_of_gap(gap->samples_only);

	REPORT_ADD(report, gaps,
		   (struct report_gap){ entity, gap_cause_name(gap->cause), gap->since, gap->until,
					gap->lost, gap->samples_only });
	if (!gap->pid)
		report_mark(report, REPORT_EVERYTHING, first, last, MARK_HOST_GAP);
	if (entity || !gap->pid) {
		report_mark_time(report, entity, gap->since, gap->until, mark);
		return;
	}
	/* Its process is in one of the groups. */
	for (uint32_t i = 0; i < report->entities.n; i++)
		if (!report->entities.items[i].pid)
			report_mark(report, i, first, last, mark);
}

static void add_gaps(struct report *report, const struct coverage *coverage)
{
	const struct gap_totals *totals[] = { &coverage->mapping_gaps, &coverage->sample_gaps };
	uint64_t count = totals[0]->count + totals[1]->count;

	for (size_t i = 0; i < coverage->gaps.n; i++)
		add_gap(report, &coverage->gaps.items[i]);
	if (count <= coverage->gaps.n)
		return;

	add_note(report, report_keep(report,
				     "There are %" PRIu64 " gaps, so all between the first and the "
				     "last counts as uncertain.",
				     count));
	for (size_t i = 0; i < ARRAY_SIZE(totals); i++)
		if (totals[i]->count)
			report_mark_time(report, REPORT_EVERYTHING, totals[i]->since,
					 totals[i]->until, mark_of_gap(i));
}

static int fill(struct report *report, const struct invocation *invocation,
		const struct top_options *windows, struct mmapd_error *err)
{
	_cleanup_(prescan_done) struct prescan prescan = { 0 };
	_cleanup_(entities_done) struct entities entities = { 0 };
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	_cleanup_(replay_freep) struct replay *replay = NULL;
	struct selection selection = windows->now;

	int r = prescan_run(&prescan, invocation->dir, &selection, err);
	if (r == 0 && selection.until)
		r = replaced_learn(&prescan.replaced, invocation->dir, prescan.until.wall, err);
	if (r < 0)
		return r;

	/* A log that is being written has grown since. */
	selection.exact_until = prescan.until;
	selection.until = prescan.until.wall;
	if (entities_index(&entities, &prescan) < 0 || entities_describe(&entities, report) < 0)
		return error_no_memory(err);
	r = replay_open(invocation->dir, &selection, &replay, err);
	if (r == 0)
		r = symbols_open(invocation->dir, &symbolizer, err);

	report->omits_inlines = option_value(invocation, "no-inlines");
	if (r == 0 && report->omits_inlines)
		symbolizer_omit_inlines(symbolizer);
	struct gather_source source = { invocation->dir, &entities, symbolizer };
	if (r == 0)
		r = gather_window(report, &source, replay, err);
	if (r == 0 && windows->has_baseline)
		r = coverage_require(replay_coverage(replay), RECORDED_SAMPLES, err);
	if (r == 0 && windows->has_baseline)
		r = gather_baseline(report, &source, &windows->baseline, err);
	if (r < 0)
		return r;

	say_coverage(replay_coverage(replay), BASIS_BOTH);
	say_profile_doubts(&report->cpu);
	say_unread_runtimes(&report->cpu);
	describe_selection(report, &selection);
	describe_recording(report, &replay_model(replay)->recording, &prescan);
	describe_coverage(report, replay_coverage(replay));
	add_gaps(report, replay_coverage(replay));
	if (prescan.all.n_processes == 0)
		report->empty = "This log is empty: it has no process that fits the filters and "
				"the window.";
	return 0;
}

static int run(const struct invocation *invocation)
{
	const char *path = option_value(invocation, "output");
	struct top_options windows;
	int status = top_read_options(invocation, &windows);
	if (status != 0)
		return status;
	if (!path)
		return usage_error(invocation, "say where the page is to go, with -o FILE.html");

	_cleanup_(report_done) struct report report = REPORT_INIT(.entity_noun = "Process");
	struct mmapd_error err;
	int r = fill(&report, invocation, &windows, &err);

	if (r == -ENODATA)
		report.empty = report_keep(&report, "This log is empty: %s", err.message);
	else if (r < 0)
		return fail(&err);
	progress_clear();
	if (report.empty)
		say("the log is empty, and the page says so");
	return report_write(&report, path);
}

const struct command command_report = {
	.name = "report",
	.summary = "Write one HTML page about memory and CPU, which works offline",
	.details =
		"It says who died and why, whose memory grows and where the CPU time went. It has\n"
		"memory over time, each address space as a picture, and flame graphs. A large log\n"
		"is aggregated to keep the page under 10 MB, and the page says how.\n",
	.examples = "  mmapctl report -o incident.html --unit nginx --since -1h\n"
		    "  mmapctl report -o deploy.html --baseline 13:00..14:00\n",
	.options =
		(const struct command_option[]){
			{ "output", 'o', "FILE", "The page; - for standard output" },
			{ "baseline", 0, "SINCE..UNTIL", "Compare CPU time with this window" },
			NO_INLINES_OPTION,
			{ 0 },
		},
	.takes = TAKES_PROCESSES | TAKES_WINDOW,
	.run = run,
};
