/*
 * Finds a frame's caller.
 *
 * That is plain for a frame that is in a call. But a sample can land where a frame is half built,
 * or has words pushed below it, and most stubs do not describe their frames at all. There, the
 * likely places of the return address are tried in turn, and one is believed if several frames
 * follow from it. The stack is full of old return addresses, so the order of the tries matters.
 */
#pragma once

#include "runtimes/hotspot/frames.h"

/* @frame has been identified, and so has the caller that this gives. */
bool hotspot_find_caller(struct hotspot_walk *walk, const struct hotspot_frame *frame,
			 struct hotspot_frame *ret);
