/* The interpreter is generated at start-up, as a row of codelets: about one for each bytecode. */
#pragma once

#include "runtimes/hotspot/jvm.h"

enum hotspot_codelet_kind {
	HOTSPOT_CODELET_OTHER,
	HOTSPOT_CODELET_ENTRY, /* It builds a method's frame. */
	HOTSPOT_CODELET_CALL,  /* It calls a Java method, or one returns to it. */
};

/* Returns 0, -EPROTO or -ENOMEM. */
int hotspot_interpreter_read(struct hotspot_jvm *jvm);

static inline bool hotspot_is_in_interpreter(const struct hotspot_jvm *jvm, uint64_t pc)
{
	return pc >= jvm->interpreter.start && pc < jvm->interpreter.end;
}

enum hotspot_codelet_kind hotspot_codelet_at(const struct hotspot_jvm *jvm, uint64_t pc);
