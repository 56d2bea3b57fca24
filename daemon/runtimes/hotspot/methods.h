/* The names and line tables of Java methods, cached by the address of their Method. */
#pragma once

#include "base/slice.h"
#include "runtimes/hotspot/jvm.h"

/* In place of the index of a bytecode. */
#define HOTSPOT_NO_BYTECODE UINT32_MAX

struct hotspot_method {
	struct hotspot_lifetime lifetime;
	uint64_t alive_at; /* The time of a stack that had it. Its bytes can outlast it. */
	uint64_t address;
	uint64_t bytecodes, pool_cache; /* An interpreted frame points at both. */
	uint64_t version; /* Of its class. A later one can have all the same addresses. */
	uint16_t n_bytecodes, name_size, source_size, lines_size;
	char data[]; /* The name, the source, and the line table. */
};

/*
 * Lends the method that was at @address at the stack's time, until the next call; or NULL if that
 * is not certain. A cached one is read again if it has not been since @not_before.
 */
const struct hotspot_method *hotspot_method_at(struct hotspot_jvm *jvm, uint64_t address,
					       uint64_t not_before);

static inline struct slice hotspot_method_name(const struct hotspot_method *method)
{
	return (struct slice){ method->data, method->name_size };
}

static inline struct slice hotspot_method_source(const struct hotspot_method *method)
{
	return (struct slice){ method->data + method->name_size, method->source_size };
}

/* 0 if it is not known. */
uint32_t hotspot_method_line(const struct hotspot_jvm *jvm, const struct hotspot_method *method,
			     uint32_t bytecode_index);

void hotspot_methods_trim(struct hotspot_jvm *jvm);
