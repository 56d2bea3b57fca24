/*
 * One database of a ClickHouse server, through its HTTP interface.
 *
 * There is one request at a time, and its rows are lent until the next. A reader takes columns from
 * a cursor without checking each, and calls clickhouse_check_rows() before it trusts any of them.
 */
#pragma once

#include "fleet/http.h"
#include "fleet/rowbinary.h"

/* The options that clickhouse_open() reads, for a command's table. */
/* clang-format off */
#define CLICKHOUSE_OPTIONS \
	{ "clickhouse", 0, "URL", "The server's HTTP interface, such as http://db:8123" }, \
	{ "database", 0, "NAME", "The database (mmapd; with --tenant, mmapd_NAME)" }, \
	{ "cluster", 0, "NAME", "The cluster over whose shards the tables are spread" }, \
	HTTP_OPTIONS
/* clang-format on */

struct clickhouse {
	struct http http;
	char database[160];  /* Safe between backquotes and in a URL, as is @cluster. */
	const char *cluster; /* NULL if not given. */
	uint64_t retries;    /* After a transient failure. */
	unsigned code;	     /* Of the server's last exception, or 0. */
};

/*
 * Says what is wrong, and returns the exit status. @db starts zeroed. A NULL @url stands for the
 * value of --clickhouse.
 */
int clickhouse_open(struct clickhouse *db, const struct invocation *invocation, const char *url);
void clickhouse_done(struct clickhouse *db);

/* For a statement that returns nothing. Text from outside has to go through sql_put_string(). */
int clickhouse_execute(struct clickhouse *db, struct mmapd_error *err, const char *format, ...)
	_printf_(3, 4);

/*
 * Runs a query in the database, and lends its rows in RowBinary until the next request. Unless
 * @block_rows is 0 or the account may change no setting, the server works on so many rows at a
 * time: its usual 65,536 would be gigabytes where rows hold long arrays.
 */
int clickhouse_select_in_blocks(struct clickhouse *db, unsigned block_rows, struct cursor *ret,
				struct mmapd_error *err, const char *format, ...) _printf_(5, 6);

#define clickhouse_select(db, ...) clickhouse_select_in_blocks(db, 0, __VA_ARGS__)

/* Whether the last request failed because it named a column that a table lacks. */
bool clickhouse_lacks_column(const struct clickhouse *db);

/* Describes an answer that cannot be to the query that was sent, and returns -EPROTO. */
int clickhouse_bad_answer(const struct clickhouse *db, struct mmapd_error *err);

/* That, unless @rows have been read to their end and no further; then 0. */
int clickhouse_check_rows(const struct clickhouse *db, const struct cursor *rows,
			  struct mmapd_error *err);

/* Sends RowBinary to @target, which is "TABLE (COLUMNS)", and waits until the shards have it. */
int clickhouse_insert(struct clickhouse *db, const char *target, const struct buffer *rows,
		      struct mmapd_error *err);

/* A string literal, with its quotes, for any bytes. */
void sql_put_string(struct buffer *sql, struct slice text);
