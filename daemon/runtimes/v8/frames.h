/*
 * Walks a run of V8's frames along their frame pointers, up to the native code that called it.
 *
 * A frame has either a marker, which gives its type, or a closure. It is named only if BPF has
 * noted that closure's function: by now, another function's closure and code can have taken the
 * very same addresses.
 */
#pragma once

#include "runtimes/v8/heap.h"
#include "runtimes/walk.h"

void v8_walk(struct v8_heap *heap, const struct walk_question *question,
	     struct walk_answer *answer);
