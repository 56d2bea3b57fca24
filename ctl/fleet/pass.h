/*
 * One pass reads the log from a checkpoint to its end, and ships what the last pass did not. Each
 * starts afresh, so the path after a crash is the everyday one.
 */
#pragma once

#include "fleet/receiver.h"

struct shipment {
	const char *dir;
	struct receiver *to;
	int position_fd;
	struct position position;
	struct place next; /* Beyond the position, while the receiver holds what lies between. */
};

/*
 * A window is shipped some seconds after its end, by when the names of its code are in the log.
 * If @eager, the last ones are shipped as they are.
 */
int shipment_pass(struct shipment *shipment, bool eager, struct mmapd_error *err);
