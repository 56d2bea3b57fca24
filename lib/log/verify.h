/* Whether every byte of a log's segments is sound. */
#pragma once

#include "log/reader.h"

struct log_damage_sink {
	void (*take)(void *context, const struct log_damage *damage);
	void *context;
};

/*
 * Checks and decodes every block of every segment, but not the store. Damage is no error: it goes
 * to @sink, and is counted in *@ret, whose other counts are of what is sound. Errors are those of
 * log_reader_open().
 */
int log_verify(const char *dir, struct log_damage_sink sink, struct log_summary *ret,
	       struct mmapd_error *err);
