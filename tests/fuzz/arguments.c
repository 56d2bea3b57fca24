/*
 * What people type: mmapctl's command line, with a word on each line; times, sizes, spans, pids and
 * filters. And the escaping of any text.
 */
#include "arguments.h"

#include "answers/filename.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/format.h"
#include "base/parse.h"
#include "mmapctl.h"
#include "replay/cgroup.h"
#include "replay/selection.h"
#include "time/when.h"

#define NOW (UINT64_C(1772370307) * SECOND)

static void try_time(const char *text)
{
	struct mmapd_error err = { 0 };
	struct when when, again;

	if (when_parse(text, NOW, &when, &err) < 0) {
		FUZZ_ASSERT(err.code == EINVAL && *err.message);
		return;
	}
	FUZZ_ASSERT(when.ns > 0);
	if (when_parse(format_utc_time(when.ns).text, NOW, &again, NULL) == 0)
		FUZZ_ASSERT(again.ns == when.ns);
	else
		FUZZ_ASSERT(when.ns > INT64_MAX - 200 * DAY);
}

/* What is shown is rounded to three digits, or cut to two units. */
static void try_amounts(const char *text)
{
	uint64_t value, again;

	if (parse_size(text, &value, NULL) == 0 && value < 1000 * KIB * GIB) {
		FUZZ_ASSERT(parse_size(format_size(value).text, &again, NULL) == 0);
		FUZZ_ASSERT(MAX(value, again) - MIN(value, again) <= value / 16);
	}
	if (parse_span(text, &value, NULL) == 0) {
		FUZZ_ASSERT(parse_span(format_span(value).text, &again, NULL) == 0);
		FUZZ_ASSERT(MAX(value, again) - MIN(value, again) <= value / 16);
	}
}

static void try_filters(const char *text)
{
	_cleanup_(pool_releasep) struct pool *pool = pool_new();
	_cleanup_(text_unrefp) struct text *path = pool_text(pool, text, strlen(text));
	char room[NAME_MAX];
	struct slice parts[] = { cgroup_unit(path), cgroup_container_in(path, room) };

	FUZZ_ASSERT(selection_check_pids(text, NULL) != 0);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		FUZZ_ASSERT(!parts[i].size ||
			    (parts[i].bytes == room && parts[i].size <= NAME_MAX) ||
			    (parts[i].bytes >= path->bytes &&
			     parts[i].bytes + parts[i].size <= path->bytes + path->size));
	FUZZ_ASSERT(selection_takes_cgroup("/", path));
	FUZZ_ASSERT(!selection_takes_container(text, path) || parts[1].size);
	name_means_path(text, path->bytes, path->size, "0123456789abcdef");
}

/* No command is run: that could write any file, and reach any server. */
static void try_command_line(const char *text)
{
	_cleanup_free_ char *copy = strdup(text);
	_cleanup_(invocation_done) struct invocation invocation = { 0 };
	char *words[FUZZ_WORDS_MAX + 1];

	/* A kernel log stamp would be looked up in whatever directory -D names. */
	if (strchr(text, '['))
		return;
	fuzz_capture_start();
	int status = invocation_parse(&invocation, fuzz_words(copy, "\n", words), words);
	bool gave_message = fuzz_capture_end();

	FUZZ_ASSERT(status == 0 || (status == STATUS_USAGE_ERROR && gave_message));
	if (status == 0 && invocation.command)
		FUZZ_ASSERT(invocation.n_arguments >= invocation.command->min_arguments &&
			    invocation.n_arguments <= invocation.command->max_arguments &&
			    !selection_is_backwards(&invocation.selection));
}

static void try_escaping(const char *text, size_t size)
{
	_cleanup_(buffer_done) struct buffer safe = { 0 };

	buffer_put_escaped(&safe, text, size);
	buffer_put_json(&safe, text, size);
	fuzz_check_printable(safe.data, safe.size);
	FUZZ_ASSERT(!memchr(safe.data, '\n', safe.size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = strndup(size ? (const char *)data : "", size);

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", false);
	tzset();
	try_time(text);
	try_amounts(text);
	try_filters(text);
	try_command_line(text);
	try_escaping((const char *)data, size);
	return 0;
}
