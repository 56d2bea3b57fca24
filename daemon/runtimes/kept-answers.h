/* A reader's answers, from when a stack is first shown to it until that stack has had its turn. */
#pragma once

#include "base/cursor.h"
#include "base/hashset.h"

/* For one reader. Beyond it, a stack is read at its turn. */
#define KEPT_ANSWERS_SIZE_MAX (2 << 20)

struct question_key {
	uint64_t time, pc, stack_pointer;
};

/* It starts zeroed. */
struct kept_answers {
	struct hashset set;
	size_t size;
};

void kept_answers_done(struct kept_answers *kept);

/* Copies @answer, if there is room and memory for it. */
void kept_answers_add(struct kept_answers *kept, struct question_key key, struct cursor answer);

/* Lends one, until the next change. */
bool kept_answers_find(const struct kept_answers *kept, struct question_key key,
		       struct cursor *ret);

void kept_answers_drop_before(struct kept_answers *kept, uint64_t time);
