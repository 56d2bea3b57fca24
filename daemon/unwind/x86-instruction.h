/* Decodes the x86 instructions that are common at the start of a function. */
#pragma once

#include "base/cursor.h"

#define X86_STACK_POINTER 4

/*
 * Takes one, and returns a bit for each register that it writes, %rax aside, by the processor's
 * numbers. Returns all bits for a push, a branch, and whatever else it does not know.
 */
uint32_t x86_take_instruction(struct cursor *code, bool is_64);
