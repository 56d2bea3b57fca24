#include "track/refusals.h"

#include "track/certainty.h"

#define REPEAT_PAUSE SECOND

_Static_assert((int)RAW_LIMIT_MAP_COUNT == LIMIT_MAP_COUNT, "limits are passed on as they are");

/* Its MMAP2 record would have come just before, under the same lock. */
static bool mmap_was_granted(struct mm_state *mm, uint32_t tid, const struct raw_request *request)
{
	struct filled_hole *filled = &mm->filled;

	if (mm->held.pid && mm->held.line.tid == tid)
		return true;
	if (filled->tid != tid || filled->is_claimed)
		return false;
	filled->is_claimed = true;
	if (request->address)
		return filled->start >= request->address &&
		       filled->end <= request->address + request->size;

	/* Huge pages round the size up. Their size depends on the machine, and aligns both ends. */
	uint64_t ends = filled->start | filled->end, alignment = ends & -ends;
	uint64_t excess = filled->end - filled->start - request->size;
	return excess == 0 || (alignment >= 2 * MIB && excess < alignment);
}

static bool was_granted(struct tracked_process *process, uint32_t tid,
			const struct raw_request *request)
{
	if (request->call == RAW_CALL_MMAP)
		return mmap_was_granted(process->mm, tid, request);
	return request->call == RAW_CALL_MREMAP &&
	       certainty_modelled_bytes(process) !=
		       request->total_pages * process->context->layout.page_size;
}

/* It may have been set since the last reading. */
static int note_address_space_limit(struct tracked_process *process, uint64_t limit)
{
	struct event event = process_event(process, EVENT_LIMITS, process->pid);

	event.limits = process->modelled->limits;
	event.limits.address_space_bytes = limit;
	return limit == process->modelled->limits.address_space_bytes
		       ? 0
		       : emit(process->context, &event);
}

int refusal_take_request(struct tracked_process *process, uint32_t tid,
			 const struct raw_request *request)
{
	struct event event = process_event(process, EVENT_REFUSAL, tid);

	if (!process_is_exact(process) || was_granted(process, tid, request))
		return 0;

	_cleanup_(stack_unrefp) struct stack *stack = call_state_take_stack(&process->calls, tid);
	event.refusal = (struct event_refusal){
		.bytes = request->size,
		.limit_value = request->limit_value,
		.call = request->call == RAW_CALL_BRK	   ? CALL_BRK
			: request->call == RAW_CALL_MREMAP ? CALL_MREMAP
							   : CALL_MMAP,
		.limit = request->limit <= RAW_LIMIT_MAP_COUNT ? (uint8_t)request->limit
							       : LIMIT_UNKNOWN,
	};
	if (event.refusal.bytes == process->refusal.bytes &&
	    event.refusal.call == process->refusal.call &&
	    event.time < process->refused_at + REPEAT_PAUSE)
		return 0;
	if (event.refusal.limit == LIMIT_ADDRESS_SPACE &&
	    note_address_space_limit(process, request->limit_value) < 0)
		return -ENOMEM;
	process->refusal = event.refusal;
	process->refused_at = event.time;
	event.refusal.stack = stack;
	return emit(process->context, &event);
}
