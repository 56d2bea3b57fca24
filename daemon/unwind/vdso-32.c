#include "unwind/vdso-32.h"

/* From the signal's number, which is the handler's first argument, to the saved registers. */
#define PLAIN_CONTEXT_OFFSET 4
#define UCONTEXT_OFFSET (12 + 128)
#define REALTIME_CONTEXT_OFFSET (UCONTEXT_OFFSET + 20)

/* __kernel_vsyscall pushes ecx, edx and ebp, and the kernel reloads ebp from there. */
bool vdso_32_system_call_rule(const struct registers *registers, const struct stack_copy *copy,
			      struct rule *ret)
{
	const struct architecture *machine = architecture_32;
	uint64_t top;

	if (!stack_copy_read(copy, registers->values[machine->stack_pointer], &top) ||
	    top != registers->values[machine->frame_pointer])
		return false;
	rule_set_frame_size(ret, machine, 12);
	ret->kind = RULE_GUESS;
	ret->has_frame_pointer = true;
	return true;
}

void vdso_32_signal_rule(const struct registers *registers, const struct stack_copy *copy,
			 struct rule *ret)
{
	/* Where struct sigcontext_32 has each register, in words. */
	static const uint8_t positions[] = { 11, 10, 9, 8, 7, 6, 5, 4, 14 };
	uint64_t sp = registers->values[architecture_32->stack_pointer], third = 0, interrupted_sp;

	stack_copy_read(copy, sp + 8, &third);
	int32_t context =
		third == sp + UCONTEXT_OFFSET ? REALTIME_CONTEXT_OFFSET : PLAIN_CONTEXT_OFFSET;
	*ret = (struct rule){ .kind = RULE_DEAD_END };
	if (!stack_copy_read(copy,
			     sp + (uint64_t)context +
				     UINT64_C(4) * positions[architecture_32->stack_pointer],
			     &interrupted_sp))
		return;

	int32_t distance = (int32_t)(interrupted_sp - sp);
	*ret = (struct rule){ RULE_SIGNAL, .cfa_register = architecture_32->stack_pointer,
			      .cfa_operand = distance };
	for (unsigned i = 0; i < ARRAY_SIZE(positions); i++)
		rule_add(ret, i, RECOVER_AT_OFFSET,
			 (int32_t)((int64_t)context + INT64_C(4) * positions[i] - distance));
}
