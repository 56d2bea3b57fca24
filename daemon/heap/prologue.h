/*
 * Where in a function a uprobe is cheapest. The kernel emulates a push, a jump and a call. Any
 * other instruction it runs by single step, which takes a second trap and four times as long.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROLOGUE_SIZE_MAX 64

/*
 * Finds the first emulated instruction of @code, if every call gets there with its first
 * @n_arguments unchanged and, if @needs_return_address, its stack pointer too.
 */
bool prologue_find_emulated(const uint8_t *code, size_t size, unsigned n_arguments,
			    bool needs_return_address, size_t *ret_offset);
