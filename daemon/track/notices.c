#include "track/notices.h"

#include "track/crashes.h"
#include "track/deaths.h"
#include "track/refusals.h"
#include "track/samples.h"

/* The block's own record may have been lost, or be from before an exec. */
static int take_free(struct tracked_process *process, uint32_t tid, const struct raw_free *record)
{
	const struct mapping *block =
		space_find(&process->modelled->memory->blocks, record->address);
	struct event event = process_event(process, EVENT_FREE, tid);

	event.allocation.address = record->address;
	return block && block->start == record->address ? emit(process->context, &event) : 0;
}

int notice_take(struct tracked_process *process, const struct record *record)
{
	const void *notice = record->notice;

	switch (record->notice->kind) {
	case RAW_REQUEST:
		return refusal_take_request(process, record->tid, notice);
	case RAW_SIGNAL:
		return death_take_signal(process, notice);
	case RAW_STACK_PAGE:
		return crash_take_stack_page(process, record->tid, notice);
	case RAW_SAMPLED_PAGE:
		return sample_take_page(process, record->tid, notice);
	case RAW_ACCESS:
		return sample_take_access(process, record->tid, notice);
	case RAW_CAPTURE:
		return call_state_keep_capture(&process->calls, record->tid, notice);
	case RAW_CRASH:
		return crash_take(process, record);
	case RAW_STATUS:
		return death_take_status(process, notice);
	case RAW_FREE:
		return take_free(process, record->tid, notice);
	default:
		call_service(process->context->services, take_probe_cost, process->pid, notice);
		return 0;
	}
}
