#include "time/calendar.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define UNSET (-1)
#define DAY_SECONDS ((time_t)(DAY / SECOND))
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

static const char *const weekdays[] = { "Sunday",   "Monday", "Tuesday",  "Wednesday",
					"Thursday", "Friday", "Saturday", NULL };
static const char *const months[] = { "January",  "February", "March",	"April",     "May",
				      "June",	  "July",     "August", "September", "October",
				      "November", "December", NULL };
static const char *const near_days[] = { "yesterday", "today", "tomorrow", NULL };

/* What the text says. Numbers that it leaves out are UNSET. */
struct fields {
	int year, month, day, weekday, near_day;
	int hour, minute, second;
	uint64_t ns;
	bool has_offset;
	int offset;    /* Seconds east of UTC. */
	char zone[64]; /* An abbreviation, or a name such as Europe/Berlin. */
};

uint64_t take_fraction(const char **text)
{
	const char *at = *text;
	uint64_t ns = 0;

	if ((*at != '.' && *at != ',') || !isdigit((uint8_t)at[1]))
		return 0;
	at++;
	for (uint64_t weight = SECOND / 10; isdigit((uint8_t)*at); weight /= 10)
		ns += weight * (uint64_t)(*at++ - '0');
	*text = at;
	return ns;
}

/* UNSET unless there are at least @least digits. */
static int take_number(const char **text, size_t least, size_t most)
{
	int value = 0;
	size_t n = 0;

	for (; n < most && isdigit((uint8_t) * *text); n++)
		value = value * 10 + (*(*text)++ - '0');
	return n >= least ? value : UNSET;
}

static bool take_char(const char **text, char wanted)
{
	if (tolower((uint8_t) * *text) != wanted)
		return false;
	(*text)++;
	return true;
}

static int set_once(int *field, int value)
{
	if (*field != UNSET || value == UNSET)
		return -EINVAL;
	*field = value;
	return 0;
}

static int take_time_of_day(const char **text, struct fields *fields)
{
	if (set_once(&fields->hour, take_number(text, 1, 2)) < 0 || !take_char(text, ':') ||
	    set_once(&fields->minute, take_number(text, 2, 2)) < 0)
		return -EINVAL;
	if (take_char(text, ':')) {
		if (set_once(&fields->second, take_number(text, 2, 2)) < 0)
			return -EINVAL;
		fields->ns = take_fraction(text);
	}
	return isdigit((uint8_t) * *text) ? -EINVAL : 0;
}

static int take_date(const char **text, struct fields *fields, struct mmapd_error *err)
{
	size_t digits = strspn(*text, DIGITS);
	int year = take_number(text, 1, 4);
	char separator = **text;

	int month = take_char(text, separator) ? take_number(text, 1, 2) : UNSET;
	if (month == UNSET || !take_char(text, separator))
		return -EINVAL;
	/* journalctl also takes 26-03-01. */
	if (digits != 4 && (digits != 2 || separator != '-' || strspn(*text, DIGITS) > 2))
		return error_set(err, EINVAL,
				 "the day or the month could come first; write YYYY-MM-DD");
	if (digits == 2)
		year += year < 69 ? 2000 : 1900;
	if (set_once(&fields->year, year) < 0 || set_once(&fields->month, month) < 0 ||
	    set_once(&fields->day, take_number(text, 1, 2)) < 0 || isdigit((uint8_t) * *text))
		return -EINVAL;
	if (**text && isdigit((uint8_t)(*text)[1]))
		take_char(text, 't');
	return 0;
}

static int take_digits(const char **text, struct fields *fields, struct mmapd_error *err)
{
	size_t digits = strspn(*text, DIGITS);
	char next = (*text)[digits];

	if (digits > 4)
		return -EINVAL;
	if (next == ':')
		return take_time_of_day(text, fields);
	if (next == '-' || next == '/' || next == '.')
		return take_date(text, fields, err);
	return set_once(digits > 2 ? &fields->year : &fields->day, take_number(text, 1, 4));
}

