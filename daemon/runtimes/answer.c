#include "runtimes/answer.h"

#include "runtimes/walk.h"

static uint64_t stack_pointer_of(const struct unwind_point *point)
{
	return point->registers->values[architecture.stack_pointer];
}

static bool read_slot(const struct unwind_point *point, uint32_t offset, uint64_t *ret)
{
	return stack_copy_read(point->copy, stack_pointer_of(point) + offset - 1, ret);
}

static int make_frame(const struct answer *answer, struct cursor *items,
		      const struct walk_item *item, const struct unwind_point *point,
		      struct frame_maker *maker, struct frame *ret)
{
	const char *texts =
		(const char *)cursor_take(items, item->name_size + item->source_size + 0U);
	uint64_t pc;

	if (item->kind == WALK_CODE && !item->pc_offset) {
		*ret = *point->frame;
		return 0;
	}
	if (item->kind == WALK_CODE && read_slot(point, item->pc_offset, &pc)) {
		*ret = (struct frame){ NULL, pc - 1, FRAME_ANONYMOUS };
		return 0;
	}
	if (item->kind > WALK_INLINED || items->failed ||
	    MAX(item->name_size, item->source_size) > WALK_TEXT_MAX)
		return frame_maker_unknown(maker, ret);
	return frame_maker_function(
		maker, answer->language, (struct slice){ texts, item->name_size },
		(struct slice){ texts + item->name_size, item->source_size },
		item->line | (item->kind == WALK_INLINED ? FRAME_IS_INLINED : 0), ret);
}

/* The caller lies higher on the stack, so no walk goes round in circles. */
static enum run_end resume(const struct walk_item *item, const struct unwind_point *point,
			   struct language_run *run)
{
	if (item->stack_pointer_offset <= 1 || !item->pc_offset)
		return RUN_AT_DEAD_END;
	if (!read_slot(point, item->pc_offset, &run->pc))
		return RUN_OUT_OF_ROOM;
	run->stack_pointer = stack_pointer_of(point) + item->stack_pointer_offset - 1;
	run->has_frame_pointer =
		item->frame_pointer_offset
			? read_slot(point, item->frame_pointer_offset, &run->frame_pointer)
			: registers_get(point->registers, architecture.frame_pointer,
					&run->frame_pointer);
	return RUN_RESUMES;
}

int answer_decode(const struct answer *answer, const struct unwind_point *point,
		  struct frame_maker *maker, frame_array *frames, struct language_run *ret)
{
	struct language_run run = { .end = answer->is_full ? RUN_OUT_OF_ROOM : RUN_AT_DEAD_END };
	struct cursor items = answer->items;
	struct walk_item item = { 0 };
	struct frame frame;

	if (cursor_left(&items) < sizeof(item))
		return 0;
	for (frames->n = 0; cursor_left(&items) >= sizeof(item) && frames->n < STACK_DEPTH_MAX;) {
		cursor_copy(&items, &item, sizeof(item));
		if (item.kind >= WALK_RESUME) {
			run.end = item.kind == WALK_RESUME	   ? resume(&item, point, &run)
				  : item.kind == WALK_ROOT	   ? RUN_AT_ROOT
				  : item.kind == WALK_OUT_OF_STACK ? RUN_OUT_OF_ROOM
								   : RUN_AT_DEAD_END;
			break;
		}
		if (make_frame(answer, &items, &item, point, maker, &frame) < 0 ||
		    array_push(frames, frame) < 0)
			return -ENOMEM;
	}
	run.frames = frames->items;
	run.n = frames->n;
	*ret = run;
	return 1;
}
