#include "track/crashes.h"

#include <signal.h>

#include "track/deaths.h"

/* The default vm.mmap_min_addr. A field of a null struct lies below it. */
#define NULL_ADDRESS_END (64 * KIB)

/* A call, or a probe of the stack, touches at most this far below the stack pointer. */
#define STACK_REACH (256 * KIB)
#define STACK_FRAME_SIZE_MAX (256 * MIB)

/* Several threads can crash at once, and the first is the one that counts. */
#define CRASH_PAUSE (10 * SECOND)

/* A crash is worth a longer wait for its unwind tables than a sample. */
#define CRASH_WAIT_MAX VERSION_WAIT_MAX

#define STACK_COPY_SIZE ((size_t)RAW_STACK_PAGES_MAX * RAW_STACK_PAGE_SIZE)

int crash_take_stack_page(struct tracked_process *process, uint32_t tid,
			  const struct raw_stack_page *page)
{
	struct call_state *state = call_state_get(&process->calls, tid);

	if (state && state->stack_pages.n == 2 * (size_t)RAW_STACK_PAGES_MAX)
		return 0;
	return state ? array_push(&state->stack_pages, *page) : -ENOMEM;
}

/* Sets @copy to the stack from @sp on. Pages that could not be read are zeros. */
static void copy_stack(const struct call_state *state, uint64_t sp, struct buffer *copy)
{
	copy->size = 0;

	uint8_t *bytes = buffer_room(copy, STACK_COPY_SIZE);
	if (!bytes)
		return;
	memset(bytes, 0, STACK_COPY_SIZE);
	for (size_t i = 0; i < state->stack_pages.n; i++) {
		const struct raw_stack_page *page = &state->stack_pages.items[i];
		uint64_t start = MAX(page->address, sp), end = page->address + sizeof(page->bytes);

		if (start >= end || end - sp > STACK_COPY_SIZE)
			continue;
		memcpy(bytes + (start - sp), page->bytes + (start - page->address), end - start);
		copy->size = MAX(copy->size, end - sp);
	}
}

/* Whether the frame that the kernel made for the handler of @signal lies above @sp. */
static bool finds_frame(const struct call_state *state, const struct raw_context *signal,
			uint64_t sp, struct buffer *copy)
{
	/* In struct sigcontext, these two are neighbours. */
	const uint64_t saved[] = { signal->registers[RAW_SP], signal->registers[RAW_PC] };

	copy_stack(state, sp, copy);
	return copy->size && memmem(copy->data, copy->size, saved, sizeof(saved));
}

static const struct raw_context *first_signal(const struct raw_crash *crash,
					      const struct call_state *state, struct buffer *copy)
{
	const __u64 *fatal = crash->fatal.registers;

	for (const struct raw_context *each = crash->handled;
	     each < crash->handled + RAW_HANDLED_MAX; each++) {
		uint64_t lowest_frame =
			saturating_sub(each->registers[RAW_SP], RAW_SIGNAL_FRAME_MAX);

		if (!each->number)
			continue;
		/* Its handler has returned, or could not be started. */
		if (each->registers[RAW_SP] == fatal[RAW_SP] &&
		    each->registers[RAW_PC] == fatal[RAW_PC] && crash->fatal.code > 0)
			return each;
		if (finds_frame(state, each, fatal[RAW_SP], copy) ||
		    (lowest_frame > fatal[RAW_SP] && finds_frame(state, each, lowest_frame, copy)))
			return each;
	}
	return &crash->fatal;
}

static bool is_writable_at(const struct space *space, uint64_t address)
{
	const struct mapping *mapping = space_find(space, address);

	return mapping && (mapping->perms & PERM_WRITE);
}

/* The address is near the stack pointer, and both are at or below the lower end of a stack. */
static bool is_stack_overflow(const struct space *space, uint64_t address, uint64_t sp)
{
	if (address + STACK_REACH < sp || (address >= sp && is_writable_at(space, sp)))
		return false;
	SPACE_FOREACH_IN(space, MIN(address, sp), address + STACK_FRAME_SIZE_MAX, mapping)
		if (mapping->perms & PERM_WRITE)
			return mapping->start > address && mapping->end > sp &&
			       !file_is_backed(mapping->file);
	return false;
}

