#include "runtimes/walk.h"

#include "event/pool.h"

static uint32_t offset_of(const struct walk_answer *answer, uint64_t slot)
{
	return slot == SLOT_UNCHANGED
		       ? 0
		       : (uint32_t)MIN(slot - answer->question->stack.address, UINT32_MAX - 1) + 1;
}

static void add_frame(struct walk_answer *answer, struct walk_item item, struct slice name,
		      struct slice source)
{
	item.name_size = (uint16_t)MIN(name.size, WALK_TEXT_MAX);
	item.source_size = (uint16_t)MIN(source.size, WALK_TEXT_MAX);
	answer->is_full |=
		answer->n_frames == STACK_DEPTH_MAX ||
		answer->items.size + 2 * sizeof(item) + item.name_size + item.source_size >
			WALK_ANSWER_MAX;
	if (answer->is_full)
		return;
	buffer_append(&answer->items, &item, sizeof(item));
	buffer_append(&answer->items, name.bytes, item.name_size);
	buffer_append(&answer->items, source.bytes, item.source_size);
	answer->n_frames++;
}

void walk_add_function(struct walk_answer *answer, struct slice name, struct slice source,
		       uint32_t line, bool is_inlined)
{
	add_frame(answer,
		  (struct walk_item){ is_inlined ? WALK_INLINED : WALK_FUNCTION, .line = line },
		  name, source);
}

void walk_add_code(struct walk_answer *answer, uint64_t pc_slot)
{
	add_frame(answer, (struct walk_item){ WALK_CODE, .pc_offset = offset_of(answer, pc_slot) },
		  (struct slice){ 0 }, (struct slice){ 0 });
}

void walk_add_unknown(struct walk_answer *answer)
{
	add_frame(answer, (struct walk_item){ WALK_UNKNOWN }, (struct slice){ 0 },
		  (struct slice){ 0 });
}

static void add_end(struct walk_answer *answer, struct walk_item item)
{
	if (!answer->is_full)
		buffer_append(&answer->items, &item, sizeof(item));
}

void walk_resume(struct walk_answer *answer, uint64_t stack_pointer, uint64_t pc_slot,
		 uint64_t frame_pointer_slot)
{
	add_end(answer, (struct walk_item){
				WALK_RESUME,
				.pc_offset = offset_of(answer, pc_slot),
				.frame_pointer_offset = offset_of(answer, frame_pointer_slot),
				.stack_pointer_offset = offset_of(answer, stack_pointer),
			});
}

void walk_end(struct walk_answer *answer, enum walk_item_kind kind)
{
	add_end(answer, (struct walk_item){ (uint16_t)kind });
}
