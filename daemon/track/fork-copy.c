#include "track/fork-copy.h"

#include "track/certainty.h"
#include "track/edits.h"
#include "track/spans.h"

int fork_copy_keep(struct tracked_process *parent, uint32_t tid)
{
	struct call_state *state = call_state_get(&parent->calls, tid);
	if (!state)
		return -ENOMEM;

	call_state_done(state);
	state->copy = (struct fork_copy){
		.space = space_copy(process_space(parent)),
		.time = parent->context->now,
		.brk = parent->mm->brk,
		.has_vsyscall = parent->mm->has_vsyscall,
	};
	return mm_is_in_doubt(parent->mm) ? dirty_add_all(&state->copy.dirty, &parent->mm->dirty)
					  : 0;
}

int fork_copy_take_holes(struct tracked_process *parent, uint32_t tid,
			 const struct raw_change *holes)
{
	struct call_state *state = idmap_get(&parent->calls, tid);
	int r = 0;

	for (size_t i = 0; state && r == 0 && i < holes->header.n_spans; i++)
		r = space_unmap(&state->copy.space, holes->spans[i].start,
				span_end(&holes->spans[i]));
	return r;
}

static int restore(struct tracked_process *child, const struct space *copy)
{
	struct cause cause = { .tid = child->pid, .call = CALL_FORK };
	struct mapping line = { 0 };
	uint64_t reached = 0;

	if (copy->root == process_space(child)->root)
		return 0;
	for (; space_next_line(copy, reached, &line); reached = line.end) {
		int r = edit_remove(child, reached, line.start, cause);
		if (r == 0)
			r = edit_overlay(child, &line, line.start, line.end, cause);
		if (r < 0)
			return r;
	}
	return edit_remove(child, reached, ADDRESS_END, cause);
}

int fork_copy_inherit(struct tracked_process *child, const struct tracked_process *parent,
		      const struct fork_copy *copy, uint64_t total_pages)
{
	struct mm_state *mm = child->mm;

	mm->blind_until = parent->mm->blind_until;
	mm->known_until = parent->mm->known_until;
	mm->agreed_at = copy->time;
	mm->untraced = parent->mm->untraced;
	mm->is_unread = parent->mm->is_unread;
	mm->forked_at = parent->mm->forked_at = child->context->now;
	mm->brk = copy->brk;
	mm->has_vsyscall = copy->time ? copy->has_vsyscall : parent->mm->has_vsyscall;

	/* Doubt that came after the copy may be about a time before it. */
	int r = copy->time ? restore(child, &copy->space) : 0;
	if (r == 0)
		r = dirty_add_all(&mm->dirty, &copy->dirty);
	if (r == 0 && mm_is_in_doubt(parent->mm))
		r = dirty_add_all(&mm->dirty, &parent->mm->dirty);
	if (r < 0 || process_is_polled(child) || !total_pages)
		return r;

	if (!copy->time || (mm_is_in_doubt(mm) && !child->modelled->memory->uncertain))
		return certainty_lose_now(child, 0, ADDRESS_END);
	return certainty_check_size(child, total_pages, 0);
}
