/*
 * Turns the command line and the configuration file into options. Both set keys from the table in
 * keys.h, and the command line wins. Defaults that depend on the target are filled in last, and
 * then the whole is checked.
 */
#pragma once

#include "base/error.h"
#include "broker/broker.h"
#include "util/settings.h"

/*
 * Reads the command line, and the configuration file that it names. It may be called again, for a
 * reload, with a @channel through which to read the file. The caller calls options_done() after a
 * failure too.
 */
int options_parse(int argc, char **argv, struct broker_channel *channel, struct options *ret,
		  struct mmapd_error *err);
void options_done(struct options *options);

/* The key of the first thing that differs and that a reload cannot change, or NULL. */
const char *options_fixed_difference(const struct options *a, const struct options *b);

extern const char options_help[];
