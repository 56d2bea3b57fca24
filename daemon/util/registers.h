/* The user registers that a sample with a stack carries, as a mask of perf's numbers. */
#pragma once

#include <asm/perf_regs.h>
#include <stdint.h>

#ifdef __x86_64__
/* It leaves out the flags and segment registers, which lie between these two groups. */
#define SAMPLE_REGISTERS \
	(((UINT64_C(2) << PERF_REG_X86_IP) - 1) | UINT64_C(0xff) << PERF_REG_X86_R8)
#else
#define SAMPLE_REGISTERS ((UINT64_C(2) << PERF_REG_ARM64_PC) - 1)
#endif

#define SAMPLE_REGISTER_COUNT __builtin_popcountll(SAMPLE_REGISTERS)

/* Where the kernel's struct pt_regs has the register that is at @position in a sample. */
static inline unsigned pt_regs_position(int position)
{
#ifdef __x86_64__
	/* ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15. */
	static const uint8_t positions[] = { 10, 5, 11, 12, 13, 14, 4, 19, 16,
					     9,	 8, 7,	6,  3,	2,  1, 0 };

	return positions[position];
#else
	return (unsigned)position;
#endif
}