static int take_offset(const char **text, struct fields *fields)
{
	int sign = *(*text)++ == '-' ? -1 : 1;
	int hours = take_number(text, 1, 2), minutes = 0;

	if (take_char(text, ':') || isdigit((uint8_t) * *text))
		minutes = take_number(text, 2, 2);
	if (fields->offset || hours == UNSET || hours > 23 || minutes == UNSET || minutes > 59)
		return -EINVAL;
	fields->has_offset = true;
	fields->offset = sign * (hours * 60 + minutes) * 60;
	return 0;
}

static bool is_word(const char *word, size_t size, const char *name)
{
	return size == strlen(name) && strncasecmp(word, name, size) == 0;
}

/* The index of the name that @word is, or is the first three letters of; else UNSET. */
static int find_name(const char *word, size_t size, const char *const *names)
{
	for (int i = 0; names[i]; i++)
		if (is_word(word, size, names[i]) ||
		    (size == 3 && names != near_days && strncasecmp(word, names[i], size) == 0))
			return i;
	return UNSET;
}

static int take_word(const char **text, struct fields *fields)
{
	const char *word = *text;
	size_t size = strspn(word, LETTERS);
	int index;

	if (word[size] == '/')
		size = strspn(word, LETTERS DIGITS "/_+-");
	*text += size;
	if ((index = find_name(word, size, weekdays)) != UNSET)
		return set_once(&fields->weekday, index);
	if ((index = find_name(word, size, months)) != UNSET)
		return set_once(&fields->month, index + 1);
	if ((index = find_name(word, size, near_days)) != UNSET)
		return set_once(&fields->near_day, index);
	if (is_word(word, size, "am") || is_word(word, size, "pm")) {
		if (fields->hour < 1 || fields->hour > 12)
			return -EINVAL;
		fields->hour = fields->hour % 12 + (is_word(word, size, "pm") ? 12 : 0);
	} else if (is_word(word, size, "z") || is_word(word, size, "utc") ||
		   is_word(word, size, "gmt")) {
		fields->has_offset = true;
	} else if (*fields->zone || size == 0 || size >= sizeof(fields->zone)) {
		return -EINVAL;
	} else {
		memcpy(fields->zone, word, size);
	}
	return 0;
}

static int read_fields(const char *text, struct fields *fields, struct mmapd_error *err)
{
	while (*(text += strspn(text, " \t,"))) {
		int r;

		if (isdigit((uint8_t)*text))
			r = take_digits(&text, fields, err);
		else if (*text == '+' || *text == '-')
			r = take_offset(&text, fields);
		else
			r = take_word(&text, fields);
		if (r < 0)
			return r;
	}
	bool has_date = fields->day != UNSET;
	if (has_date != (fields->month != UNSET) || (fields->year != UNSET && !has_date))
		return -EINVAL;
	if (fields->near_day != UNSET)
		return has_date ? -EINVAL : 0;
	return has_date || fields->hour != UNSET ? 0 : -EINVAL;
}

static struct tm local(time_t seconds)
{
	struct tm time = { 0 };

	localtime_r(&seconds, &time);
	return time;
}

/* Fills in the date, and gives the seconds since 1970 that it would be in UTC. */
static int complete(struct fields *fields, time_t now, time_t *ret, struct mmapd_error *err)
{
	time_t shifted = now + (fields->has_offset ? fields->offset : local(now).tm_gmtoff);
	struct tm today;

	if (fields->near_day != UNSET)
		shifted += (fields->near_day - 1) * DAY_SECONDS;
	if (!gmtime_r(&shifted, &today))
		return -EINVAL;
	if (fields->day == UNSET) {
		fields->month = today.tm_mon + 1;
		fields->day = today.tm_mday;
	}
	/* A syslog date has no year, and lies in the past. */
	if (fields->year == UNSET)
		fields->year = today.tm_year + 1900 -
			       (fields->month * 32 + fields->day >
				(today.tm_mon + 1) * 32 + today.tm_mday + 1);

	struct tm date = { .tm_year = fields->year - 1900,
			   .tm_mon = fields->month - 1,
			   .tm_mday = fields->day };
	time_t midnight = timegm(&date);
	if (date.tm_mon != fields->month - 1 || date.tm_mday != fields->day)
		return error_set(err, EINVAL, "there is no such date");
	if (fields->hour > 23 || fields->minute > 59 || fields->second > 60)
		return error_set(err, EINVAL, "there is no such time of day");
	if (fields->weekday != UNSET && fields->weekday != date.tm_wday)
		return error_set(err, EINVAL, "that day is a %s", weekdays[date.tm_wday]);
	if (fields->year < 1970 || fields->year > 2261)
		return error_set(err, EINVAL, "the year is not between 1970 and 2261");
	*ret = midnight + ((time_t)MAX(fields->hour, 0) * 60 + MAX(fields->minute, 0)) * 60 +
	       MAX(fields->second, 0);
	return 0;
}

