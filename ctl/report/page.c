/*
 * A report as one HTML file: the embedded scripts and styles around the JSON that web/data.js
 * describes. The JSON is made again with less detail until the page fits REPORT_SIZE_MAX.
 */
#include "base/clock.h"
#include "cli/destination.h"
#include "cli/message.h"
#include "report-assets.h"
#include "report/calltree.h"

#define LIST_ROWS_MAX 1000U
#define SITE_DEPTH_MAX 24U
#define REDUCTION_MAX 16
#define ADDRESS_UNIT 4096 /* In these, any address fits a JavaScript number. */

/* In microseconds from the report's start. 0 is null. */
static void encode_time(struct page_data *data, const struct report *report, uint64_t time)
{
	if (time)
		json_signed(&data->json, (int64_t)(time / USEC) - (int64_t)(report->since / USEC));
	else
		json_null(&data->json);
}

static void encode_span(struct page_data *data, const struct report *report, uint64_t since,
			uint64_t until)
{
	json_key(&data->json, "since");
	encode_time(data, report, since);
	json_key(&data->json, "until");
	encode_time(data, report, until);
}

static void open_list(struct page_data *data, const char *key)
{
	json_key(&data->json, key);
	json_open(&data->json, '[');
}

static void encode_heading(struct page_data *data, const struct report *report)
{
	page_data_text_field(data, "title", report->title);
	page_data_text_field(data, "noun", report->entity_noun);
	page_data_text_field(data, "empty", report->empty);
	page_data_text_field(data, "noSamples", report->no_samples);
	page_data_text_field(data, "noMapStacks", report->no_map_stacks);
	page_data_number_field(data, "epoch", report->since / USEC);
	page_data_number_field(data, "span", saturating_sub(report->until, report->since) / USEC);
	page_data_number_field(data, "slices", report->n_slices);
	json_key(&data->json, "baseline");
	json_open(&data->json, '{');
	encode_span(data, report, report->baseline.since, report->baseline.until);
	json_close(&data->json, '}');

	open_list(data, "kinds");
	for (int kind = 0; kind < KIND_COUNT; kind++)
		page_data_text(data, mapping_kind_name(kind));
	json_close(&data->json, ']');
	open_list(data, "facts");
	for (size_t i = 0; i < report->facts.n; i++) {
		json_open(&data->json, '[');
		page_data_text(data, report->facts.items[i].name);
		page_data_text(data, report->facts.items[i].value);
		json_close(&data->json, ']');
	}
	json_close(&data->json, ']');
	open_list(data, "notes");
	for (size_t i = 0; i < report->notes.n; i++)
		page_data_text(data, report->notes.items[i]);
	json_close(&data->json, ']');
}

static void encode_entities(struct page_data *data, const struct report *report)
{
	open_list(data, "subjects");
	for (size_t i = 0; i < report->entities.n; i++) {
		const struct report_entity *entity = &report->entities.items[i];

		json_open(&data->json, '{');
		page_data_text_field(data, "name", entity->name ? entity->name : "");
		page_data_text_field(data, "detail", entity->detail ? entity->detail : "");
		encode_span(data, report, entity->since, entity->until);
		json_close(&data->json, '}');
	}
	json_close(&data->json, ']');

	open_list(data, "points");
	for (size_t i = 0; i < report->points.n; i++) {
		const struct report_point *point = &report->points.items[i];

		json_signed(&data->json, point->entity);
		json_signed(&data->json, point->slice);
		json_signed(&data->json, (int64_t)point->mappings);
		json_signed(&data->json, (int64_t)(point->resident_bytes / KIB));
		for (int kind = 0; kind < KIND_COUNT; kind++)
			json_signed(&data->json, (int64_t)(point->bytes[kind] / KIB));
	}
	json_close(&data->json, ']');
}

