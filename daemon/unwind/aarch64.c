#include <asm/perf_regs.h>
#include <elf.h>
#include <stddef.h>

#include "unwind/architecture.h"

/* Which bits it has depends on the kernel's size of addresses. The CPU knows. */
uint64_t strip_signature(uint64_t address)
{
	register uint64_t link __asm__("x30") = address;

	__asm__("hint 7" : "+r"(link)); /* xpaclri, which older CPUs ignore. */
	return link;
}

/* DWARF and perf number these registers alike. */
const struct architecture architecture = {
	.elf_machine = EM_AARCH64,
	.word_size = 8,
	.n_registers = PERF_REG_ARM64_SP + 1,
	.stack_pointer = PERF_REG_ARM64_SP,
	.frame_pointer = PERF_REG_ARM64_X29,
	.return_address = PERF_REG_ARM64_LR,
	.callee_saved = (2U << PERF_REG_ARM64_X29) - (1U << PERF_REG_ARM64_X19),
	.call_size = 0,
	.sample_pc = PERF_REG_ARM64_PC,
	.sample_position = { 0,	 1,  2,	 3,  4,	 5,  6,	 7,  8,	 9,  10, 11, 12, 13, 14, 15,
			     16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31 },
};

const struct architecture *const architecture_32 = NULL;
