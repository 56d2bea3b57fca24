/* A report as one HTML file. web/data.js describes the JSON in it. */
#include "base/clock.h"
#include "cli/destination.h"
#include "cli/message.h"
#include "report-assets.h"
#include "report/calltree.h"

#define LIST_ROWS_MAX 1000U
#define ORIGIN_DEPTH_MAX 24U
#define THRIFT_MAX 16
#define ADDRESS_UNIT 4096 /* In these, any address fits a JavaScript number. */

static void encode_text_field(struct encoder *encoder, const char *key, const char *text)
{
	encode_key(encoder, key);
	encode_text(encoder, text);
}

static void encode_number_field(struct encoder *encoder, const char *key, uint64_t number)
{
	encode_key(encoder, key);
	encode_number(encoder, (int64_t)number);
}

/* In microseconds from the report's start. 0 is null. */
static void encode_time(struct encoder *encoder, const struct report *report, uint64_t time)
{
	if (time)
		encode_number(encoder, (int64_t)(time / USEC) - (int64_t)(report->since / USEC));
	else
		encode_text(encoder, NULL);
}

static void encode_span(struct encoder *encoder, const struct report *report, uint64_t since,
			uint64_t until)
{
	encode_key(encoder, "since");
	encode_time(encoder, report, since);
	encode_key(encoder, "until");
	encode_time(encoder, report, until);
}

static void open_list(struct encoder *encoder, const char *key)
{
	encode_key(encoder, key);
	encode_open(encoder, '[');
}

static void encode_heading(struct encoder *encoder, const struct report *report)
{
	encode_text_field(encoder, "title", report->title);
	encode_text_field(encoder, "noun", report->subject_noun);
	encode_text_field(encoder, "empty", report->empty);
	encode_text_field(encoder, "noSamples", report->no_samples);
	encode_text_field(encoder, "noMapStacks", report->no_map_stacks);
	encode_number_field(encoder, "epoch", report->since / USEC);
	encode_number_field(encoder, "span", saturating_sub(report->until, report->since) / USEC);
	encode_number_field(encoder, "slices", report->n_slices);
	encode_key(encoder, "baseline");
	encode_open(encoder, '{');
	encode_span(encoder, report, report->baseline.since, report->baseline.until);
	encode_close(encoder, '}');

	open_list(encoder, "kinds");
	for (int kind = 0; kind < KIND_COUNT; kind++)
		encode_text(encoder, mapping_kind_name(kind));
	encode_close(encoder, ']');
	open_list(encoder, "facts");
	for (size_t i = 0; i < report->facts.n; i++) {
		encode_open(encoder, '[');
		encode_text(encoder, report->facts.items[i].name);
		encode_text(encoder, report->facts.items[i].value);
		encode_close(encoder, ']');
	}
	encode_close(encoder, ']');
	open_list(encoder, "notes");
	for (size_t i = 0; i < report->notes.n; i++)
		encode_text(encoder, report->notes.items[i]);
	encode_close(encoder, ']');
}

static void encode_subjects(struct encoder *encoder, const struct report *report)
{
	open_list(encoder, "subjects");
	for (size_t i = 0; i < report->subjects.n; i++) {
		const struct report_subject *subject = &report->subjects.items[i];

		encode_open(encoder, '{');
		encode_text_field(encoder, "name", subject->name ? subject->name : "");
		encode_text_field(encoder, "detail", subject->detail ? subject->detail : "");
		encode_span(encoder, report, subject->since, subject->until);
		encode_close(encoder, '}');
	}
	encode_close(encoder, ']');

	open_list(encoder, "points");
	for (size_t i = 0; i < report->points.n; i++) {
		const struct report_point *point = &report->points.items[i];

		encode_number(encoder, point->subject);
		encode_number(encoder, point->slice);
		encode_number(encoder, (int64_t)point->mappings);
		encode_number(encoder, (int64_t)(point->resident_bytes / KIB));
		for (int kind = 0; kind < KIND_COUNT; kind++)
			encode_number(encoder, (int64_t)(point->bytes[kind] / KIB));
	}
	encode_close(encoder, ']');
}

/* Gives each stack that a box refers to its number on the page, counted from 1. */
static void encode_origins(struct encoder *encoder, const struct report *report, uint32_t *numbers)
{
	const struct profile *mapped = &report->mapped;
	uint32_t n = 0;

	open_list(encoder, "origins");
	for (size_t i = 0; i < report->boxes.n; i++) {
		uint32_t origin = report->boxes.items[i].origin;
		if (report->boxes.items[i].merged || numbers[origin])
			continue;

		const struct profile_stack *stack = mapped->stacks.items[origin];
		size_t depth = MIN(stack->depth, MAX(ORIGIN_DEPTH_MAX >> encoder->thrift, 1));

		numbers[origin] = ++n;
		encode_open(encoder, '[');
		for (size_t j = 0; j < depth; j++) {
			const struct profile_function *function =
				mapped->functions.items[stack->functions[j]];

			encode_number(encoder,
				      encoder_function(encoder, function->name, function->object));
		}
		encode_close(encoder, ']');
	}
	encode_close(encoder, ']');
}

