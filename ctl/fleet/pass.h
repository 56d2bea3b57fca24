/*
 * One pass reads the log from the saved position to its end, and ships it. Nothing but that
 * position leads from one pass to the next, so the path after a crash is the everyday one.
 */
#pragma once

#include "receiver.h"

struct shipment {
	const char *dir;
	struct receiver *to;
	int position_fd;
	struct position position;
};

/*
 * A window is shipped some seconds after its end, by when the names of its code are in the log.
 * If @eager, the last ones are shipped as they are.
 */
int shipment_pass(struct shipment *shipment, bool eager, struct mmapd_error *err);
