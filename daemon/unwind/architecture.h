/* All that the unwinder knows of a machine. Registers go by their DWARF numbers. */
#pragma once

#include <stdint.h>

#define REGISTERS_MAX 32

struct architecture {
	uint16_t elf_machine;
	uint8_t word_size;
	uint8_t n_registers;
	uint8_t stack_pointer, frame_pointer, return_address;
	uint32_t callee_saved; /* A bit for each register that survives a call. */

	/* What a call takes of the stack; 0 where it leaves the return address in a register. */
	uint8_t call_size;

	uint8_t sample_pc; /* Positions among SAMPLE_REGISTERS. */
	uint8_t sample_position[REGISTERS_MAX];
};

/* Takes off what pointer authentication has added to a return address. */
uint64_t strip_signature(uint64_t address);

/* The host's. */
extern const struct architecture architecture;

/* That of the 32-bit programs that it runs. NULL if they cannot be unwound. */
extern const struct architecture *const architecture_32;
