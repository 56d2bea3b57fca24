#include "answers/image.h"

#include "base/macro.h"

/* The kernel leaves holes between segments that are aligned to huge pages. */
#define HOLE_SIZE_MAX (4 * MIB)
#define PARTS_MAX 64

static const struct mapping *mapping_below(const struct space *space, const struct mapping *mapping)
{
	const struct mapping *below = space_find(space, mapping->start - 1);

	if (below || mapping->offset == 0)
		return below;
	SPACE_FOREACH_IN(space, saturating_sub(mapping->start, HOLE_SIZE_MAX), mapping->start, each)
		below = each;
	return below;
}

static bool is_private_part(const struct mapping *mapping, const struct file *file)
{
	return mapping && !(mapping->perms & PERM_SHARED) && file_same_backing(mapping->file, file);
}

/* In a small file several segments start at offset 0, but none that is read-only follows data. */
static bool continues(const struct mapping *lower, const struct mapping *upper)
{
	if (!is_private_part(lower, upper->file) || !is_private_part(upper, lower->file))
		return false;
	return upper->offset > 0 || (lower->offset == 0 &&
				     (!(lower->perms & PERM_WRITE) || (upper->perms & PERM_WRITE)));
}

struct load_span image_of(const struct space *space, const struct mapping *mapping)
{
	const struct mapping *part = mapping, *next;

	if (!file_is_backed(part->file)) {
		part = space_find(space, mapping->start - 1);
		if (!part || !file_is_backed(part->file) || !(part->perms & PERM_WRITE))
			return (struct load_span){ 0 };
	}
	for (size_t n = 0; n < PARTS_MAX && continues(next = mapping_below(space, part), part); n++)
		part = next;
	if (part->offset != 0)
		return (struct load_span){ 0 };

	uint64_t start = part->start;
	for (size_t n = 0; n < PARTS_MAX && !(part->perms & PERM_EXEC); n++) {
		next = space_next(space, part->end);
		if (!next || !continues(part, next) || next->start - part->end > HOLE_SIZE_MAX)
			return (struct load_span){ 0 };
		part = next;
	}
	return (struct load_span){ part->perms & PERM_EXEC ? part->file : NULL, start };
}
