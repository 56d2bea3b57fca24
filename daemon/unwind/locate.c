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

static struct unwind_table *table_of(const struct locator *locator, struct file *file,
				     bool *pending)
{
	struct unwind_table *table = locator->source.table(locator->source.context, file, pending);

	return table && unwind_table_architecture(table) == locator->machine ? table : NULL;
}

/* Returns whether something is still being read. */
static bool enter_file(struct locator *locator, const struct mapping *mapping)
{
	bool pending = false;

	locator->file = mapping->file;
	locator->offset = mapping->offset;
	locator->table = table_of(locator, mapping->file, &pending);
	locator->is_generated = !locator->table && is_shared_memory(mapping);
	if (pending || locator->is_generated || !file_is_backed(mapping->file))
		return pending;
	if (locator->table ? layout_has_code(unwind_table_layout(locator->table), mapping->offset,
					     mapping->end - mapping->start)
			   : mapping->file->id.version)
		return false;

	const struct elf_member *member = locator->source.member(
		locator->source.context, locator->process, mapping, &pending);
	if (member) {
		locator->file = member->file;
		locator->offset -= member->offset;
		locator->table = table_of(locator, member->file, &pending);
	}
	return pending;
}

static int enter_mapping(struct locator *locator, const struct mapping *mapping)
{
	bool pending = false;

	locator->mapping = locator->neighbour = NULL;
	if (is_anonymous(mapping)) {
		locator->is_generated = true;
		locator->neighbour = find_neighbour(&locator->process->memory->space, mapping);
		locator->table = locator->neighbour
					 ? table_of(locator, locator->neighbour->file, &pending)
					 : NULL;
	} else {
		pending = enter_file(locator, mapping);
	}
	if (pending && locator->may_wait)
		return -EAGAIN;
	locator->mapping = mapping;
	return 0;
}

const struct mapping *locate_mapping(const struct locator *locator, uint64_t address)
{
	const struct mapping *mapping = locator->mapping;

	if (!mapping || address < mapping->start || address >= mapping->end)
		mapping = space_find(&locator->process->memory->space, address);
	return mapping && mapping->perms & PERM_EXEC ? mapping : NULL;
}

/* A runtime can list code that it has mapped from a file of its own format. */
static bool is_in_jit_map(const struct locator *locator, uint64_t address)
{
	return !locator->file->id.version && space_find(&locator->process->memory->jit, address);
}

int locate(struct locator *locator, uint64_t address, struct location *ret)
{
	static const struct rule unknown = { .kind = RULE_UNKNOWN };
	const struct mapping *mapping = locate_mapping(locator, address);

	if (!mapping)
		return 0;
	int r = mapping == locator->mapping ? 0 : enter_mapping(locator, mapping);
	if (r < 0)
		return r;

	const struct mapping *neighbour = locator->neighbour;
	struct unwind_table *table = locator->table;
	struct code_position position = { .offset = locator->offset + (address - mapping->start) };

	if (!locator->is_generated && !is_in_jit_map(locator, address)) {
		ret->frame = (struct frame){ locator->file, position.offset, FRAME_FILE };
	} else if (neighbour && table &&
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
