/*
 * Where a build of V8 keeps what. Node.js exports much of that as v8dbg_ constants. The rest is
 * listed for each version that the tests have run against, and no other version is read.
 */
#pragma once

#include "bpf/v8-records.h"
#include "event/event.h"
#include "runtimes/image.h"

/* No field that is read lies further into its object. */
#define V8_OBJECT_WORDS 10

/* Arrays of all kinds have their length in the second word, and their elements after that. */
#define V8_ARRAY_LENGTH 8
#define V8_ARRAY_DATA 16

#define V8_SHARED_DATA 8
#define V8_INTERPRETER_DATA_BYTECODE 8
#define V8_SCRIPT_LINE_OFFSET 24

/* What has no constant. Offsets are in bytes. */
struct v8_version {
	uint32_t major, minor;
	uint32_t code_data, code_positions, code_start, code_flags, code_size;
	uint32_t bytecode_positions;
	uint32_t function_scope, initializer_kinds; /* These three as in struct raw_v8_layout. */
	bool has_fixed_scope_head;
	bool has_unsigned_offsets; /* In tables of source positions. */
	/* A hexadecimal digit for each bytecode: its size, and its size after the prefix Wide. */
	const char *bytecode_sizes, *wide_bytecode_sizes;
};

struct v8_layout {
	const struct v8_version *version;
	struct {
		uint32_t bytecode, code, debug_info, interpreter_data, scope_info;
		uint32_t script, shared;
	} type;
	uint32_t map_type, function_shared;
	uint32_t shared_name, shared_script, shared_flags;
	uint32_t script_name, script_source;
	uint32_t bytecode_data, stream_instructions;
	uint32_t baseline_kind, regexp_frame;
	uint32_t literals_index, inlinings_index; /* In deoptimization data. */
};

struct v8_release {
	uint32_t major, minor, build;
};

/* False if @image does not hold the V8 of Node.js. */
bool v8_release_read(const struct image *image, struct v8_release *ret);

/* Sets *@ret only if it returns RUNTIME_READ. */
enum runtime_state v8_layout_read(const struct image *image, struct v8_layout *ret);

struct raw_v8_layout v8_layout_for_capture(const struct v8_layout *layout);