/* Around a change of the zone's offset, its clocks show a time twice, or not at all. */
static int from_local(const struct fields *fields, time_t shown, time_t *ret,
		      struct mmapd_error *err)
{
	const struct tm rules[] = { local(shown - DAY_SECONDS), local(shown + DAY_SECONDS) };
	bool fits[2];

	for (size_t i = 0; i < 2; i++) {
		struct tm then = local(shown - rules[i].tm_gmtoff);

		fits[i] = then.tm_gmtoff == rules[i].tm_gmtoff &&
			  (!*fields->zone || strcasecmp(fields->zone, then.tm_zone) == 0);
	}
	bool is_changing = rules[0].tm_gmtoff != rules[1].tm_gmtoff && fields->hour != UNSET;
	if (!fits[0] && !fits[1] && *fields->zone)
		return error_set(
			err, EINVAL,
			"%s is not the local time zone, %s; give an offset such as +01:00, "
			"or a name such as Europe/Berlin",
			fields->zone, rules[0].tm_zone);
	if (is_changing && fits[0] && fits[1])
		return error_set(err, EINVAL,
				 "the clocks were set back, and showed it twice; "
				 "add %s for the first time, or %s for the second",
				 rules[0].tm_zone, rules[1].tm_zone);
	if (is_changing && !fits[0] && !fits[1])
		return error_set(err, EINVAL, "the clocks skipped it when %s began",
				 rules[1].tm_zone);
	*ret = shown - rules[!fits[0] && fits[1]].tm_gmtoff;
	return 0;
}

static int to_seconds(struct fields *fields, time_t now, time_t *ret, struct mmapd_error *err)
{
	time_t shown;

	int r = complete(fields, now, &shown, err);
	if (r < 0)
		return r;
	if (!fields->has_offset)
		return from_local(fields, shown, ret, err);
	*ret = shown - fields->offset;
	return 0;
}

/* The C library knows other zones only through the environment, and takes an unknown one as UTC. */
static int to_seconds_in_zone(struct fields *fields, time_t now, time_t *ret,
			      struct mmapd_error *err)
{
	const char *dir = getenv("TZDIR"), *current = getenv("TZ");
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), "%s/%s", dir ? dir : "/usr/share/zoneinfo", fields->zone);
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return error_set(err, EINVAL, "this host knows no time zone %s", fields->zone);
	_cleanup_free_ char *saved = current ? strdup(current) : NULL;
	if ((current && !saved) || setenv("TZ", fields->zone, true) < 0)
		return error_no_memory(err);
	tzset();
	*fields->zone = 0;

	int r = to_seconds(fields, now, ret, err);
	if ((saved ? setenv("TZ", saved, true) : unsetenv("TZ")) < 0)
		r = error_no_memory(err);
	tzset();
	return r;
}

int calendar_parse(const char *text, uint64_t now, uint64_t *ret_wall, struct mmapd_error *err)
{
	struct fields fields = { UNSET, UNSET, UNSET, UNSET, UNSET, UNSET, UNSET, UNSET };
	time_t seconds = 0;

	int r = read_fields(text, &fields, err);
	if (r < 0)
		return r;
	if (strchr(fields.zone, '/'))
		r = to_seconds_in_zone(&fields, (time_t)(now / SECOND), &seconds, err);
	else
		r = to_seconds(&fields, (time_t)(now / SECOND), &seconds, err);
	if (r == 0)
		*ret_wall = (uint64_t)MAX(seconds, 0) * SECOND + fields.ns;
	return r;
}
