/* A replay that shows its progress, and the names for what it meets. */
#pragma once

#include "replay/replay.h"
#include "symbols/symbolizer.h"

/* It starts zeroed. */
struct reading {
	struct replay *replay;
	struct symbolizer *symbolizer;
};

int reading_open(struct reading *reading, const char *dir, const struct selection *selection,
		 struct mmapd_error *err);
void reading_done(struct reading *reading);
