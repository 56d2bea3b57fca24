#include "track/mm-state.h"

#include <stdlib.h>

struct mm_state *mm_state_new(uint64_t now)
{
	struct mm_state *mm = malloc(sizeof(*mm));

	if (mm)
		*mm = (struct mm_state){
			.users = 1,
			.since = now,
			.known_until = now,
			.snapshot_due = UINT64_MAX,
		};
	return mm;
}

void mm_state_free(struct mm_state *mm)
{
	dirty_clear(&mm->dirty);
	held_line_done(&mm->held);
	free(mm);
}

void held_line_done(struct held_line *held)
{
	file_unref(held->line.file);
	stack_unref(held->line.stack);
	*held = (struct held_line){ 0 };
}

void mm_end_audit(struct mm_state *mm)
{
	if (mm->auditing)
		dirty_clear(&mm->dirty);
	mm->auditing = false;
	mm->audit_at = 0;
}
