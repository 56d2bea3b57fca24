#include "fleet/clickhouse.h"

#include <stdarg.h>
#include <stdio.h>

#include "cli/message.h"
#include "cli/options.h"
#include "export/gzip.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

enum {
	CODE_UNKNOWN_IDENTIFIER = 47,
	CODE_UNKNOWN_TABLE = 60,
	CODE_UNKNOWN_DATABASE = 81,
	CODE_READONLY = 164,
};

static bool is_plain(char byte)
{
	return byte && strchr(NAME_CHARACTERS, byte);
}

static bool is_name(const char *name, size_t size_max)
{
	size_t size = strspn(name, NAME_CHARACTERS);

	return size > 0 && size <= size_max && name[size] == '\0';
}

int clickhouse_open(struct clickhouse *db, const struct invocation *invocation, const char *url)
{
	const char *database = option_value(invocation, "database");
	size_t name_max = sizeof(db->database) - 1;

	url = url ?: option_value(invocation, "clickhouse");
	if (!url)
		return usage_error(invocation, "name the server with --clickhouse URL");

	db->cluster = option_value(invocation, "cluster");
	if ((database && !is_name(database, name_max)) ||
	    (db->cluster && !is_name(db->cluster, name_max)))
		return usage_error(
			invocation,
			"--database and --cluster take up to %zu letters, digits and _ - .",
			name_max);

	int status = http_open(&db->http, invocation, url);
	if (status)
		return status;

	if (!database && db->http.tenant)
		snprintf(db->database, sizeof(db->database), "mmapd_%s", db->http.tenant);
	else
		snprintf(db->database, sizeof(db->database), "%s", database ?: "mmapd");
	return 0;
}

void clickhouse_done(struct clickhouse *db)
{
	http_done(&db->http);
}

void sql_put_string(struct buffer *sql, struct slice text)
{
	buffer_put_byte(sql, '\'');
	for (size_t i = 0; i < text.size; i++)
		if (is_plain(text.bytes[i]))
			buffer_put_byte(sql, (uint8_t)text.bytes[i]);
		else
			buffer_printf(sql, "\\x%02x", (uint8_t)text.bytes[i]);
	buffer_put_byte(sql, '\'');
}

/*
 * ClickHouse has hundreds of errors for its own passing state, and each release adds some. So this
 * lists those that a retry cannot mend. The numbers are those of its ErrorCodes.cpp.
 */
static bool code_needs_a_person(unsigned code)
{
	switch (code) {
	case 6:	  /* CANNOT_PARSE_TEXT */
	case 8:	  /* THERE_IS_NO_COLUMN */
	case 10:  /* NOT_FOUND_COLUMN_IN_BLOCK */
	case 16:  /* NO_SUCH_COLUMN_IN_TABLE */
	case 27:  /* CANNOT_PARSE_INPUT_ASSERTION_FAILED */
	case 33:  /* CANNOT_READ_ALL_DATA */
	case 36:  /* BAD_ARGUMENTS */
	case 43:  /* ILLEGAL_TYPE_OF_ARGUMENT */
	case 46:  /* UNKNOWN_FUNCTION */
	case 48:  /* NOT_IMPLEMENTED */
	case 53:  /* TYPE_MISMATCH */
	case 62:  /* SYNTAX_ERROR */
	case 115: /* UNKNOWN_SETTING */
	case 117: /* INCORRECT_DATA */
	case 170: /* BAD_GET: older servers say this of an unknown cluster. */
	case 291: /* DATABASE_ACCESS_DENIED */
	case 452: /* SETTING_CONSTRAINT_VIOLATION */
	case 497: /* ACCESS_DENIED */
	case 701: /* CLUSTER_DOESNT_EXIST */
	case CODE_UNKNOWN_IDENTIFIER:
	case CODE_UNKNOWN_TABLE:
	case CODE_UNKNOWN_DATABASE:
	case CODE_READONLY:
		return true;
	default:
		return false;
	}
}

/* UNKNOWN_USER, WRONG_PASSWORD, REQUIRED_PASSWORD, IP_ADDRESS_NOT_ALLOWED, AUTHENTICATION_FAILED */
static bool code_denies(unsigned code)
{
	return (code >= 192 && code <= 195) || code == 516;
}

