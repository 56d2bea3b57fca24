/* Steps over any x86-64 instruction that HotSpot's compilers emit, and says where control goes. */
#pragma once

#include "base/cursor.h"

#define HOTSPOT_INSTRUCTION_MAX 15

enum hotspot_flow {
	HOTSPOT_FLOW_ON,
	HOTSPOT_FLOW_CALL,
	HOTSPOT_FLOW_BRANCH,
	HOTSPOT_FLOW_JUMP,
	HOTSPOT_FLOW_END, /* A return, a computed jump, or something unknown. */
};

/* *@ret_distance is that of a call's, a branch's or a jump's target from the instruction's end. */
enum hotspot_flow hotspot_take_instruction(struct cursor *code, int64_t *ret_distance);
