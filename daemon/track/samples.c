/* The records that carry a stack: CPU samples, page faults, and the entries of mapping calls. */
#include "track/state.h"

/* How far below a stack a fault is taken to be its growth: the usual RLIMIT_STACK. */
#define STACK_GROWTH_MAX (8 * MIB)

struct stack *samples_claim_call_stack(struct tracker *tracker, uint32_t tid)
{
	return tracker->call_stacks.n ? idmap_remove(&tracker->call_stacks, tid) : NULL;
}

void samples_drop_call_stacks(struct tracker *tracker)
{
	struct stack *stack;

	IDMAP_FOREACH(&tracker->call_stacks, stack)
		stack_unref(stack);
	idmap_done(&tracker->call_stacks);
}

static enum fault_kind classify_fault(const struct space *space, const struct record_sample *fault)
{
	const struct mapping *mapping = space_next(space, fault->address);

	if (mapping && mapping->start > fault->address)
		return file_is_named(mapping->file, "[stack]") &&
				       mapping->start - fault->address < STACK_GROWTH_MAX
			       ? FAULT_FIRST_TOUCH
			       : FAULT_OTHER;
	if (!mapping || !(mapping->perms & ~PERM_SHARED))
		return FAULT_OTHER;

	bool writable = mapping->perms & PERM_WRITE, shared = mapping->perms & PERM_SHARED;
	bool anonymous =
		!file_is_backed(mapping->file) || file_is_named(mapping->file, "/dev/zero");
	/* A present page of a writable mapping faults for a write only. */
	bool write = fault->knows_write ? fault->write : fault->present;

	if (write && !writable)
		return FAULT_OTHER;
	if (write && shared)
		return FAULT_SHARED_WRITE;
	if (write && (fault->present || !anonymous))
		return FAULT_COPY_ON_WRITE;
	if (fault->present || (!anonymous && writable && !fault->knows_write))
		return FAULT_OTHER;
	return anonymous ? FAULT_FIRST_TOUCH : FAULT_FILE_READ;
}

int samples_take(struct tracker *tracker, struct watch *watch, const struct record *record)
{
	const struct record_sample *sample = &record->sample;
	_cleanup_(stack_unrefp) struct stack *stack = NULL;

	int r = unwind(tracker->setup.objects, tracker->setup.pool, watch->process, &sample->stack,
		       record_may_wait(record, WAIT_MAX), &stack);
	if (r < 0)
		return r;
	schedule_activity(tracker, watch, false);

	if (PROBE_BIT(record->probe) & PROBES_MAP_STACKS) {
		stack_unref(samples_claim_call_stack(tracker, record->tid));
		r = idmap_put(&tracker->call_stacks, record->tid, stack);
		if (r == 0)
			stack = NULL;
		return r;
	}

	struct event event = watch_event(tracker, watch, EVENT_SAMPLE, record->tid);
	event.synthesized = false;
	if (record->probe == PROBE_CLOCK) {
		event.sample = (struct event_sample){ stack, sample->weight };
	} else {
		event.type = EVENT_FAULT;
		event.fault = (struct event_fault){ stack, sample->address, sample->weight,
						    classify_fault(watch_space(watch), sample) };
	}
	return emit(tracker, &event);
}
