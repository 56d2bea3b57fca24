/*
 * Rows on stdout: JSON lines as they come, or a table at the end. A field has a JSON @key and a
 * column @title, and is left out of the form whose name is NULL. Columns appear in the order of
 * their first use. All text may be an observed process's. Errors surface in output_finish().
 */
#pragma once

#include "base/format.h"
#include "cli/command.h"
#include "replay/cgroup.h"

struct output {
	bool json;
	int error;
	size_t rows;
	struct buffer pending; /* JSON lines, or a streaming command's own text. */
	struct buffer cell;
	const char *cut_title; /* The column that is cut to fit a terminal, or NULL. */
	bool in_row;	       /* A JSON line is open, so @pending cannot be flushed. */
	struct libscols_table *table;
	struct libscols_line *line;
	ARRAY(const char *) titles;
};

/* _cleanup_(output_done) struct output out = output_for(invocation); */
struct output output_for(const struct invocation *invocation);
void output_done(struct output *out);

/* NULL text, an empty slice and a time of 0 are null in JSON, and "-" in a table. */
void output_string(struct output *out, const char *key, const char *title, const char *text);
void output_buffer(struct output *out, const char *key, const char *title, struct buffer *text);
void output_slice(struct output *out, const char *key, const char *title, struct slice text);
void output_text(struct output *out, const char *key, const char *title, const struct text *text);
void output_time(struct output *out, const char *key, const char *title, uint64_t wall);
void output_count(struct output *out, const char *key, const char *title, uint64_t count);
void output_size(struct output *out, const char *key, const char *title, uint64_t bytes);
/* The same, but 0 stands for a size that is unknown or does not apply. */
void output_optional_size(struct output *out, const char *key, const char *title, uint64_t bytes);
void output_span(struct output *out, const char *key, const char *title, uint64_t ns);
void output_address(struct output *out, const char *key, const char *title, uint64_t address);
void output_bool(struct output *out, const char *key, const char *title, bool value);
void output_null(struct output *out, const char *key, const char *title);

/* A number in JSON; in a table @fraction is shown as 12.5%. */
void output_fraction(struct output *out, const char *key, const char *title, double fraction);

/* A right-aligned cell of the table alone. */
void output_cell(struct output *out, const char *title, const char *format, ...) _printf_(3, 4);

/* "path", and "path_bytes" if it is not UTF-8. Anonymous memory (NULL) is "", shown as [anon]. */
void output_path(struct output *out, const char *title, const struct text *path);
void output_path_slice(struct output *out, const char *title, struct slice path);

/* "pid" and "process"; in a table, PID. */
void output_process(struct output *out, uint32_t pid, const char *process_id);

/* A JSON array; in a table, joined by @separator. */
void output_strings(struct output *out, const char *key, const char *title,
		    const char *const *strings, size_t n, const char *separator);

/* In JSON, the fields in between go into an object. */
void output_open(struct output *out, const char *key);
void output_close(struct output *out);

/* Adds "certain" in JSON. */
void output_end_row(struct output *out, bool certain);

/* Writes out @pending, at once or when it has grown large. False if output has failed. */
bool output_flush(struct output *out);
bool output_flush_if_full(struct output *out);

/* Prints what is left, and a table unless it has no rows. Returns the exit status. */
int output_finish(struct output *out);

static inline const struct text *path_of(const struct file *file)
{
	return file ? file->path : NULL;
}
