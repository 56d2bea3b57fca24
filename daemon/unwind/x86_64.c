#include <asm/perf_regs.h>
#include <elf.h>

#include "unwind/architecture.h"

enum {
	RBX = 3,
	RBP = 6,
	RSP = 7,
	R12 = 12,
	RIP = 16,
};

enum {
	EBX = 3,
	ESP,
	EBP,
	ESI,
	EDI,
	EIP,
};

/* A sample leaves out the flags and segment registers, which lie between these two groups. */
#define LOW(name) PERF_REG_X86_##name
#define HIGH(name) (PERF_REG_X86_##name - PERF_REG_X86_R8 + PERF_REG_X86_IP + 1)

uint64_t strip_signature(uint64_t address)
{
	return address;
}

const struct architecture architecture = {
	.elf_machine = EM_X86_64,
	.word_size = 8,
	.n_registers = RIP + 1,
	.stack_pointer = RSP,
	.frame_pointer = RBP,
	.return_address = RIP,
	.callee_saved = 1U << RBX | 1U << RBP | 0xfU << R12,
	.call_size = 8,
	.sample_pc = LOW(IP),
	.sample_position = { LOW(AX), LOW(DX), LOW(CX), LOW(BX), LOW(SI), LOW(DI), LOW(BP), LOW(SP),
			     HIGH(R8), HIGH(R9), HIGH(R10), HIGH(R11), HIGH(R12), HIGH(R13),
			     HIGH(R14), HIGH(R15), LOW(IP) },
};

const struct architecture *const architecture_32 = &(const struct architecture){
	.elf_machine = EM_386,
	.word_size = 4,
	.n_registers = EIP + 1,
	.stack_pointer = ESP,
	.frame_pointer = EBP,
	.return_address = EIP,
	.callee_saved = 1U << EBX | 1U << EBP | 1U << ESI | 1U << EDI,
	.call_size = 4,
	.sample_pc = LOW(IP),
	.sample_position = { LOW(AX), LOW(CX), LOW(DX), LOW(BX), LOW(SP), LOW(BP), LOW(SI), LOW(DI),
			     LOW(IP) },
};
