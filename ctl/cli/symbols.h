/* The symbolizer as every command uses it. */
#pragma once

#include "symbols/symbolizer.h"

/*
 * As symbolizer_open(). Where the store lacks an object's full symbol table, the symbolizer also
 * looks in this machine's /usr/lib/debug and, if DEBUGINFOD_URLS is set, asks those servers.
 */
int symbols_open(const char *dir, struct symbolizer **ret, struct mmapd_error *err);
