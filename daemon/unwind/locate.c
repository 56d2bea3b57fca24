#include "unwind/locate.h"

/* A copy of a program's code is made in a few pieces at most. */
#define COPY_PIECES_MAX 64

static bool is_anonymous(const struct mapping *mapping)
{
	return !mapping->file || file_is_named(mapping->file, HUGE_PAGES_NAME) ||
	       (!file_is_backed(mapping->file) && !file_is_named(mapping->file, "[vdso]"));
}

/* Where a JIT keeps code that it writes through a second view. */
static bool is_shared_memory(const struct mapping *mapping)
{
	static const char memfd[] = "/memfd:";

	return mapping->perms & PERM_SHARED ||
	       strncmp(mapping->file->path->bytes, memfd, strlen(memfd)) == 0;
}

/* If @mapping has replaced a file's code, the rest of that file's image follows it. */
static const struct mapping *find_neighbour(const struct space *space,
					    const struct mapping *mapping)
{
	for (unsigned i = 0; i < COPY_PIECES_MAX; i++) {
		mapping = space_next(space, mapping->end);
		if (!mapping)
			break;
		if (!is_anonymous(mapping)) {
			if (mapping->offset == 0 || mapping->file->id.version == 0)
				break;
			/* A loader keeps the holes between segments inaccessible. */
			if (mapping->perms != 0)
				return mapping;
		}
	}
	return NULL;
}

static int enter_mapping(struct locator *locator, const struct mapping *mapping)
{
	const struct mapping *source = mapping;
	bool pending = false;

	locator->neighbour = NULL;
	locator->is_generated = is_anonymous(mapping);
	if (locator->is_generated)
		source = locator->neighbour = find_neighbour(locator->space, mapping);
	locator->table =
		source ? locator->source.table(locator->source.context, source->file, &pending)
		       : NULL;
	if (pending && locator->may_wait)
		return -EAGAIN;
	if (!locator->is_generated && !locator->table)
		locator->is_generated = is_shared_memory(mapping);
	locator->mapping = mapping;
	return 0;
}

int locate(struct locator *locator, uint64_t address, struct location *ret)
{
	static const struct rule unknown = { .kind = RULE_UNKNOWN };
	const struct mapping *mapping = locator->mapping;

	if (!mapping || address < mapping->start || address >= mapping->end) {
		mapping = space_find(locator->space, address);
		if (!mapping || !(mapping->perms & PERM_EXEC))
			return 0;
		int r = enter_mapping(locator, mapping);
		if (r < 0)
			return r;
	}

	const struct mapping *neighbour = locator->neighbour;
	struct unwind_table *table = locator->table;
	struct code_position position = { .offset = mapping->offset + (address - mapping->start) };

	if (!locator->is_generated) {
		ret->frame = (struct frame){ mapping->file, position.offset, FRAME_FILE };
	} else if (table &&
		   unwind_table_code_below(table, neighbour->offset, neighbour->perms & PERM_EXEC,
					   neighbour->start - address, &position)) {
		ret->frame = (struct frame){ neighbour->file, position.distance, FRAME_INFERRED };
	} else {
		ret->frame = (struct frame){ NULL, address, FRAME_ANONYMOUS };
		table = NULL;
	}
	ret->table = table;
	ret->rule = table ? unwind_table_rule(table, position.offset) : &unknown;
	return ret->rule ? 1 : -ENOMEM;
}
