/*
 * V8's code has no unwind rules. It keeps a frame pointer, but builds a frame only on the paths
 * that need one. Whether there is one at an instruction shows in what the code does next: it
 * builds a frame or returns, or else it leaves one or makes a call. For x86-64 only.
 */
#pragma once

#include "runtimes/v8/heap.h"

enum v8_framing {
	V8_FRAMING_UNKNOWN,
	V8_FRAMED,
	V8_FRAMELESS, /* The frame pointer is a caller's. */
};

enum v8_framing v8_framing_at(struct v8_heap *heap, uint64_t pc);

/* Whether the bytes before @address can be a call. */
bool v8_follows_call(struct v8_heap *heap, uint64_t address);