static bool has_address(const struct raw_context *signal)
{
	return signal->code > 0 && signal->code != SI_KERNEL;
}

static enum signal_reason classify(const struct space *space, const struct raw_context *signal)
{
	const struct mapping *mapping = space_find(space, signal->address);

	if (signal->code <= 0)
		return signal->number == SIGABRT ? REASON_ABORT : REASON_SENT;
	if (signal->number == SIGBUS && signal->code == BUS_ADRERR && mapping &&
	    file_is_backed(mapping->file) && !file_is_named(mapping->file, HUGE_PAGES_NAME))
		return REASON_TRUNCATED_FILE;
	if (signal->number != SIGSEGV || !has_address(signal))
		return REASON_FAULT;
	if (signal->address < NULL_ADDRESS_END)
		return REASON_NULL_POINTER;
	return is_stack_overflow(space, signal->address, signal->registers[RAW_SP])
		       ? REASON_STACK_OVERFLOW
		       : REASON_FAULT;
}

static int unwind_context(struct tracked_process *process, const struct record *record,
			  const struct raw_context *signal, const struct buffer *copy,
			  struct stack **ret)
{
	struct track_context *context = process->context;
	uint64_t registers[SAMPLE_REGISTER_COUNT];
	struct raw_stack raw = {
		.abi = process->mm->is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
		.registers = registers,
		.bytes = copy->data,
		.size = copy->size,
		.time = signal->time,
		.is_of_crash = true,
	};

	call_state_lend_captures(idmap_get(&process->calls, record->tid), &raw);
	for (int i = 0; i < SAMPLE_REGISTER_COUNT; i++)
		registers[i] = signal->registers[pt_regs_position(i)];
	return call_service(context->services, unwind, process->modelled, &raw, context->now,
			    record_may_wait(context, record, CRASH_WAIT_MAX), ret);
}

static int log_crash(struct tracked_process *process, const struct record *record,
		     const struct call_state *state)
{
	const struct raw_crash *crash = (const void *)record->notice;
	struct event event = process_event(process, EVENT_SIGNAL, record->tid);
	_cleanup_(buffer_done) struct buffer copy = { 0 };
	_cleanup_(stack_unrefp) struct stack *stack = NULL;

	const struct raw_context *first = first_signal(crash, state, &copy);
	copy_stack(state, first->registers[RAW_SP], &copy);
	int r = copy.failed ? -ENOMEM : unwind_context(process, record, first, &copy, &stack);
	if (r < 0)
		return r;

	if (first->code > 0 ||
	    !death_describe_sender(process, (unsigned)first->number, &event.signal)) {
		event.signal = (struct event_signal){
			.since = MIN(first->time, event.time),
			.has_address = has_address(first),
			.address = has_address(first) ? first->address : 0,
			.reason = classify(process_space(process), first),
		};
		if (event.signal.reason == REASON_SENT) {
			event.signal.sender_pid = process->pid;
			event.signal.sender_comm = text_ref(process->modelled->comm);
		}
	}
	_cleanup_(text_unrefp) _unused_ struct text *comm = event.signal.sender_comm;
	event.signal.stack = stack;
	event.signal.number = (uint8_t)crash->fatal.number;
	event.signal.fault_number = first == &crash->fatal ? 0 : (uint8_t)first->number;
	process->death.crashed_at = event.time;
	return emit(process->context, &event);
}

int crash_take(struct tracked_process *process, const struct record *record)
{
	const struct call_state *state = call_state_get(&process->calls, record->tid);
	uint64_t crashed_at = process->death.crashed_at;
	int r = 0;

	if (!state)
		return -ENOMEM;
	if (!crashed_at || process->context->now > crashed_at + CRASH_PAUSE)
		r = log_crash(process, record, state);
	if (r != -EAGAIN)
		stack_unref(call_state_take_stack(&process->calls, record->tid));
	return r;
}
