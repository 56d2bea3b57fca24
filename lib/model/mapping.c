#include "model/mapping.h"

#include "base/macro.h"

enum mapping_kind mapping_kind(const struct mapping *mapping)
{
	if (mapping->perms & PERM_EXEC)
		return KIND_CODE;
	if (mapping->perms & PERM_SHARED)
		return KIND_SHARED;
	if (!mapping->file)
		return KIND_ANONYMOUS;
	if (file_is_backed(mapping->file))
		return KIND_FILE;
	if (file_is_named(mapping->file, "[heap]"))
		return KIND_HEAP;
	return file_is_named(mapping->file, "[stack]") ? KIND_STACK : KIND_ANONYMOUS;
}

const char *mapping_kind_name(enum mapping_kind kind)
{
	static const char *const names[KIND_COUNT] = {
		[KIND_HEAP] = "heap", [KIND_STACK] = "stack",	[KIND_ANONYMOUS] = "anonymous",
		[KIND_FILE] = "file", [KIND_SHARED] = "shared", [KIND_CODE] = "code",
	};

	return names[kind];
}

struct mapping mapping_clip(const struct mapping *mapping, uint64_t start, uint64_t end)
{
	struct mapping part = *mapping;

	if (start > part.start) {
		part.offset = mapping_offset_at(mapping, start);
		part.start = start;
		part.joined = false;
	}
	part.end = MIN(part.end, end);
	return part;
}

bool mapping_same_pages(const struct mapping *a, const struct mapping *b, uint64_t address)
{
	return !((a->perms ^ b->perms) & PERM_SHARED) && file_same_backing(a->file, b->file) &&
	       mapping_offset_at(a, address) == mapping_offset_at(b, address);
}
