/* Turns a reader's answer, which may have any bytes, into frames and the caller's registers. */
#pragma once

#include "runtimes/frame-maker.h"
#include "unwind/language.h"

typedef ARRAY(struct frame) frame_array;

struct answer {
	struct cursor items;
	bool is_full;
	enum language language;
};

/* @ret borrows from @frames. Returns 1, 0 if the answer is empty, or -ENOMEM. */
int answer_decode(const struct answer *answer, const struct unwind_point *point,
		  struct frame_maker *maker, frame_array *frames, struct language_run *ret);