/* Gives each stack that a box refers to its number on the page, counted from 1. */
static void encode_sites(struct page_data *data, const struct report *report, uint32_t *numbers)
{
	const struct profile *mapped = &report->mapped;
	uint32_t n = 0;

	open_list(data, "origins");
	for (size_t i = 0; i < report->boxes.n; i++) {
		uint32_t site = report->boxes.items[i].site;
		if (report->boxes.items[i].merged || numbers[site])
			continue;

		const struct profile_stack *stack = mapped->stacks.items[site];
		size_t depth = MIN(stack->depth, MAX(SITE_DEPTH_MAX >> data->reduction, 1));

		numbers[site] = ++n;
		json_open(&data->json, '[');
		for (size_t j = 0; j < depth; j++) {
			const struct profile_function *function =
				mapped->functions.items[stack->functions[j]];

			page_data_function(data, function);
		}
		json_close(&data->json, ']');
	}
	json_close(&data->json, ']');
}

static void encode_boxes(struct page_data *data, const struct report *report)
{
	_cleanup_free_ uint32_t *numbers = calloc(report->mapped.stacks.n + 1, sizeof(*numbers));
	if (!numbers) {
		data->json.failed = true;
		return;
	}

	encode_sites(data, report, numbers);
	open_list(data, "boxes");
	for (size_t i = 0; i < report->boxes.n; i++) {
		const struct report_box *box = &report->boxes.items[i];

		json_signed(&data->json, box->entity);
		json_signed(&data->json,
			    box->merged ? -(int64_t)box->merged : (int64_t)numbers[box->site] - 1);
		json_signed(&data->json, (int64_t)(box->start / ADDRESS_UNIT));
		json_signed(&data->json, (int64_t)((box->end - box->start) / ADDRESS_UNIT));
		encode_time(data, report, box->since);
		encode_time(data, report, box->until);
		json_signed(&data->json, box->perms | box->found << 4 | box->kind << 5);
	}
	json_close(&data->json, ']');
}

static void encode_stale(struct page_data *data, const struct report *report)
{
	page_data_number_field(data, "staleCount", report->stale.n);
	open_list(data, "stale");
	for (size_t i = 0; i < MIN(report->stale.n, LIST_ROWS_MAX >> data->reduction); i++) {
		const struct report_stale *stale = &report->stale.items[i];

		json_open(&data->json, '{');
		page_data_number_field(data, "subject", stale->entity);
		page_data_text_field(data, "path", stale->path);
		page_data_text_field(data, "buildId", stale->build_id);
		page_data_text_field(data, "user", stale->user);
		page_data_text_field(data, "unit", stale->unit);
		encode_span(data, report, stale->since, stale->until);
		json_key(&data->json, "replaced");
		encode_time(data, report, stale->replaced_at);
		json_close(&data->json, '}');
	}
	json_close(&data->json, ']');
}

static void encode_gaps(struct page_data *data, const struct report *report)
{
	page_data_number_field(data, "gapCount", report->gaps.n);
	open_list(data, "gaps");
	for (size_t i = 0; i < MIN(report->gaps.n, LIST_ROWS_MAX); i++) {
		const struct report_gap *gap = &report->gaps.items[i];

		json_open(&data->json, '{');
		page_data_number_field(data, "subject", gap->entity);
		page_data_text_field(data, "cause", gap->cause);
		encode_span(data, report, gap->since, gap->until);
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
	encode_boxes(data, report);
	encode_stale(data, report);
	encode_gaps(data, report);
	json_key(&data->json, "cpu");
	encode_calltree(data, &(struct calltree_source){ &report->cpu, &report->baseline,
							 report->n_slices });
	json_key(&data->json, "mapped");
	encode_calltree(data, &(struct calltree_source){ &report->mapped, NULL, report->n_slices,
							 report->mapped_shift });

	open_list(data, "functions");
	for (size_t i = 0; i < data->functions.functions.n; i++) {
		page_data_text(data, data->functions.functions.items[i]->name);
		page_data_text(data, data->functions.functions.items[i]->object);
	}
	json_close(&data->json, ']');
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
		_cleanup_(page_data_done) struct page_data data = { .reduction = reduction };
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
