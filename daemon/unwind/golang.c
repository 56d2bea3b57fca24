#include "unwind/golang.h"

#include <errno.h>

#define FRAME_SIZE_MAX (1 << 30)

/*
 * These two leave a goroutine for the thread's own stack, and do not return. Its stack may have
 * moved on or been freed while their callees run, so they are roots.
 */
static void find_scheduler_entries(const struct elf_file *file, struct go_frames *frames)
{
	static const char *const names[] = { "runtime.mcall", "runtime.morestack" };
	const struct go_table *table = &frames->table;
	struct go_function function;
	char name[32];

	for (size_t i = 0; i < table->n_functions; i++) {
		if (!go_function_by_index(table, i, &function) || !(function.flags & GO_WRITES_SP))
			continue;
		go_table_string(file, table, table->names_offset + function.name, name,
				sizeof(name));
		for (size_t k = 0; k < ARRAY_SIZE(names); k++)
			if (strcmp(name, names[k]) == 0)
				frames->scheduler_entries[k] = function.start;
	}
}

int go_frames_load(const struct elf_file *file, size_t limit, struct go_frames *ret)
{
	struct go_frames frames = { 0 };

	if (!go_table_find(file, &frames.table))
		return 0;
	if (go_table_loaded_size(&frames.table) > limit)
		return -EFBIG;

	int r = go_table_load(file, &frames.table);
	if (r < 0) {
		go_table_done(&frames.table);
		return r == -ENOMEM ? r : 0;
	}
	find_scheduler_entries(file, &frames);
	*ret = frames;
	return 0;
}

bool go_frames_rule(const struct go_frames *frames, const struct architecture *machine,
		    uint64_t address, struct rule *ret)
{
	/* On aarch64, a frame record lies below the stack pointer, where no copy has it. */
	bool keeps_frame_pointers = machine->call_size == 8;
	struct go_function function;

	if (!frames->table.bytes || !go_function_at(&frames->table, address, &function))
		return false;

	int64_t size = go_value_at(&frames->table, function.frame_sizes, address - function.start);
	bool switches = function.flags & GO_WRITES_SP;
	if (function.flags & GO_IS_TOP || function.start == frames->scheduler_entries[0] ||
	    function.start == frames->scheduler_entries[1]) {
		*ret = (struct rule){ .kind = RULE_ROOT };
	} else if (size < 0 || size > FRAME_SIZE_MAX || (switches && !keeps_frame_pointers)) {
		*ret = (struct rule){ .kind = RULE_DEAD_END };
	} else if (switches) {
		*ret = (struct rule){ .kind = size > 0 ? RULE_UNKNOWN : RULE_SKIP,
				      .has_frame_pointer = true,
				      .changes_stacks = true };
	} else {
		rule_set_frame_size(ret, machine, (int32_t)size);
		ret->has_frame_pointer = size > 0 && keeps_frame_pointers;
		if (ret->has_frame_pointer)
			rule_add(ret, machine->frame_pointer, RECOVER_AT_OFFSET, -16);
		if (!machine->call_size && size > 0) {
			rule_add(ret, machine->frame_pointer, RECOVER_AT_OFFSET,
				 (int32_t)-size - 8);
			rule_add(ret, machine->return_address, RECOVER_AT_OFFSET, (int32_t)-size);
		}
	}
	return true;
}
