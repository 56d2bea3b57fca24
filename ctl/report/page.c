/*
 * A report as one HTML file: the embedded scripts and styles around the JSON that web/data.js
 * describes. The JSON is made again with less detail until the page fits REPORT_SIZE_MAX.
 */
#include <time.h>

#include "cli/destination.h"
#include "cli/message.h"
#include "report-assets.h"
#include "report/calltree.h"
#include "report/page-memory.h"

#define LIST_ROWS_MAX 1000U
#define ACCOUNT_LINES_MAX 64U
#define REDUCTION_MAX 16

static void encode_span(struct page_data *data, uint64_t since, uint64_t until)
{
	page_data_time_field(data, "since", since);
	page_data_time_field(data, "until", until);
}

static void encode_doubts(struct page_data *data, const char *key, const struct profile *profile)
{
	page_data_open_list(data, key);
	for (unsigned doubt = 1; doubt <= profile->doubts; doubt *= 2)
		if (profile->doubts & doubt)
			page_data_text(data, profile_doubt_text(profile, doubt));
	json_close(&data->json, ']');
}

static void encode_unread(struct page_data *data, const char *key, const struct profile *profile)
{
	page_data_open_list(data, key);
	for (size_t i = 0; i < profile->unread.n; i++) {
		_cleanup_(buffer_done) struct buffer text = { 0 };

		if (unread_explain(&profile->unread, i, &text))
			page_data_text(data, buffer_string(&text) ?: "");
		data->json.failed |= text.failed;
	}
	json_close(&data->json, ']');
}

static void encode_heading(struct page_data *data, const struct report *report)
{
	time_t start = (time_t)(report->since / SECOND);
	struct tm local = { 0 };

	localtime_r(&start, &local);
	page_data_text_field(data, "title", report->title);
	page_data_text_field(data, "noun", report->entity_noun);
	page_data_text_field(data, "empty", report->empty);
	page_data_text_field(data, "filters", report->filters);
	page_data_number_field(data, "noInlines", report->omits_inlines);
	page_data_text_field(data, "noSamples", report->no_samples);
	page_data_text_field(data, "noMapStacks", report->no_map_stacks);
	page_data_number_field(data, "epoch", report->since / USEC);
	page_data_number_field(data, "zone", (uint64_t)local.tm_gmtoff);
	page_data_number_field(data, "span", (report->until - report->since + USEC - 1) / USEC);
	page_data_number_field(data, "sliceSpan", report->slice_span / USEC);
	page_data_number_field(data, "slices", report->n_slices);
	page_data_text_field(data, "doubt", report->doubt);
	page_data_text_field(data, "growthDoubt", report->growth_doubt);
	encode_doubts(data, "doubts", &report->cpu);
	encode_unread(data, "unreadInSamples", &report->cpu);
	encode_unread(data, "unreadInSites", &report->site_names);
	page_data_text_field(data, "childrenDoubt",
			     profile_doubt_text(&report->cpu, DOUBT_EXITED_CHILDREN));
	if (report->has_baseline) {
		json_key(&data->json, "baseline");
		json_open(&data->json, '{');
		encode_span(data, report->baseline.since, report->baseline.until);
		page_data_number_field(data, "hasGap", report->baseline_has_gap);
		page_data_text_field(data, "doubt", report->baseline_doubt);
		encode_doubts(data, "doubts", &report->baseline);
		json_close(&data->json, '}');
	}

	page_data_open_list(data, "facts");
	for (size_t i = 0; i < report->facts.n; i++) {
		json_open(&data->json, '[');
		page_data_text(data, report->facts.items[i].name);
		page_data_text(data, report->facts.items[i].value);
		json_close(&data->json, ']');
	}
	json_close(&data->json, ']');
	page_data_open_list(data, "notes");
	for (size_t i = 0; i < report->notes.n; i++)
		page_data_text(data, report->notes.items[i]);
	json_close(&data->json, ']');
}

/* Each slice at which the marks change, and what they are from there on. */
static void encode_marks(struct page_data *data, const struct report *report, size_t entity)
{
	const uint16_t *marks = report->marks ? report->marks + entity * report->n_slices : NULL;

	page_data_open_list(data, "marks");
	for (uint32_t slice = 0; marks && slice < report->n_slices; slice++) {
		if (marks[slice] != (slice ? marks[slice - 1] : 0)) {
			json_unsigned(&data->json, slice);
			json_unsigned(&data->json, marks[slice]);
		}
	}
	json_close(&data->json, ']');
}

static void encode_entities(struct page_data *data, const struct report *report)
{
	page_data_open_list(data, "subjects");
	for (size_t i = 0; i < report->entities.n; i++) {
		const struct report_entity *entity = &report->entities.items[i];

		json_open(&data->json, '{');
		page_data_text_field(data, "name", entity->name ?: "");
		page_data_text_field(data, "detail", entity->detail ?: "");
		page_data_text_field(data, "id", entity->id);
		page_data_number_field(data, "isGroup", entity->is_group);
		page_data_number_field(data, "pid", entity->pid);
		page_data_text_field(data, "parent", entity->parent);
		page_data_time_field(data, "started", entity->started);
		page_data_number_field(data, "run", MAX(entity->runs[0], 1));
		page_data_number_field(data, "baselineRun", MAX(entity->runs[1], 1));
		encode_span(data, entity->since, entity->until);
		encode_marks(data, report, i);
		json_close(&data->json, '}');
	}
	json_close(&data->json, ']');

	page_data_number_field(data, "memberCount", report->n_members);
	page_data_open_list(data, "members");
	for (size_t i = 0; i < report->members.n >> data->reduction / 2; i++) {
		json_unsigned(&data->json, report->members.items[i].pid);
		json_unsigned(&data->json, report->members.items[i].entity);
	}
	json_close(&data->json, ']');
}

