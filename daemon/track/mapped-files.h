/* From a line of a record or of /proc to a mapping, whose file says which content it had. */
#pragma once

#include "track/processes.h"

/*
 * Asks for the content of an executable @region, on behalf of @asker, whose file, start and end it
 * fills in. Gives the caller that file; NULL for any other region.
 */
int mapped_file_request(struct track_context *context, const struct region *region,
			struct mapped_file asker, struct file **ret);

/* The caller owns the mapping's file, even after a failure. Returns -EAGAIN only if @may_wait. */
int mapped_file_resolve(const struct tracked_process *process, const struct region *region,
			uint64_t time, bool may_wait, struct mapping *ret);
