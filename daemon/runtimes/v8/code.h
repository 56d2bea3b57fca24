/*
 * Tells what the code at an address is.
 *
 * What V8 compiles lies on the pages of its heap, in an InstructionStream whose header points at
 * a Code object. All else counts as a builtin here: the interpreter and the rest of V8's embedded
 * code, wherever that has been mapped, and also WebAssembly.
 */
#pragma once

#include "runtimes/v8/instructions.h"

enum v8_region {
	V8_REGION_UNKNOWN, /* It has been freed, or the process has ended. */
	V8_IN_HEAP,
	V8_IN_BUILTIN,
};

enum v8_region v8_region_of(struct v8_heap *heap, uint64_t address);

/* As v8_framing_at(), for code that stays as it is. */
enum v8_framing v8_builtin_framing(struct v8_heap *heap, uint64_t pc);

enum v8_word_kind {
	V8_UNCERTAIN_WORD,
	V8_VALUE,
	V8_RETURN_ADDRESS,
};

/* Tells what a word on the stack is. */
enum v8_word_kind v8_classify_word(struct v8_heap *heap, uint64_t word);

/* Finds the Code object that has an instruction at @address now. */
bool v8_code_find(struct v8_heap *heap, uint64_t address, struct v8_object *ret);
