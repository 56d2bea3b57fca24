/*
 * Puts the Python frames that BPF has read among the native ones.
 *
 * Each native call of the interpreter's loop runs one or more Python frames, which take its place.
 * From 3.11 on, such a call is found by an address within its native frame. Before that it runs
 * exactly one, and the two lists are paired. Python frames are never dropped or reordered: those
 * without a place stay next to their neighbours.
 */
#pragma once

#include "bpf/captures.h"
#include "runtimes/frame-maker.h"
#include "unwind/language.h"

struct interpreter_loop {
	const struct file *file; /* NULL if it is not known. */
	uint64_t start, end;	 /* Offsets in it. */
};

/* @capture may have any bytes, up to its size. Returns 0 or -ENOMEM. */
int python_frames_splice(const struct raw_capture *capture, struct interpreter_loop loop,
			 struct frame_maker *maker, struct frame_list *list);