static void encode_boxes(struct encoder *encoder, const struct report *report)
{
	_cleanup_free_ uint32_t *numbers = calloc(report->mapped.stacks.n + 1, sizeof(*numbers));
	if (!numbers) {
		encoder->out.failed = true;
		return;
	}

	encode_origins(encoder, report, numbers);
	open_list(encoder, "boxes");
	for (size_t i = 0; i < report->boxes.n; i++) {
		const struct report_box *box = &report->boxes.items[i];

		encode_number(encoder, box->subject);
		encode_number(encoder, box->merged ? -(int64_t)box->merged
						   : (int64_t)numbers[box->origin] - 1);
		encode_number(encoder, (int64_t)(box->start / ADDRESS_UNIT));
		encode_number(encoder, (int64_t)((box->end - box->start) / ADDRESS_UNIT));
		encode_time(encoder, report, box->since);
		encode_time(encoder, report, box->until);
		encode_number(encoder, box->perms | box->found << 4 | box->kind << 5);
	}
	encode_close(encoder, ']');
}

static void encode_stale(struct encoder *encoder, const struct report *report)
{
	encode_number_field(encoder, "staleCount", report->stale.n);
	open_list(encoder, "stale");
	for (size_t i = 0; i < MIN(report->stale.n, LIST_ROWS_MAX >> encoder->thrift); i++) {
		const struct report_stale *stale = &report->stale.items[i];

		encode_open(encoder, '{');
		encode_number_field(encoder, "subject", stale->subject);
		encode_text_field(encoder, "path", stale->path);
		encode_text_field(encoder, "buildId", stale->build_id);
		encode_text_field(encoder, "user", stale->user);
		encode_text_field(encoder, "unit", stale->unit);
		encode_span(encoder, report, stale->since, stale->until);
		encode_key(encoder, "replaced");
		encode_time(encoder, report, stale->replaced_at);
		encode_close(encoder, '}');
	}
	encode_close(encoder, ']');
}

static void encode_gaps(struct encoder *encoder, const struct report *report)
{
	encode_number_field(encoder, "gapCount", report->gaps.n);
	open_list(encoder, "gaps");
	for (size_t i = 0; i < MIN(report->gaps.n, LIST_ROWS_MAX); i++) {
		const struct report_gap *gap = &report->gaps.items[i];

		encode_open(encoder, '{');
		encode_number_field(encoder, "subject", gap->subject);
		encode_text_field(encoder, "cause", gap->cause);
		encode_span(encoder, report, gap->since, gap->until);
		encode_number_field(encoder, "lost", gap->lost);
		encode_number_field(encoder, "samplesOnly", gap->samples_only);
		encode_close(encoder, '}');
	}
	encode_close(encoder, ']');
}

static void encode_report(struct encoder *encoder, const struct report *report)
{
	encode_open(encoder, '{');
	encode_heading(encoder, report);
	encode_subjects(encoder, report);
	encode_boxes(encoder, report);
	encode_stale(encoder, report);
	encode_gaps(encoder, report);
	encode_key(encoder, "cpu");
	encode_calltree(encoder, &(struct calltree_source){ &report->cpu, &report->baseline,
							    report->n_slices });
	encode_key(encoder, "mapped");
	encode_calltree(encoder, &(struct calltree_source){ &report->mapped, NULL, report->n_slices,
							    report->mapped_shift });

	open_list(encoder, "functions");
	for (size_t i = 0; i < encoder->functions.functions.n; i++) {
		encode_text(encoder, encoder->functions.functions.items[i]->name);
		encode_text(encoder, encoder->functions.functions.items[i]->object);
	}
	encode_close(encoder, ']');
	encode_close(encoder, '}');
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
	for (unsigned thrift = 0;; thrift++) {
		_cleanup_(page_encoder_done) struct encoder encoder = { .thrift = thrift };

		encode_report(&encoder, report);
		if (encoder.out.failed || report->out_of_memory)
			return fail_no_memory();
		if (sizeof(page_head) + encoder.out.size + sizeof(page_tail) <= REPORT_SIZE_MAX ||
		    thrift == THRIFT_MAX)
			return write_page(path, &encoder.out);
	}
}
