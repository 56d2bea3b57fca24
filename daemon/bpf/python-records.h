/* Where CPython keeps its frames, and how BPF reports them. Both compilers see this. */
#pragma once

#include "bpf/captures.h"

/* Offsets in the interpreter's structs, and sizes. Those that a version lacks are 0. */
struct python_offsets {
	__u16 runtime_interpreters, interpreter_next, interpreter_threads;
	__u16 thread_next, thread_id, thread_frame;
	__u16 thread_call, call_frame, call_previous; /* A call of the interpreter: a _PyCFrame. */
	__u16 frame_previous, frame_code, frame_instruction, frame_owner;
	__u16 code_name, code_file, code_first_line, code_lines, code_instructions;
	__u16 object_type, type_size, code_size;
	__u16 string_length, string_state, ascii_size, compact_size;
	__u16 bytes_length, bytes_data;
};

struct python_layout {
	__u64 runtime; /* _PyRuntime. */
	__u16 minor;
	struct python_offsets at;
};

_Static_assert(sizeof(struct python_layout) <= RAW_LAYOUT_WORDS * sizeof(__u64), "it must fit");

#define PYTHON_TEXT_MAX 1024
#define PYTHON_ALIGNMENT 4

/* A string's bytes within the capture. It could not be read if its width is 0. */
struct python_text {
	__u16 offset;
	__u16 size : 12, is_cut : 1;
	__u16 width : 3; /* Of a character: Latin-1, UCS-2 or UCS-4. */
};

enum python_entry_kind {
	PYTHON_FRAME,
	/* The frames since the last of these run in one native call of the interpreter. */
	PYTHON_CALL,
	PYTHON_ROOT, /* The chain has ended as it should. */
};

/* A capture is a list of these, leaf first. Texts that are new follow their entry. */
struct python_entry {
	__u16 kind, size;
	/* For a call: an address in its native frame, less the stack pointer. 0 if none is known.
	 */
	__u32 line_or_offset;
	struct python_text name, file;
};
