#include "time/when.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/parse.h"
#include "time/calendar.h"

#define TEXT_SIZE_LIMIT 200
#define SPACES " \t\r\n"

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, SPACES);
}

/* SECONDS.fraction, in integers: a double would lose the nanoseconds. */
static int take_seconds(const char **text, uint64_t *ret)
{
	char *end;

	if (!isdigit((uint8_t) * *text))
		return -EINVAL;
	uint64_t seconds = strtoull(*text, &end, 10);
	*text = end;
	*ret = seconds * SECOND + take_fraction(text);
	*text = skip_spaces(*text);
	return seconds >= INT64_MAX / SECOND ? -ERANGE : 0;
}

static int parse_relative(const char *span, bool backwards, uint64_t now, uint64_t *ret,
			  struct mmapd_error *err)
{
	uint64_t ns;

	int r = parse_span(span, &ns, err);
	if (r < 0)
		return r;
	*ret = backwards ? saturating_sub(now, ns) : now + ns;
	return 0;
}

static bool cut_word(char *text, const char *word)
{
	size_t size = strlen(text), word_size = strlen(word);

	if (size <= word_size || strcasecmp(text + size - word_size, word) != 0)
		return false;
	text[size - word_size] = 0;
	return true;
}

static int parse_wall(char *text, uint64_t now, uint64_t *ret, struct mmapd_error *err)
{
	const char *at = strncasecmp(text, "now", 3) == 0 ? skip_spaces(text + 3) : text;
	uint64_t ns;

	if (at != text && !*at) {
		*ret = now;
		return 0;
	}
	if (*at == '-' || *at == '+')
		return parse_relative(at + 1, *at == '-', now, ret, err);
	if (cut_word(text, " ago"))
		return parse_relative(text, true, now, ret, err);
	if (cut_word(text, " left"))
		return parse_relative(text, false, now, ret, err);

	at = skip_spaces(text + (*text == '@'));
	int r = take_seconds(&at, &ns);
	if (r != -EINVAL && !*at && *text != '@')
		return error_set(err, EINVAL,
				 "write @%s for seconds since 1970, or [%s] for a stamp "
				 "from the kernel's log",
				 text, text);
	if (r == -ERANGE && !*at)
		return error_set(err, EINVAL,
				 "after @ come seconds, not milli- or nanoseconds; "
				 "put in a decimal point");
	if (r == 0 && !*at) {
		*ret = ns;
		return 0;
	}
	if (parse_span(text, &ns, NULL) == 0)
		return error_set(err, EINVAL, "it is a span; write -%s or '%s ago'", text, text);
	return calendar_parse(text, now, ret, err);
}

static int parse(const char *text, uint64_t now, struct when *when, struct mmapd_error *err)
{
	char copy[TEXT_SIZE_LIMIT + 1];
	size_t size = strlen(text);

	/* dmesg puts its stamp, or with -T a date, in brackets. The rest of its line may follow. */
	if (*text == '[' && strchr(text, ']')) {
		text = skip_spaces(text + 1);
		size = strcspn(text, "]");

		const char *at = text;
		when->is_stamp = take_seconds(&at, &when->ns) == 0 && *at == ']';
		const char *point = memchr(text, '.', size);
		when->is_monotonic = when->is_stamp && point && strspn(point + 1, "0123456789") > 6;
		if (when->is_stamp)
			return 0;
	}
	while (size > 0 && strchr(SPACES, text[size - 1]))
		size--;
	if (size == 0 || size > TEXT_SIZE_LIMIT)
		return -EINVAL;
	snprintf(copy, sizeof(copy), "%.*s", (int)size, text);
	return parse_wall(copy, now, &when->ns, err);
}

int when_parse(const char *text, uint64_t now, struct when *ret, struct mmapd_error *err)
{
	struct mmapd_error cause = { 0 };
	struct when when = { 0 };

	if (parse(skip_spaces(text), now, &when, &cause) == 0) {
		*ret = (struct when){ MAX(when.ns, 1), when.is_stamp, when.is_monotonic };
		return 0;
	}
	if (*cause.message)
		return error_set(err, EINVAL, "cannot take '%.100s' as a time: %s", text,
				 cause.message);
	return error_set(err, EINVAL,
			 "'%.100s' is not a time such as 14:05, '2026-03-01 14:05:07', yesterday, "
			 "-5min, @1772373907.5 or [8123.456789]",
			 text);
}