static void encode_account(struct page_data *data, const char *account)
{
	size_t lines_max = MAX(ACCOUNT_LINES_MAX >> data->reduction, 4);

	page_data_open_list(data, "account");
	for (size_t n = 0; *account && n <= lines_max; n++) {
		size_t size = strcspn(account, "\n");
		_cleanup_free_ char *line = strndup(account, size);

		data->json.failed |= !line;
		page_data_text(data, n < lines_max ? line : "…");
		account += size + (account[size] == '\n');
	}
	json_close(&data->json, ']');
}

static void encode_deaths(struct page_data *data, const struct report *report)
{
	page_data_number_field(data, "deathCount", report->n_deaths);
	page_data_number_field(data, "unknownEnds", report->n_unknown_ends);
	page_data_open_list(data, "deaths");
	for (size_t i = 0; i < report->deaths.n; i++) {
		const struct report_death *death = &report->deaths.items[i];

		json_open(&data->json, '{');
		page_data_number_field(data, "subject", death->entity);
		page_data_number_field(data, "pid", death->pid);
		page_data_time_field(data, "time", death->time);
		page_data_text_field(data, "id", death->id);
		page_data_text_field(data, "name", death->name);
		page_data_text_field(data, "cause", death->cause);
		page_data_text_field(data, "signal", death->signal);
		page_data_text_field(data, "summary", death->summary);
		page_data_text_field(data, "culprit", death->culprit);
		page_data_number_field(data, "certain", death->certain);
		encode_account(data, death->account);
		json_close(&data->json, '}');
	}
	json_close(&data->json, ']');
}

static void encode_stale(struct page_data *data, const struct report *report)
{
	page_data_number_field(data, "staleCount", report->stale.n);
	page_data_open_list(data, "stale");
	for (size_t i = 0; i < MIN(report->stale.n, LIST_ROWS_MAX >> data->reduction); i++) {
		const struct report_stale *stale = &report->stale.items[i];

		json_open(&data->json, '{');
		page_data_number_field(data, "subject", stale->entity);
		page_data_text_field(data, "path", stale->path);
		page_data_text_field(data, "buildId", stale->build_id);
		page_data_text_field(data, "user", stale->user);
		page_data_text_field(data, "unit", stale->unit);
		encode_span(data, stale->since, stale->until);
		page_data_time_field(data, "replaced", stale->replaced_at);
		json_close(&data->json, '}');
	}
	json_close(&data->json, ']');
}

static void encode_gaps(struct page_data *data, const struct report *report)
{
	page_data_number_field(data, "gapCount", report->gaps.n);
	page_data_open_list(data, "gaps");
	for (size_t i = 0; i < MIN(report->gaps.n, LIST_ROWS_MAX); i++) {
		const struct report_gap *gap = &report->gaps.items[i];

		json_open(&data->json, '{');
		page_data_number_field(data, "subject", gap->entity);
		page_data_text_field(data, "cause", gap->cause);
		encode_span(data, gap->since, gap->until);
		page_data_number_field(data, "lost", gap->lost);
		page_data_number_field(data, "samplesOnly", gap->samples_only);
		json_close(&data->json, '}');
	}
	json_close(&data->json, ']');
}

static void encode_report(struct page_data *data, const struct report *report)
{
	json_open(&data->json, '{');
	encode_heading(data, report);
	encode_entities(data, report);
	encode_memory(data, report);
	encode_deaths(data, report);
	encode_stale(data, report);
	encode_gaps(data, report);
	json_key(&data->json, "cpu");
	encode_calltree(data, report);
	page_data_end_functions(data);
	json_close(&data->json, '}');
}

static int write_page(const char *path, const struct buffer *data)
{
	FILE *file = destination_open(path);
	if (!file)
		return STATUS_FAILED;

	bool written = fputs(page_head, file) >= 0 &&
		       fwrite(data->data, data->size, 1, file) == 1 && fputs(page_tail, file) >= 0;
	return destination_close(file, path, written ? 0 : -errno);
}

int report_write(const struct report *report, const char *path)
{
	for (unsigned reduction = 0;; reduction++) {
		_cleanup_(page_data_done) struct page_data data = PAGE_DATA_INIT(report, reduction);
		_cleanup_(buffer_done) struct buffer script = { 0 };

		encode_report(&data, report);
		json_embed_in_script(&script, &data.json);
		if (script.failed || report->out_of_memory)
			return fail_no_memory();
		if (sizeof(page_head) + script.size + sizeof(page_tail) <= REPORT_SIZE_MAX ||
		    reduction == REDUCTION_MAX)
			return write_page(path, &script);
	}
}
