/* Dates and times of day: the part of when_parse() that depends on a time zone. */
#pragma once

#include "base/error.h"

/*
 * Takes a weekday, a date, a time of day and a zone, each optional and in any order. The message
 * of -EINVAL is a cause that fits behind the quoted text; it is empty if this is no date at all.
 */
int calendar_parse(const char *text, uint64_t now, uint64_t *ret_wall, struct mmapd_error *err);

/* Reads the digits behind a decimal mark at *@text, if there is one, as nanoseconds. */
uint64_t take_fraction(const char **text);
