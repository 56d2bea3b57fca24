/*
 * Values as people type them: spaces around and before a unit are fine, and so is any letter case.
 * Each returns 0, -EINVAL or -ERANGE. The message quotes the text and says what would do; the
 * caller puts the option's name before it.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* A whole decimal number from 0 to @max. */
int parse_count(const char *text, uint64_t max, uint64_t *ret, struct mmapd_error *err);

/* 4096, 64K, 1.5G, 10MiB, 2 GB. Every unit is a power of 1024. */
int parse_size(const char *text, uint64_t *ret_bytes, struct mmapd_error *err);

/* 500ms, 90s, 5min, 2h, 7d, 1h 30min, 2 weeks: systemd's units. A lone number counts seconds. */
int parse_span(const char *text, uint64_t *ret_ns, struct mmapd_error *err);

/* 1, 0.5%: from 0 to 100 percent, as a fraction of 1. */
int parse_percent(const char *text, double *ret_fraction, struct mmapd_error *err);

/* yes, true, on, 1; no, false, off, 0. */
int parse_boolean(const char *text, bool *ret, struct mmapd_error *err);
