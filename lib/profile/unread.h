/* The runtimes whose frames a profile lacks, and how much of it that concerns. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "model/model.h"

/* Further kinds are left out. */
#define UNREAD_RUNTIMES_MAX 256

struct unread_runtime {
	char version[32];
	uint8_t language, state;
	uint64_t weight;
};

/* It starts zeroed. */
struct unread_runtimes {
	struct unread_runtime *items;
	size_t n, capacity;
	uint64_t weight; /* Of all stacks. One without a weight counts as 1. */
};

/* Both return 0 or -ENOMEM. @stack, which may be NULL, is one of @process. */
int unread_note(struct unread_runtimes *list, const struct process *process,
		const struct stack *stack, uint64_t weight);
int unread_merge(struct unread_runtimes *list, const struct unread_runtimes *more);

/* Appends a sentence, and returns true, if item @index concerns enough stacks to be told. */
bool unread_explain(const struct unread_runtimes *list, size_t index, struct buffer *text);
