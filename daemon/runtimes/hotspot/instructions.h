/* The few x86-64 instructions by which HotSpot's generated code calls, and moves its stack pointer.
 */
#pragma once

#include "runtimes/remote.h"

enum hotspot_phase {
	HOTSPOT_PHASE_UNREAD,
	HOTSPOT_PHASE_BODY,
	HOTSPOT_PHASE_PUSHED,  /* The frame has only the return address and the caller's %rbp. */
	HOTSPOT_PHASE_UNSAVED, /* It has its full size, but the caller's %rbp is not in it yet. */
};

struct hotspot_stance {
	enum hotspot_phase phase;
	uint64_t surplus; /* At least so many bytes have been pushed below the frame. */
};

/* What the instructions at @pc say about a compiled frame of @frame_size bytes. */
struct hotspot_stance hotspot_stance_at(struct remote *memory, uint64_t pc, uint64_t frame_size);

/* Where the call before @return_address goes now. 0 if that is not a call to a fixed address. */
uint64_t hotspot_call_target(struct remote *memory, uint64_t return_address);
