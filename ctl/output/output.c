#include "output/output.h"

#include <inttypes.h>
#include <libsmartcols.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/escape.h"
#include "cli/message.h"
#include "output/json.h"

#define FLUSH_SIZE (60 * KIB)

struct output output_for(const struct invocation *invocation)
{
	return (struct output){ .json = invocation->json };
}

void output_done(struct output *out)
{
	buffer_done(&out->pending);
	buffer_done(&out->cell);
	scols_unref_table(out->table);
	free(out->titles.items);
	*out = (struct output){ 0 };
}

/* Starts a JSON field, and returns whether its value is to follow in @pending. */
static bool begin_field(struct output *out, const char *key)
{
	if (!out->json || !key)
		return false;
	if (!out->in_row)
		json_open(&out->pending, '{');
	out->in_row = true;
	json_key(&out->pending, key);
	return true;
}

/* Returns whether a cell's text is to follow in @cell, and then end_cell(). */
static bool begin_cell(struct output *out, const char *title)
{
	out->cell.size = 0;
	return !out->json && title && !out->error;
}

static struct libscols_column *find_column(struct output *out, const char *title)
{
	if (!out->table) {
		out->table = scols_new_table();
		if (!out->table)
			return NULL;
		/* Cells arrive escaped, and are not cut to fit a terminal. */
		scols_table_enable_noencoding(out->table, 1);
		scols_table_set_termforce(out->table, SCOLS_TERMFORCE_NEVER);
		scols_table_set_column_separator(out->table, "  ");
	}
	for (size_t i = 0; i < out->titles.n; i++)
		if (strcmp(out->titles.items[i], title) == 0)
			return scols_table_get_column(out->table, i);
	if (array_push(&out->titles, title) < 0)
		return NULL;
	return scols_table_new_column(out->table, title, 0, 0);
}

static void end_cell(struct output *out, const char *title, bool right_aligned)
{
	struct libscols_column *column = find_column(out, title);
	const char *text = buffer_string(&out->cell);

	if (column && !out->line)
		out->line = scols_table_new_line(out->table, NULL);
	if (!column || !text || !out->line ||
	    scols_line_set_column_data(out->line, column, text) != 0)
		out->error = -ENOMEM;
	else if (right_aligned)
		scols_column_set_flags(column, SCOLS_FL_RIGHT);
}

static void put_cell(struct output *out, const char *title, const char *text, bool right_aligned)
{
	if (!begin_cell(out, title))
		return;
	buffer_put_escaped(&out->cell, text, strlen(text));
	end_cell(out, title, right_aligned);
}

void output_cell(struct output *out, const char *title, const char *format, ...)
{
	_cleanup_free_ char *text = NULL;
	va_list arguments;

	if (!begin_cell(out, title))
		return;
	va_start(arguments, format);
	int size = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (size >= 0) {
		put_cell(out, title, text, true);
	} else {
		text = NULL;
		out->error = -ENOMEM;
	}
}

void output_null(struct output *out, const char *key, const char *title)
{
	if (begin_field(out, key))
		json_null(&out->pending);
	put_cell(out, title, "-", false);
}

static void put_bytes(struct output *out, const char *key, const char *title, struct slice text)
{
	if (begin_field(out, key))
		json_string(&out->pending, text.bytes, text.size);
	if (begin_cell(out, title)) {
		buffer_put_escaped(&out->cell, text.bytes, text.size);
		end_cell(out, title, false);
	}
}

void output_string(struct output *out, const char *key, const char *title, const char *text)
{
	if (text)
		put_bytes(out, key, title, slice_of(text));
	else
		output_null(out, key, title);
}

void output_slice(struct output *out, const char *key, const char *title, struct slice text)
{
	if (text.size)
		put_bytes(out, key, title, text);
	else
		output_null(out, key, title);
}

void output_buffer(struct output *out, const char *key, const char *title, struct buffer *text)
{
	output_string(out, key, title, buffer_string(text));
	out->pending.failed |= text->failed;
}

void output_text(struct output *out, const char *key, const char *title, const struct text *text)
{
	if (text)
		put_bytes(out, key, title, (struct slice){ text->bytes, text->size });
	else
		output_null(out, key, title);
}

void output_time(struct output *out, const char *key, const char *title, uint64_t wall)
{
	if (wall == 0)
		output_null(out, key, title);
	else if (out->json)
		output_string(out, key, NULL, format_utc_time(wall).text);
	else
		put_cell(out, title, format_local_time(wall, 3).text, false);
}

void output_count(struct output *out, const char *key, const char *title, uint64_t count)
{
	if (begin_field(out, key))
		json_unsigned(&out->pending, count);
	else
		output_cell(out, title, "%" PRIu64, count);
}

void output_size(struct output *out, const char *key, const char *title, uint64_t bytes)
{
	if (out->json)
		output_count(out, key, NULL, bytes);
	else
		put_cell(out, title, format_size(bytes).text, true);
}

