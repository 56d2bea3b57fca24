/* Turns a sample's registers and stack bytes into a stack of frames. */
#pragma once

#include "decode/raw-stack.h"
#include "model/model.h"
#include "unwind/code-source.h"

/*
 * Gives the caller a stack, leaf first, for a sample taken in @process as it is now. If @may_wait
 * and a table that it needs is still being loaded, returns -EAGAIN. Else 0 or -ENOMEM.
 */
int unwind(struct code_source source, struct pool *pool, const struct process *process,
	   const struct raw_stack *raw, bool may_wait, struct stack **ret);
