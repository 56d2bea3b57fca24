/* What BPF is told about a runtime, and what it reads of one with a stack. Both compilers see this.
 */
#pragma once

#include "bpf/records.h"

enum capture_kind {
	CAPTURE_NONE,
	CAPTURE_PYTHON,
	CAPTURE_JAVA,
	CAPTURE_NODE,
	CAPTURE_KIND_COUNT,
};

#define RAW_LAYOUT_WORDS 16

/* One build. Its addresses are as linked. */
struct raw_runtime {
	__u64 kind;
	__u64 code_offset, code_address; /* Where its code begins. */
	__u64 layout[RAW_LAYOUT_WORDS];	 /* A struct that belongs to its kind. */
};

#define RAW_CAPTURE_MAX (24 * 1024)

/* It comes just before the stack of the same thread, and is cut off after @size bytes. */
struct raw_capture {
	struct raw_header header;
	__u64 sp, pc; /* They tell which stack that is. */
	__u32 kind, size;
	__u8 bytes[RAW_CAPTURE_MAX];
};