void output_optional_size(struct output *out, const char *key, const char *title, uint64_t bytes)
{
	if (bytes)
		output_size(out, key, title, bytes);
	else if (out->json)
		output_null(out, key, NULL);
	else
		output_cell(out, title, "-");
}

void output_span(struct output *out, const char *key, const char *title, uint64_t ns)
{
	if (out->json)
		output_count(out, key, NULL, ns);
	else
		put_cell(out, title, format_span(ns).text, true);
}

void output_address(struct output *out, const char *key, const char *title, uint64_t address)
{
	if (begin_field(out, key))
		json_address(&out->pending, address);
	else
		output_cell(out, title, "0x%" PRIx64, address);
}

void output_bool(struct output *out, const char *key, const char *title, bool value)
{
	if (begin_field(out, key))
		json_bool(&out->pending, value);
	put_cell(out, title, value ? "yes" : "no", false);
}

void output_fraction(struct output *out, const char *key, const char *title, double fraction)
{
	if (!isfinite(fraction))
		output_null(out, key, title);
	else if (begin_field(out, key))
		json_double(&out->pending, fraction);
	else
		output_cell(out, title, "%.1f%%", fraction * 100);
}

void output_path_slice(struct output *out, const char *title, struct slice path)
{
	if (path.size == 0)
		path = slice_of(out->json ? "" : "[anon]");
	put_bytes(out, "path", title, path);
	if (out->json && !utf8_is_valid(path.bytes, path.size) && begin_field(out, "path_bytes"))
		json_hex_bytes(&out->pending, path.bytes, path.size);
}

void output_path(struct output *out, const char *title, const struct text *path)
{
	output_path_slice(out, title,
			  path ? (struct slice){ path->bytes, path->size } : (struct slice){ 0 });
}

void output_process(struct output *out, uint32_t pid, const char *process_id)
{
	output_count(out, "pid", "PID", pid);
	output_string(out, "process", NULL, process_id);
}

void output_strings(struct output *out, const char *key, const char *title,
		    const char *const *strings, size_t n, const char *separator)
{
	if (begin_field(out, key)) {
		json_open(&out->pending, '[');
		for (size_t i = 0; i < n; i++)
			json_string(&out->pending, strings[i], strlen(strings[i]));
		json_close(&out->pending, ']');
	}
	if (begin_cell(out, title)) {
		buffer_puts(&out->cell, n ? "" : "-");
		for (size_t i = 0; i < n; i++) {
			buffer_puts(&out->cell, i ? separator : "");
			buffer_put_escaped(&out->cell, strings[i], strlen(strings[i]));
		}
		end_cell(out, title, false);
	}
}

void output_open(struct output *out, const char *key)
{
	if (begin_field(out, key))
		json_open(&out->pending, '{');
}

void output_close(struct output *out)
{
	if (out->json)
		json_close(&out->pending, '}');
}

void output_end_row(struct output *out, bool certain)
{
	output_bool(out, "certain", NULL, certain);
	if (out->json) {
		json_close(&out->pending, '}');
		buffer_put_byte(&out->pending, '\n');
	}
	out->in_row = false;
	out->line = NULL;
	out->rows++;
	output_flush_if_full(out);
}

bool output_flush(struct output *out)
{
	size_t size = out->pending.size;

	if (out->pending.failed && !out->error)
		out->error = -ENOMEM;
	out->pending.size = 0;
	if (size == 0 || out->error)
		return !out->error;
	progress_clear();
	if (fwrite(out->pending.data, 1, size, stdout) != size || fflush(stdout) != 0)
		out->error = error_negate(errno);
	return !out->error;
}

bool output_flush_if_full(struct output *out)
{
	if (out->pending.size >= FLUSH_SIZE || out->pending.failed)
		return output_flush(out);
	return !out->error;
}

/* Cells are UTF-8 in any locale, and libsmartcols can loop for ever on what it cannot decode. */
static int print_table(struct libscols_table *table)
{
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

	if (!utf8) {
		scols_table_enable_noencoding(table, 0);
		return scols_print_table(table);
	}
	locale_t former = uselocale(utf8);
	int r = scols_print_table(table);
	uselocale(former);
	freelocale(utf8);
	return r;
}

static void fit_terminal(struct output *out)
{
	struct libscols_column *column =
		out->cut_title && isatty(STDOUT_FILENO) ? find_column(out, out->cut_title) : NULL;

	if (!column)
		return;
	scols_column_set_flags(column, SCOLS_FL_TRUNC);
	scols_table_set_termforce(out->table, SCOLS_TERMFORCE_ALWAYS);
}

int output_finish(struct output *out)
{
	progress_clear();
	if (output_flush(out) && out->table && out->rows > 0) {
		fit_terminal(out);
		out->error = print_table(out->table);
		if (fflush(stdout) != 0 || ferror(stdout))
			out->error = error_negate(errno);
	}
	if (out->error == -ENOMEM)
		return fail_no_memory();
	return out->error ? fail_to_write(-out->error) : STATUS_ANSWERED;
}
