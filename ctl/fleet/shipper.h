/*
 * Ships a log in rounds. A round reads from a checkpoint to the end of the log, cuts that into
 * chunks, and hands the receiver what the last round did not. Each starts afresh from the saved
 * position, so the path after a crash is the everyday one.
 *
 * The position moves only after a flush, and never beyond a chunk that is still waiting for names
 * or that the receiver still holds.
 */
#pragma once

#include "fleet/receiver.h"

struct shipper {
	const char *dir;
	struct receiver *to;
	int position_fd;
	struct ship_position position;
	struct event_position
		next; /* Beyond the position, while the receiver holds what lies between. */
};

/* A chunk is shipped some seconds after its end, by when the names of its code are in the log. */
enum round_kind {
	ROUND_USUAL,
	ROUND_EAGER, /* The last chunks are shipped as they are, to be replaced later. */
	ROUND_LAST,  /* Likewise, but only a row that has grown will be: the labels may change. */
};

int shipper_run_round(struct shipper *shipper, enum round_kind kind, struct mmapd_error *err);
