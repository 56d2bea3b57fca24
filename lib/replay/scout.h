/*
 * Reads ahead of a replay for object events, so that frames can be named as they come. A file's
 * content is logged a moment after its first use.
 */
#pragma once

#include "replay/held-files.h"
#include "replay/replay.h"

/* It starts zeroed. */
struct scout {
	struct log_reader *reader;
	struct held_files files; /* Those that it has filled in. */
};

void scout_done(struct scout *scout);

/* Gives @file its object, if the log in @dir has that within a minute of where @replay is. */
int scout_find_object(struct scout *scout, const char *dir, const struct replay *replay,
		      const struct file *file, struct mmapd_error *err);
