#include "runtimes/hotspot/safepoints.h"

#include "runtimes/hotspot/flow.h"
#include "runtimes/hotspot/scopes.h"

#define INSTRUCTIONS_MAX 1024
#define LOOPS_MAX 8
#define TRAPS_TRIED_MAX 8
#define TRAP_INSTRUCTIONS_MAX 32

struct hotspot_code_reader {
	struct hotspot_jvm *jvm;
	uint64_t pc, end;
	uint64_t start; /* Of the copy. */
	size_t size;
	uint8_t bytes[256];
};

/* Moves the pc on to the next instruction by address. */
static enum hotspot_flow step(struct hotspot_code_reader *reader, uint64_t *ret_target)
{
	int64_t distance = 0;

	if (reader->pc >= reader->end)
		return HOTSPOT_FLOW_END;
	if (reader->pc < reader->start ||
	    reader->pc + HOTSPOT_INSTRUCTION_MAX > reader->start + reader->size) {
		reader->start = reader->pc;
		reader->size = MIN(reader->end - reader->pc, sizeof(reader->bytes));
		if (!remote_read(&reader->jvm->memory, reader->pc, reader->bytes, reader->size))
			return HOTSPOT_FLOW_END;
	}

	size_t offset = reader->pc - reader->start;
	struct cursor code = cursor_over(reader->bytes + offset, reader->size - offset);
	enum hotspot_flow flow = hotspot_take_instruction(&code, &distance);

	reader->pc = reader->start + reader->size - cursor_left(&code);
	*ret_target = reader->pc + (uint64_t)distance;
	return flow;
}

/* If the code at @pc does nothing but deoptimize, the return address of its call; else 0. */
static uint64_t trap_at(struct hotspot_jvm *jvm, uint64_t pc, uint64_t end)
{
	struct hotspot_code_reader reader = { jvm, pc, end };
	enum hotspot_flow flow = HOTSPOT_FLOW_ON;
	uint64_t target = 0;

	for (unsigned i = 0; i < TRAP_INSTRUCTIONS_MAX && flow == HOTSPOT_FLOW_ON; i++)
		flow = step(&reader, &target);
	return flow == HOTSPOT_FLOW_CALL && hotspot_is_uncommon_trap(jvm, target) ? reader.pc : 0;
}

struct hotspot_loops {
	uint64_t ends[LOOPS_MAX];
	size_t n;
	bool has_left_one;
};

/* Each loop is gone round once. */
static bool is_new_loop(struct hotspot_loops *loops, uint64_t end)
{
	bool is_new = loops->n < LOOPS_MAX;

	for (size_t i = 0; i < loops->n; i++)
		is_new &= loops->ends[i] != end;
	if (is_new)
		loops->ends[loops->n++] = end;
	loops->has_left_one |= !is_new;
	return is_new;
}

const struct hotspot_site *hotspot_site_ahead(struct hotspot_jvm *jvm, struct hotspot_blob *blob,
					      uint64_t pc)
{
	uint64_t code = blob->header.start + blob->header.code, target;
	struct hotspot_code_reader reader = { jvm, pc, blob->header.start + blob->header.stubs };
	const struct hotspot_site *site = hotspot_site_at(jvm, blob, pc);
	struct hotspot_loops loops = { 0 };
	unsigned n_tried = 0;

	for (unsigned i = 0; site && i < INSTRUCTIONS_MAX; i++) {
		if (reader.pc >= code + site->pc)
			return site;

		enum hotspot_flow flow = step(&reader, &target);
		/* After a loop with no such point, only the safepoint of a loop around it is
		 * related. */
		if (flow == HOTSPOT_FLOW_END || (flow == HOTSPOT_FLOW_CALL && loops.has_left_one))
			return NULL;
		if (flow != HOTSPOT_FLOW_BRANCH && flow != HOTSPOT_FLOW_JUMP)
			continue;

		bool is_inside = target >= code && target < reader.end;
		if (flow == HOTSPOT_FLOW_JUMP ||
		    (is_inside && target < reader.pc && is_new_loop(&loops, reader.pc))) {
			reader.pc = target;
			site = is_inside ? hotspot_site_at(jvm, blob, target) : NULL;
		} else if (is_inside && target > reader.pc && !loops.has_left_one &&
			   n_tried++ < TRAPS_TRIED_MAX) {
			uint64_t trap = trap_at(jvm, target, reader.end);

			if (trap)
				return hotspot_site_at(jvm, blob, trap);
		}
	}
	return NULL;
}
