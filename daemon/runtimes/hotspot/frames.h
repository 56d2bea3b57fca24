/*
 * The frames of HotSpot's generated code on x86-64.
 *
 * An interpreted frame hangs from %rbp. A compiled one uses that register for anything, but has a
 * fixed size, and keeps its caller's %rbp just below its return address. Native code enters either
 * through the call stub.
 */
#pragma once

#include "runtimes/hotspot/blobs.h"
#include "runtimes/walk.h"

/* DWARF's numbers. */
enum {
	HOTSPOT_RAX = 0,
	HOTSPOT_RBX = 3,
	HOTSPOT_RDI = 5,
	HOTSPOT_RBP = 6,
	HOTSPOT_R11 = 11,
	HOTSPOT_R13 = 13,
};

/* How far below %rbp an interpreted frame has each. */
enum {
	HOTSPOT_CALLER_SP = 8,
	HOTSPOT_LAST_SP = 16, /* 0, except while it calls a Java method. */
	HOTSPOT_METHOD = 24,
	HOTSPOT_POOL_CACHE = 48,
	HOTSPOT_BYTECODE = 64,
	HOTSPOT_MONITORS = 72,
};

struct hotspot_walk {
	struct hotspot_jvm *jvm;
	const struct walk_question *question;
	bool is_out_of_stack; /* A word beyond the copy has been asked for. */
	bool is_blind;	      /* So has code that can no longer be read. */
};

enum hotspot_callee {
	HOTSPOT_CALLEE_NONE, /* The frame was interrupted. */
	HOTSPOT_CALLEE_JAVA,
	HOTSPOT_CALLEE_OTHER, /* A stub, or native code. */
};

enum hotspot_frame_kind {
	HOTSPOT_FRAME_BLOB,
	HOTSPOT_FRAME_INTERPRETED,
	HOTSPOT_FRAME_UNFINISHED, /* The interpreter is building it, or taking it down. */
	HOTSPOT_FRAME_CALL_STUB,
};

struct hotspot_frame {
	uint64_t pc, sp, fp;
	uint64_t pc_slot, fp_slot; /* Where the stack has them, or SLOT_UNCHANGED. */
	enum hotspot_callee callee;
	bool is_first;	  /* The question's registers are its own. */
	bool follows_gap; /* Frames may be missing between it and its callee. */

	/* hotspot_frame_identify() sets the rest. The last two are a blob's. */
	enum hotspot_frame_kind kind;
	bool is_at_call; /* Its pc is where a call of a Java method, or of the JVM, returns to. */
	enum hotspot_blob_kind blob_kind;
	struct hotspot_blob_header header;
};

/* 0 if the copy does not have it. */
uint64_t hotspot_stack_word(struct hotspot_walk *walk, uint64_t address);

/* 0 if it is not known. */
uint64_t hotspot_register(const struct hotspot_walk *walk, const struct hotspot_frame *frame,
			  unsigned number);

/* Whether there can be such a frame. A deoptimized one gets its original pc back. */
bool hotspot_frame_identify(struct hotspot_walk *walk, struct hotspot_frame *frame);

/* The stack pointer that an interpreted frame had when it called a Java method, or 0. */
uint64_t hotspot_frame_last_sp(struct hotspot_walk *walk, const struct hotspot_frame *frame);

static inline bool hotspot_frame_is_in(const struct hotspot_frame *frame,
				       enum hotspot_blob_kind kind)
{
	return frame->kind == HOTSPOT_FRAME_BLOB && frame->blob_kind == kind;
}
