/* What BPF is told about a build of V8, and what it reads of one. Both compilers see this. */
#pragma once

#include "bpf/captures.h"

struct raw_v8_layout {
	/* Offsets in objects. */
	__u32 map_type, function_shared;
	__u32 shared_name, shared_script;
	__u32 shared_flags; /* Its number in the script follows them. */
	__u32 script_name;

	__u32 script_type, scope_info_type;
	__u32 function_scope;	    /* That type of scope. */
	__u32 has_fixed_scope_head; /* A ScopeInfo has plain flags, and its range before the rest.
				     */
	__u32 initializer_kinds; /* How many kinds of function each of the two initializers has. */
};

#define V8_SCRIPT_ID 64
#define V8_SHARED_SIZE_MAX 64

/*
 * A SharedFunctionInfo is what all closures of one function have in common. Its address can be
 * used again, but its isolate never gives the two numbers to another.
 */
struct raw_v8_function {
	__u64 shared;
	__u32 script_id, literal_id;
};

enum raw_v8_flag {
	RAW_V8_BUILTIN = 1,	/* The function has no script. */
	RAW_V8_NAMED = 2,	/* Its name follows the note, and then its script's. */
	RAW_V8_SAME_SCRIPT = 4, /* The latter is left out, and is the last one that was sent. */
	RAW_V8_WIDE_NAME = 8,	/* It is in UTF-16, not in Latin-1. */
	RAW_V8_WIDE_SCRIPT = 16,
};

/* The functions that set the fields of a class have its name. V8's own profiler tells them apart.
 */
enum v8_initializer {
	V8_NO_INITIALIZER,
	V8_INSTANCE_INITIALIZER,
	V8_STATIC_INITIALIZER,
};

static inline enum v8_initializer v8_initializer_of(const struct raw_v8_layout *layout,
						    __u64 shared_flags)
{
	enum {
		KIND_MASK = 31,
		FIRST_KIND = 24
	};
	__u32 kind = (__u32)(shared_flags & KIND_MASK) - FIRST_KIND;

	if (kind < layout->initializer_kinds)
		return V8_INSTANCE_INITIALIZER;
	return kind < 2 * layout->initializer_kinds ? V8_STATIC_INITIALIZER : V8_NO_INITIALIZER;
}

#define RAW_V8_TEXT_MAX 255

/*
 * Which function a closure on the stack belongs to, and what the code was like where it ran. A
 * capture is a row of these, each at a multiple of 8 bytes.
 *
 * The first two are guesses. A function that has no frame yet is in a register, and one that has
 * just left its frame is below the stack pointer. Their @pc is the next instruction, and the word
 * on top of the stack.
 */
struct raw_v8_note {
	__u64 closure;
	struct raw_v8_function function;
	__u32 pc;	 /* Its lower half. */
	__u32 code_hash; /* Of the code around that. */
	__u8 flags, name_size, script_name_size, initializer;
	__u32 thread; /* Each has its own isolate, and a new one may repeat all of a former one's
			 numbers. */
};

/* A frame of V8's on x86-64, up to and including the words that its frame pointer points at. */
struct v8_frame_words {
	__u64 next_exit_frame; /* In an entry frame: where V8 last called native code, or 0. */
	__u64 unused[2];
	__u64 bytecode_offset, bytecode; /* In the interpreter's. */
	__u64 argument_count;
	__u64 function;
	__u64 context; /* In a frame that is no function's, twice the number of its type. */
	__u64 caller_frame, return_address;
};

#define V8_FRAME_WORDS_BELOW __builtin_offsetof(struct v8_frame_words, caller_frame)

/* The frames through which native code calls a function, or a constructor. */
static inline int v8_is_entry_marker(__u64 word)
{
	return word == 2 || word == 4;
}

/* A pointer to an object is its address plus one. */
static inline int v8_is_object(__u64 word)
{
	return (word & 7) == 1 && word >> 16 && !(word >> 47);
}

/* A string's type says what form it has. Its fields are a cons string's halves, and so on. */
enum {
	V8_FIRST_NONSTRING_TYPE = 128,
	V8_STRING_FORM_MASK = 7,
	V8_STRING_SEQUENTIAL = 0,
	V8_STRING_CONS = 1,
	V8_STRING_EXTERNAL = 2,
	V8_STRING_SLICED = 3,
	V8_STRING_THIN = 5,
	V8_STRING_ONE_BYTE = 8,
	V8_STRING_UNCACHED =
		16, /* Only a virtual call finds such an external string's characters. */
};

struct v8_string_words {
	__u64 map;
	__u32 hash, length;
	__u64 first, second;
};

struct v8_scope_words {
	__u64 map, flags, parameter_count, local_count;
};

/* Offsets in a function's ScopeInfo, or 0 for what it lacks. */
struct v8_scope_names {
	__u64 name, inferred_name;
};

/* Its parts follow one another, each only if the flags say so. A script has no name. */
static inline void v8_find_scope_names(const struct raw_v8_layout *layout,
				       const struct v8_scope_words *scope,
				       struct v8_scope_names *ret)
{
	enum {
		TYPE_MASK = 15,
		HAS_NAME = 3 << 12,
		HAS_INFERRED_NAME = 1 << 14
	};
	enum {
		LISTED_LOCALS_MAX = 74
	}; /* The names of more are in one hash table. */
	__u64 flags = layout->has_fixed_scope_head ? scope->flags : scope->flags >> 32;
	__u64 n_locals = scope->local_count >> 32;
	__u64 at = sizeof(*scope) + (layout->has_fixed_scope_head ? 16 : 0) +
		   8 * (n_locals + (n_locals > LISTED_LOCALS_MAX ? 1 : n_locals));

	ret->name = ret->inferred_name = 0;
	if ((flags & TYPE_MASK) != layout->function_scope)
		return;
	if (flags & HAS_NAME) {
		ret->name = at;
		at += 16;
	}
	if (flags & HAS_INFERRED_NAME)
		ret->inferred_name = at;
}

static inline __u64 v8_mix(__u64 a, __u64 b)
{
	a *= 0x9e3779b97f4a7c15;
	return (a ^ a >> 29) * 0xd6e8feb86659fd93 + b;
}

/* The hash covers two words, from this many bytes before an address. */
#define V8_CODE_HASH_BEFORE 12

static inline __u32 v8_hash_code(const __u64 words[2])
{
	return (__u32)(v8_mix(v8_mix(words[0], words[1]), 0) >> 32);
}
