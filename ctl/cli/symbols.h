/* The symbolizer as every command uses it. */
#pragma once

#include "symbols/symbolizer.h"

/*
 * As symbolizer_open(). Where the store lacks an object's full symbol table or lines, the
 * symbolizer also looks in this machine's /usr/lib/debug and, if DEBUGINFOD_URLS is set, asks those
 * servers.
 */
int symbols_open(const char *dir, struct symbolizer **ret, struct mmapd_error *err);

/* For a command that runs as a service, under a memory limit. */
void symbols_spare_memory(struct symbolizer *symbolizer, size_t cache_size);
