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
