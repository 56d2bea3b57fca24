/* What is left of one call's pages. One line of /proc/PID/maps can consist of several. */
#pragma once

#include "event/event.h"

struct mapping {
	uint64_t start, end, offset;
	struct file *file;
	struct stack *stack;
	uint64_t born; /* CLOCK_MONOTONIC; if synthesized, when it was first seen. */
	uint32_t tid;
	uint8_t perms, call;
	bool joined; /* On one line with the mapping that ends where it starts. */
	bool synthesized : 1;
	bool uncertain : 1; /* See MAP_UNCERTAIN. */
};

enum mapping_kind {
	KIND_HEAP,
	KIND_STACK,
	KIND_ANONYMOUS,
	KIND_FILE,
	KIND_SHARED,
	KIND_CODE,
	KIND_COUNT,
};

enum mapping_kind mapping_kind(const struct mapping *mapping);
const char *mapping_kind_name(enum mapping_kind kind);

/* It holds addresses, and no memory that could be used. */
static inline bool mapping_is_reserved(const struct mapping *mapping)
{
	return !(mapping->perms & ~PERM_SHARED);
}

static inline uint64_t mapping_offset_at(const struct mapping *mapping, uint64_t address)
{
	return file_is_backed(mapping->file) ? mapping->offset + (address - mapping->start) : 0;
}

/* The part of @mapping that lies in a range which overlaps it. It borrows file and stack. */
struct mapping mapping_clip(const struct mapping *mapping, uint64_t start, uint64_t end);

/* Whether both would show the same page at @address, whatever their permissions. */
bool mapping_same_pages(const struct mapping *a, const struct mapping *b, uint64_t address);