/* The status says little: a malformed row and a full disk are both 500. */
static int judge_reply(struct clickhouse *db, const char *what, struct mmapd_error *err)
{
	struct http *http = &db->http;

	if (http->status == 200)
		return 0;

	const char *line = http_reply_line(http);
	if (strncmp(line, "Code: ", 6) == 0)
		db->code = (unsigned)strtoul(line + 6, NULL, 10);

	/* A shard without the table is reported as one that is down, but for these words. */
	if (strstr(line, "There is no table"))
		db->code = CODE_UNKNOWN_TABLE;

	if (code_denies(db->code) || (!db->code && (http->status == 401 || http->status == 403)))
		return http_denied(http, err);
	if (db->code ? !code_needs_a_person(db->code) : http_is_busy(http))
		return error_set(err, EAGAIN, "%s cannot take %s now (HTTP %ld): %s", http->url,
				 what, http->status, line);
	if (!db->code)
		return error_set(
			err, EPROTO,
			"%s answers HTTP %ld, and not as ClickHouse's HTTP interface (port 8123) does: %s",
			http->url, http->status, line);
	if (db->code == CODE_UNKNOWN_TABLE || db->code == CODE_UNKNOWN_DATABASE)
		return error_set(
			err, ENOENT,
			"the schema is missing from database %s at %s; run `mmapctl fleet init`, for a cluster on every node",
			db->database, http->url);
	return error_set(err, EINVAL, "%s rejected %s: %s", http->url, what, line);
}

static int request(struct clickhouse *db, const char *what, struct buffer *path, const char *header,
		   const struct buffer *body, struct mmapd_error *err)
{
	uint64_t retries = 0;
	int r;

	if (!buffer_string(path))
		return error_no_memory(err);
	do {
		db->code = 0;
		r = http_post(&db->http, buffer_string(path), header, body, err);
		if (r == 0)
			r = judge_reply(db, what, err);
	} while (http_retry(&db->http, r, &retries, db->retries, err));
	return r;
}

_printf_(2, 0) static void put_formatted(struct buffer *buffer, const char *format, va_list values)
{
	char *text;

	if (vasprintf(&text, format, values) < 0) {
		buffer->failed = true;
		return;
	}
	buffer_puts(buffer, text);
	free(text);
}

int clickhouse_execute(struct clickhouse *db, struct mmapd_error *err, const char *format, ...)
{
	_cleanup_(buffer_done) struct buffer sql = { 0 }, path = { 0 };
	va_list values;

	va_start(values, format);
	put_formatted(&sql, format, values);
	va_end(values);
	buffer_puts(&path, "/");
	return request(db, "a statement", &path, NULL, &sql, err);
}

static int select_rows(struct clickhouse *db, unsigned block_rows, struct buffer *sql,
		       struct cursor *ret, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer path = { 0 };

	buffer_puts(sql, " FORMAT RowBinary");
	/* Otherwise a late exception would follow the first rows, under status 200. */
	buffer_printf(&path, "/?database=%s&wait_end_of_query=1", db->database);
	size_t without_settings = path.size;
	if (block_rows)
		buffer_printf(&path, "&max_block_size=%u", block_rows);

	int r = request(db, "a query", &path, NULL, sql, err);
	if (r < 0 && block_rows && db->code == CODE_READONLY) {
		path.size = without_settings;
		r = request(db, "a query", &path, NULL, sql, err);
	}
	if (r < 0)
		return r;
	*ret = cursor_over(db->http.reply.data, db->http.reply.size);
	return 0;
}

int clickhouse_select_in_blocks(struct clickhouse *db, unsigned block_rows, struct cursor *ret,
				struct mmapd_error *err, const char *format, ...)
{
	_cleanup_(buffer_done) struct buffer sql = { 0 };
	va_list values;

	va_start(values, format);
	put_formatted(&sql, format, values);
	va_end(values);
	return select_rows(db, block_rows, &sql, ret, err);
}

bool clickhouse_lacks_column(const struct clickhouse *db)
{
	return db->code == CODE_UNKNOWN_IDENTIFIER;
}

int clickhouse_bad_answer(const struct clickhouse *db, struct mmapd_error *err)
{
	return error_set(
		err, EPROTO,
		"cannot make sense of the answer of %s; is that ClickHouse's HTTP interface?",
		db->http.url);
}

int clickhouse_check_rows(const struct clickhouse *db, const struct cursor *rows,
			  struct mmapd_error *err)
{
	return rows->failed || cursor_left(rows) ? clickhouse_bad_answer(db, err) : 0;
}

int clickhouse_insert(struct clickhouse *db, const char *target, const struct buffer *rows,
		      struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer body = { 0 }, path = { 0 };

	buffer_printf(&path, "/?database=%s&insert_distributed_sync=1&query=INSERT+INTO+",
		      db->database);
	for (const char *at = target; *at; at++)
		buffer_printf(&path, is_plain(*at) ? "%c" : "%%%02X", *at);
	buffer_puts(&path, "+FORMAT+RowBinary");
	buffer_put_gzip(&body, rows, GZIP_FAST);
	return request(db, "a batch", &path, "Content-Encoding: gzip", &body, err);
}
