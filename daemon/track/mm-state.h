/*
 * What the tracker knows about an address space beyond its mappings. There is one of these for each
 * memory of the model, and processes that share the one share the other.
 */
#pragma once

#include "track/dirty-ranges.h"

enum exec_phase {
	EXEC_OVER,
	EXEC_BEGUN, /* Nothing is mapped yet. */
	EXEC_LOADING,
	EXEC_ENDING, /* Only the vDSO's companions are still to come. */
};

/* An MMAP2 whose meaning the next record will tell. Its thread holds the write lock until then. */
struct held_line {
	struct mapping line; /* It owns file and stack; its birth is the record's time. */
	uint32_t pid;	     /* 0 if nothing is held. */
};

/* The last MMAP2, if it only filled a hole and no other record has come since. */
struct filled_hole {
	uint64_t start, end, line_start, line_end;
	uint32_t tid;	 /* 0 if there is none. */
	bool is_claimed; /* By a request, which it shows to have been granted. */
};

struct mm_state {
	size_t users;
	uint64_t since;
	uint64_t since_exec;  /* When an exec made it; else 0. */
	uint64_t known_until; /* Nothing had changed unseen by then. */
	uint64_t forked_at;   /* Its pages may be shared with another since then; else 0. */
	uint64_t agreed_at;   /* When its size last agreed with the kernel's. */

	struct dirty_ranges dirty;
	uint64_t blind_until; /* Before this, a record cleans nothing. */
	uint64_t audit_at; /* From then on, @dirty is to hold what no record has touched; or 0. */
	bool auditing;	   /* It holds only that: no change is known to have been missed. */
	bool untraced;	   /* It gets no MMAP2 records, although the recording traces. */
	bool is_unread; /* It was met in mid-life, and its first snapshot has not had its turn. */

	uint64_t snapshot_due, read_at, snapshot_pause, rests_until;
	uint32_t reader; /* The process through which its maps are being read, or 0. */
	unsigned retries;

	uint64_t brk; /* The heap's end, in whole pages; 0 if unknown. */
	enum exec_phase exec_phase;
	bool is_32_bit, has_vsyscall;
	struct held_line held;
	struct filled_hole filled;
};

/* It has one user. NULL if memory has run out. */
struct mm_state *mm_state_new(uint64_t now);
void mm_state_free(struct mm_state *mm);

void held_line_done(struct held_line *held);

static inline bool mm_is_in_doubt(const struct mm_state *mm)
{
	return dirty_any(&mm->dirty) && !mm->auditing;
}

static inline bool mm_doubts_range(const struct mm_state *mm, uint64_t start, uint64_t end)
{
	return mm_is_in_doubt(mm) && dirty_overlaps(&mm->dirty, start, end);
}

void mm_end_audit(struct mm_state *mm);
