/* A log's window as a perf.data. */
#pragma once

#include "replay/selection.h"

/* Writes to the destination @path. Says what touches the answer, and returns the exit status. */
int perf_export(const char *dir, const struct selection *selection, const char *path);
