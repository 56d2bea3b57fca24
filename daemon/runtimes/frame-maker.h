/* Makes the symbolic frames of one stack, and keeps their functions until that is in the pool. */
#pragma once

#include "base/array.h"
#include "base/slice.h"
#include "event/event.h"

/* It starts zeroed but for @pool, which it borrows. */
struct frame_maker {
	struct pool *pool;
	ARRAY(struct runtime_function *) functions;
};

void frame_maker_release(struct frame_maker *maker);
void frame_maker_done(struct frame_maker *maker);

/* Both return 0 or -ENOMEM. @position is a line, and perhaps FRAME_IS_INLINED. */
int frame_maker_function(struct frame_maker *maker, enum language language, struct slice name,
			 struct slice source, uint64_t position, struct frame *ret);
int frame_maker_unknown(struct frame_maker *maker, struct frame *ret);
