#include "base/parse.h"

#include <string.h>

#include "base/clock.h"

#define SPACES " \t\r\n"
#define DIGITS "0123456789"
#define FRACTION_ONE UINT64_C(1000000000)

/* Kept in integers, so that no digit is lost and the locale has no say. */
struct decimal {
	uint64_t whole, fraction; /* The fraction is in parts of FRACTION_ONE. */
};

struct unit {
	const char *names; /* Separated by spaces. */
	uint64_t factor;
};

static const struct unit size_units[] = {
	{ "b byte bytes", 1 }, { "k kb kib", KIB },	   { "m mb mib", MIB },
	{ "g gb gib", GIB },   { "t tb tib", 1024 * GIB }, { NULL, 0 },
};

static const struct unit span_units[] = {
	{ "ns nsec", 1 },
	{ "us usec \u00b5s \u03bcs", USEC },
	{ "ms msec", MSEC },
	{ "s sec secs second seconds", SECOND },
	{ "m min mins minute minutes", MINUTE },
	{ "h hr hrs hour hours", HOUR },
	{ "d day days", DAY },
	{ "w week weeks", 7 * DAY },
	{ "month months", 2629800 * SECOND },
	{ "y year years", 31557600 * SECOND },
	{ NULL, 0 },
};

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, SPACES);
}

/* Each take_*() also takes the spaces that follow. */
static int take_decimal(const char **text, struct decimal *ret)
{
	struct decimal number = { 0 };
	const char *p = *text;
	size_t digits = 0;

	for (; *p >= '0' && *p <= '9'; p++, digits++)
		if (__builtin_mul_overflow(number.whole, 10, &number.whole) ||
		    __builtin_add_overflow(number.whole, *p - '0', &number.whole))
			return -ERANGE;
	if (*p == '.') {
		uint64_t weight = FRACTION_ONE;

		for (p++; *p >= '0' && *p <= '9'; p++, digits++) {
			weight /= 10;
			number.fraction += weight * (uint64_t)(*p - '0');
		}
	}
	if (digits == 0)
		return -EINVAL;
	*text = skip_spaces(p);
	*ret = number;
	return 0;
}

static bool is_among(const char *word, size_t length, const char *names)
{
	while (*names) {
		size_t name_length = strcspn(names, " ");

		if (name_length == length && strncasecmp(word, names, length) == 0)
			return true;
		names = skip_spaces(names + name_length);
	}
	return false;
}

/* Returns the unit's factor, or 0 if there is no such unit. */
static uint64_t take_unit(const char **text, const struct unit *units)
{
	size_t length = strcspn(*text, SPACES DIGITS);

	for (; units->names; units++) {
		if (is_among(*text, length, units->names)) {
			*text = skip_spaces(*text + length);
			return units->factor;
		}
	}
	return 0;
}

static int add_scaled(uint64_t *sum, struct decimal number, uint64_t factor)
{
	uint64_t whole, part = factor / FRACTION_ONE * number.fraction +
			       factor % FRACTION_ONE * number.fraction / FRACTION_ONE;

	if (factor == 0)
		return -EINVAL;
	if (__builtin_mul_overflow(number.whole, factor, &whole) ||
	    __builtin_add_overflow(*sum, whole, sum) || __builtin_add_overflow(*sum, part, sum))
		return -ERANGE;
	return 0;
}

static int refuse(struct mmapd_error *err, int code, const char *text, const char *expected)
{
	if (code == -ERANGE)
		return error_set(err, code, "\"%.64s\" is too large", text);
	if (*skip_spaces(text) == '-')
		return error_set(err, code, "\"%.64s\" is negative; give %s", text, expected);
	if (strchr(text, ','))
		return error_set(err, code,
				 "\"%.64s\" has a comma, which could mark thousands or a fraction; "
				 "give %s",
				 text, expected);
	return error_set(err, code, "\"%.64s\" is not %s", text, expected);
}

int parse_count(const char *text, uint64_t max, uint64_t *ret, struct mmapd_error *err)
{
	const char *p = skip_spaces(text);
	struct decimal number;

	int r = take_decimal(&p, &number);
	if (r == 0 && (*p || strchr(text, '.')))
		r = -EINVAL;
	if (r < 0)
		return refuse(err, r, text, "a whole number");
	if (number.whole > max)
		return error_set(err, ERANGE, "\"%.64s\" is too large; the most is %ju", text,
				 (uintmax_t)max);
	*ret = number.whole;
	return 0;
}

int parse_size(const char *text, uint64_t *ret_bytes, struct mmapd_error *err)
{
	const char *p = skip_spaces(text);
	struct decimal number;
	uint64_t bytes = 0;

	int r = take_decimal(&p, &number);
	if (r == 0) {
		uint64_t factor = *p ? take_unit(&p, size_units) : 1;

		r = *p || (factor == 1 && number.fraction) ? -EINVAL
							   : add_scaled(&bytes, number, factor);
	}
	if (r < 0)
		return refuse(err, r, text, "a size such as 4096, 64K, 1.5G or 10MiB");
	*ret_bytes = bytes;
	return 0;
}

int parse_span(const char *text, uint64_t *ret_ns, struct mmapd_error *err)
{
	const char *start = skip_spaces(text), *p = start;
	uint64_t ns = 0;
	int r;

	do {
		bool first = p == start;
		struct decimal number;

		r = take_decimal(&p, &number);
		if (r < 0)
			break;
		if (*p == 'M' && strcspn(p, SPACES DIGITS) == 1)
			return error_set(err, EINVAL,
					 "in \"%.64s\", M could mean minutes or months; "
					 "write min or month",
					 text);
		r = add_scaled(&ns, number, first && !*p ? SECOND : take_unit(&p, span_units));
	} while (r == 0 && *p);
	/* Half the range, so that a span can be added to a time. */
	if (r == 0 && ns > INT64_MAX)
		r = -ERANGE;
	if (r < 0)
		return refuse(err, r, text, "a span such as 500ms, 90s, 5min, 2h or 7d");
	*ret_ns = ns;
	return 0;
}

int parse_percent(const char *text, double *ret_fraction, struct mmapd_error *err)
{
	const char *p = skip_spaces(text);
	struct decimal number;

	if (take_decimal(&p, &number) < 0 || *skip_spaces(p + (*p == '%')) ||
	    number.whole + (number.fraction > 0) > 100 || number.whole > 100)
		return refuse(err, -EINVAL, text, "a percentage from 0 to 100, such as 1 or 0.5%");
	*ret_fraction = ((double)number.whole + (double)number.fraction / FRACTION_ONE) / 100;
	return 0;
}

int parse_boolean(const char *text, bool *ret, struct mmapd_error *err)
{
	const char *word = skip_spaces(text);
	size_t length = strcspn(word, SPACES);
	bool yes = is_among(word, length, "yes y true on 1");

	if (*skip_spaces(word + length) || (!yes && !is_among(word, length, "no n false off 0")))
		return error_set(err, EINVAL, "\"%.64s\" is neither yes nor no", text);
	*ret = yes;
	return 0;
}
