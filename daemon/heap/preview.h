/*
 * Guesses which files COMMAND will have its allocator in, so that their probes are in place before
 * its first instruction. A file that this misses gets them a few milliseconds after it is mapped.
 */
#pragma once

#include "broker/broker.h"

/* Lends @fd. Returns 0 or a negative errno. */
typedef int file_visitor(void *context, int fd);

/* The C library, the program, what it links and preloads, also behind `env`. */
int preview_command(struct broker_channel *channel, char *const *argv, const char *directory,
		    file_visitor *visit, void *context);
