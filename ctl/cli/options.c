#include "cli/options.h"

#include <string.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/parse.h"
#include "cli/message.h"
#include "replay/stamp.h"
#include "time/when.h"

const char *option_next(const struct invocation *invocation, const char *name, size_t *position)
{
	while (*position < invocation->given.n) {
		const struct given_option *given = &invocation->given.items[(*position)++];

		if (strcmp(given->option->name, name) == 0)
			return given->value;
	}
	return NULL;
}

const char *option_value(const struct invocation *invocation, const char *name)
{
	const char *last = NULL, *value;

	for (size_t position = 0; (value = option_next(invocation, name, &position));)
		last = value;
	return last;
}

static int read_instant(const struct invocation *invocation, const char *name, const char *text,
			struct log_time *ret)
{
	static uint64_t now; /* One for the whole command line. */
	struct mmapd_error err;
	struct when when;

	if (now == 0)
		now = clock_read(CLOCK_REALTIME);
	if (when_parse(text, now, &when, &err) < 0)
		return usage_error(invocation, "--%s: %s", name, err.message);
	if (!when.is_stamp) {
		*ret = (struct log_time){ .wall = when.ns };
		return 0;
	}
	int boots = stamp_locate(invocation->dir, when.ns, !when.is_monotonic, ret, &err);
	if (boots < 0)
		return fail(&err);
	if (boots > 1)
		say("%s lies in %d boots of this log; taking the latest, where it is %s", text,
		    boots, format_local_time(ret->wall, 6).text);
	return 0;
}

int option_instant(const struct invocation *invocation, const char *name, struct log_time *ret)
{
	const char *text = option_value(invocation, name);

	return text ? read_instant(invocation, name, text, ret) : 0;
}

int option_count(const struct invocation *invocation, const char *name, uint64_t *ret)
{
	const char *text = option_value(invocation, name);
	struct mmapd_error err;

	if (text && parse_count(text, UINT64_MAX, ret, &err) < 0)
		return usage_error(invocation, "--%s: %s", name, err.message);
	return 0;
}

int option_limit(const struct invocation *invocation, uint64_t table_rows, uint64_t *ret)
{
	uint64_t limit = invocation->json ? 0 : table_rows;
	int status = option_count(invocation, "limit", &limit);

	*ret = limit ?: UINT64_MAX;
	return status;
}

int option_span(const struct invocation *invocation, const char *name, uint64_t *ret)
{
	const char *text = option_value(invocation, name);
	struct mmapd_error err;

	if (text && parse_span(text, ret, &err) < 0)
		return usage_error(invocation, "--%s: %s", name, err.message);
	return 0;
}

int option_window(const struct invocation *invocation, const char *name, uint64_t *ret_since,
		  uint64_t *ret_until)
{
	const char *text = option_value(invocation, name);
	if (!text)
		return 0;
	const char *dots = strstr(text, "..");
	if (!dots)
		return usage_error(
			invocation,
			"--%s: '%s' is not SINCE..UNTIL, such as 13:00..14:00 or -2h..-1h", name,
			text);
	_cleanup_free_ char *first = strndup(text, (size_t)(dots - text));
	if (!first)
		return fail_no_memory();

	struct log_time since = { 0 }, until = { 0 };
	int status = *first ? read_instant(invocation, name, first, &since) : 0;
	if (status == 0 && dots[2])
		status = read_instant(invocation, name, dots + 2, &until);
	if (status)
		return status;
	if (until.wall && since.wall > until.wall)
		return usage_error(invocation, "--%s: '%s' ends before it starts", name, text);
	*ret_since = since.wall;
	*ret_until = until.wall;
	return 0;
}

int option_choice_of_word(const struct invocation *invocation, const char *name, struct slice word,
			  const char *const *choices, unsigned *ret)
{
	_cleanup_(buffer_done) struct buffer list = { 0 };

	for (unsigned i = 0; choices[i]; i++) {
		if (strlen(choices[i]) == word.size &&
		    strncasecmp(choices[i], word.bytes, word.size) == 0) {
			*ret = i;
			return 0;
		}
		if (i > 0)
			buffer_puts(&list, choices[i + 1] ? ", " : " or ");
		buffer_puts(&list, choices[i]);
	}
	const char *text = buffer_string(&list);
	if (!text)
		return fail_no_memory();
	return usage_error(invocation, "--%s: '%.*s' is not %s", name, (int)word.size, word.bytes,
			   text);
}

int option_choice(const struct invocation *invocation, const char *name, const char *const *choices,
		  unsigned *ret)
{
	const char *text = option_value(invocation, name);

	return text ? option_choice_of_word(invocation, name, slice_of(text), choices, ret) : 0;
}
