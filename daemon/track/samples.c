#include "track/samples.h"

#include "decode/aarch64-access.h"
#include "track/schedule.h"
#include "track/unsampled.h"

/* How far below a stack a fault is taken to be its growth: the usual RLIMIT_STACK. */
#define STACK_GROWTH_MAX (8 * MIB)

/* Reading fresh anonymous memory maps the kernel's page of zeros, and a write then replaces that.
 */
static bool is_zero_page(const struct tracked_process *process, const struct mapping *mapping,
			 const struct record_sample *fault)
{
	if (fault->page != RAW_PAGE_UNKNOWN)
		return fault->page == RAW_PAGE_ZERO;
	/* Without a fork, nothing else is shared. */
	return !mapping->synthesized &&
	       mapping->born > MAX(process->mm->forked_at, process->context->blind_until);
}

static enum fault_kind classify_fault(const struct tracked_process *process,
				      const struct record_sample *fault)
{
	const struct mapping *mapping = space_next(process_space(process), fault->address);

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
	if (fault->page == RAW_PAGE_AWAY)
		return FAULT_OTHER;
	if (write && fault->present && anonymous && is_zero_page(process, mapping, fault))
		return FAULT_FIRST_TOUCH;
	if (write && (fault->present || !anonymous))
		return FAULT_COPY_ON_WRITE;
	if (fault->present || (!anonymous && writable && !fault->knows_write))
		return FAULT_OTHER;
	return anonymous ? FAULT_FIRST_TOUCH : FAULT_FILE_READ;
}

static int log_allocation(struct tracked_process *process, uint32_t tid,
			  const struct raw_allocation *block, struct stack *stack)
{
	struct event event = process_event(process, EVENT_ALLOCATION, tid);

	event.allocation =
		(struct event_allocation){ block->address, block->size, block->weight, stack };
	if (block->header.flags & RAW_UNTRACKED) {
		event.type = EVENT_GAP;
		event.gap = (struct event_gap){ event.time, event.time, 1, GAP_OVERFLOW, true };
	}
	return emit(process->context, &event);
}

int sample_take_page(struct tracked_process *process, uint32_t tid,
		     const struct raw_stack_page *page)
{
	struct call_state *state = call_state_get(&process->calls, tid);
	if (!state)
		return -ENOMEM;

	/* Those of a sample that the kernel then did not write. */
	if (page->header.flags & RAW_FIRST_PAGE || state->sampled_pages.n == RAW_STACK_PAGES_MAX)
		state->sampled_pages.n = 0;
	return array_push(&state->sampled_pages, *page);
}

int sample_take_access(struct tracked_process *process, uint32_t tid,
		       const struct raw_access *access)
{
	struct call_state *state = call_state_get(&process->calls, tid);
	if (!state)
		return -ENOMEM;

	state->access = *access;
	return 0;
}

static void add_access(const struct call_state *state, struct record_sample *fault)
{
	if (!state || state->access.header.kind != RAW_ACCESS ||
	    state->access.address != fault->address)
		return;

	enum memory_access access =
		state->access.is_fetch ? ACCESS_READ : aarch64_access(state->access.instruction);
	fault->page = (uint8_t)state->access.page;
	fault->knows_write = access != ACCESS_UNKNOWN;
	fault->write = access == ACCESS_WRITE;
}

static int unwind_sample(struct tracked_process *process, const struct record *record,
			 struct stack **ret)
{
	struct track_context *context = process->context;
	struct raw_stack raw = record->sample.stack;
	const struct call_state *state = idmap_get(&process->calls, record->tid);

	if (state)
		call_state_lend_captures(state, &raw);
	if (state && record->sample.kind == SAMPLE_CPU) {
		raw.pages = state->sampled_pages.items;
		raw.n_pages = state->sampled_pages.n;
	}
	int r = process->mm->is_unread
			? unsampled_stack(context->pool, false, ret)
			: call_service(context->services, unwind, process->modelled, &raw,
				       context->now, record_may_wait(context, record, WAIT_MAX),
				       ret);
	if (r != -EAGAIN && state)
		call_state_end_sample(&process->calls, record->tid);
	return r;
}

int sample_take(struct tracked_process *process, const struct record *record)
{
	struct track_context *context = process->context;
	struct record_sample completed = record->sample, *sample = &completed;
	_cleanup_(stack_unrefp) struct stack *stack = NULL;

	if (sample->kind == SAMPLE_FAULT)
		add_access(idmap_get(&process->calls, record->tid), sample);

	int r = unwind_sample(process, record, &stack);
	/* With no mappings to go by, its code would pass for generated code. */
	if (r < 0 || (process->mm->is_unread && context->is_attaching))
		return r;
	schedule_activity(process, false);

	if (sample->kind == SAMPLE_ALLOCATION)
		return log_allocation(process, record->tid, sample->allocation, stack);
	if (sample->kind == SAMPLE_CALL) {
		struct call_state *state = call_state_get(&process->calls, record->tid);
		if (!state)
			return -ENOMEM;
		call_state_done(state);
		state->stack = take_ptr(&stack);
		return 0;
	}

	struct event event = process_event(process, EVENT_SAMPLE, record->tid);
	event.synthesized = false;
	if (sample->kind == SAMPLE_CPU) {
		event.sample = (struct event_sample){ stack, sample->weight };
		process->cpu_time += sample->weight;
		context->sampled_cpu_time += sample->weight;
	} else {
		event.type = EVENT_FAULT;
		event.fault = (struct event_fault){ stack, sample->address, sample->weight,
						    classify_fault(process, sample) };
	}
	return emit(context, &event);
}
