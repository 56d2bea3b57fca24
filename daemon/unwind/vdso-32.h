/*
 * The recorder has no copy of the vDSO of 32-bit x86 programs, and so none of its table. Its
 * functions keep frame pointers, except for the entry to system calls and the returns from signals.
 */
#pragma once

#include "unwind/rule.h"

/* For the instruction at which a thread was interrupted. False if it is not in a system call. */
bool vdso_32_system_call_rule(const struct registers *registers, const struct stack_copy *copy,
			      struct rule *ret);

/* For an address to which a function outside the vDSO returns. That makes it a signal handler. */
void vdso_32_signal_rule(const struct registers *registers, const struct stack_copy *copy,
			 struct rule *ret);
