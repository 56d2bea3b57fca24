#include "model/space.h"

#include "base/macro.h"
#include "model/tree.h"

void space_done(struct space *space)
{
	tree_unref(space->root);
	*space = (struct space){ 0 };
}

struct space space_copy(const struct space *space)
{
	tree_ref(space->root);
	return *space;
}

const struct mapping *space_next(const struct space *space, uint64_t address)
{
	return tree_next(space->root, address);
}

const struct mapping *space_find(const struct space *space, uint64_t address)
{
	const struct mapping *mapping = space_next(space, address);

	return mapping && mapping->start <= address ? mapping : NULL;
}

uint64_t space_line_end(const struct space *space, const struct mapping *mapping)
{
	return tree_line_end(space->root, mapping->end);
}

bool space_next_line(const struct space *space, uint64_t address, struct mapping *ret)
{
	const struct mapping *first = space_next(space, address), *part;
	if (!first)
		return false;

	struct mapping line = *first;
	while ((part = space_next(space, line.end)) && part->joined) {
		/* A label belongs to the line, though the kernel gave it to one part only. */
		struct file *file = line.file ? line.file : part->file;

		if (part->born < line.born)
			line = *part;
		line.file = file;
		line.end = part->end;
	}
	line.start = first->start;
	line.offset = first->offset;
	line.joined = false;
	*ret = line;
	return true;
}

uint64_t space_total_bytes(const struct space *space)
{
	uint64_t total = 0;

	for (int kind = 0; kind < KIND_COUNT; kind++)
		total += space->bytes[kind];
	return total;
}

uint64_t space_measure(const struct space *space, uint64_t *start, uint64_t *end)
{
	uint64_t bytes = 0, reached = *start;

	while (reached < *end) {
		const struct mapping *mapping = space_next(space, reached);
		if (!mapping || mapping->start >= *end)
			break;

		uint64_t from = MAX(mapping->start, reached);
		if (bytes == 0)
			*start = from;
		reached = MIN(mapping->end, *end);
		bytes += reached - from;
	}
	if (bytes)
		*end = reached;
	return bytes;
}

static void count(struct space *space, const struct mapping *mapping, int sign)
{
	space->n_mappings += (size_t)sign;
	space->n_lines += mapping->joined ? 0 : (size_t)sign;
	space->bytes[mapping_kind(mapping)] += (mapping->end - mapping->start) * (uint64_t)sign;
}

static void set_joined(struct space *space, struct mapping *mapping, bool joined)
{
	space->n_lines += (size_t)mapping->joined - (size_t)joined;
	mapping->joined = joined;
}

/* Gives a mapping other bounds, which keep its place in the order. */
static void resize(struct space *space, struct mapping *mapping, uint64_t start, uint64_t end)
{
	space->bytes[mapping_kind(mapping)] += (end - start) - (mapping->end - mapping->start);
	mapping->offset = mapping_offset_at(mapping, start);
	mapping->start = start;
	mapping->end = end;
}

/* Takes a range out of the middle of the mapping at @cursor. */
static int punch(struct space *space, struct tree_cursor *cursor, uint64_t start, uint64_t end)
{
	struct mapping *mapping = cursor->mapping, rest = mapping_clip(mapping, end, UINT64_MAX);

	resize(space, mapping, mapping->start, start);
	tree_update(cursor);
	int r = tree_seek(cursor, &space->root, start);
	if (r == 0)
		r = tree_insert(cursor, &rest);
	if (r == 0)
		count(space, &rest, 1);
	return r;
}

/* Frees a range. @cursor is at the first mapping that ends above @start, before and after. */
static int clear(struct space *space, struct tree_cursor *cursor, uint64_t start, uint64_t end)
{
	struct mapping *mapping = cursor->mapping;
	int r = 0;

	if (mapping && mapping->start < start && mapping->end > end) {
		r = punch(space, cursor, start, end);
	} else if (mapping && mapping->start < start) {
		resize(space, mapping, mapping->start, start);
		tree_update(cursor);
		r = tree_seek(cursor, &space->root, start);
	}
	while (r == 0 && (mapping = cursor->mapping) && mapping->end <= end) {
		count(space, mapping, -1);
		r = tree_remove(cursor);
	}
	if (r < 0 || !mapping)
		return r;
	if (mapping->start < end)
		resize(space, mapping, end, mapping->end);
	set_joined(space, mapping, false);
	tree_update(cursor);
	return 0;
}

int space_unmap(struct space *space, uint64_t start, uint64_t end)
{
	struct tree_cursor cursor;

	if (start >= end)
		return 0;
	int r = tree_seek(&cursor, &space->root, start);
	return r < 0 ? r : clear(space, &cursor, start, end);
}

/* Whether one line could show both, which meet at @address. */
static bool is_like(const struct mapping *neighbour, const struct mapping *mapping,
		    uint64_t address)
{
	return (neighbour->start == address || neighbour->end == address) &&
	       neighbour->perms == mapping->perms &&
	       mapping_same_pages(neighbour, mapping, address);
}

/* A stack grows a page at a time, in steps that are not worth keeping apart. */
static bool should_absorb(const struct space *space, const struct mapping *neighbour,
			  const struct mapping *mapping)
{
	if (neighbour->file != mapping->file || neighbour->stack != mapping->stack)
		return false;
	return space->n_mappings >= SPACE_MAPPINGS_MAX ||
	       (mapping->call == CALL_STACK && neighbour->call == CALL_STACK);
}

/* Lets the mapping that ends where @mapping starts take over its pages. */
static int extend_below(struct space *space, const struct mapping *mapping, bool joins_above)
{
	struct tree_cursor cursor;

	int r = tree_seek(&cursor, &space->root, mapping->start - 1);
	if (r < 0)
		return r;
	resize(space, cursor.mapping, cursor.mapping->start, mapping->end);
	tree_update(&cursor);
	if (!joins_above)
		return 0;
	r = tree_seek(&cursor, &space->root, mapping->end);
	if (r < 0)
		return r;
	set_joined(space, cursor.mapping, true);
	tree_update(&cursor);
	return 0;
}

int space_map(struct space *space, const struct mapping *mapping, bool joins_above)
{
	struct tree_cursor cursor;

	if (mapping->start >= mapping->end)
		return 0;
	int r = tree_seek(&cursor, &space->root, mapping->start);
	if (r == 0 && cursor.mapping && cursor.mapping->start < mapping->end)
		r = clear(space, &cursor, mapping->start, mapping->end);
	if (r < 0)
		return r;

	const struct mapping *below = mapping->joined ? tree_previous(&cursor) : NULL;
	struct mapping *above = joins_above ? cursor.mapping : NULL, added = *mapping;

	added.joined = below && is_like(below, mapping, mapping->start);
	joins_above = above && is_like(above, mapping, mapping->end);
	if (joins_above && should_absorb(space, above, mapping)) {
		resize(space, above, mapping->start, above->end);
		set_joined(space, above, added.joined);
		tree_update(&cursor);
		return 0;
	}
	if (added.joined && should_absorb(space, below, mapping))
		return extend_below(space, mapping, joins_above);

	if (joins_above) {
		set_joined(space, above, true);
		tree_update(&cursor);
	}
	r = tree_insert(&cursor, &added);
	if (r == 0)
		count(space, &added, 1);
	return r;
}

int space_protect(struct space *space, const struct mapping *mapping, bool joins_above)
{
	for (uint64_t at = mapping->start; at < mapping->end;) {
		const struct mapping *old = space_next(space, at);
		struct mapping part = mapping_clip(mapping, at, mapping->end);

		if (old && old->start > at) {
			part.end = MIN(part.end, old->start);
		} else if (old) {
			if (mapping_same_pages(old, mapping, at))
				part = mapping_clip(old, at, mapping->end);
			part.end = MIN(part.end, old->end);
			part.perms = mapping->perms;
			part.file = mapping->file;
		}
		part.joined = at > mapping->start || mapping->joined;
		at = part.end;

		_cleanup_(stack_unrefp) _unused_ struct stack *held = stack_ref(part.stack);
		int r = space_map(space, &part, at == mapping->end && joins_above);
		if (r < 0)
			return r;
	}
	return 0;
}

int space_move(struct space *space, const struct event_move *move)
{
	if (move->start >= move->end || move->to + (move->end - move->start) < move->to)
		return 0;

	_cleanup_(space_done) struct space before = space_copy(space);
	int r = move->keeps_source ? 0 : space_unmap(space, move->start, move->end);
	if (r < 0)
		return r;
	SPACE_FOREACH_IN(&before, move->start, move->end, mapping) {
		struct mapping part = mapping_clip(mapping, move->start, move->end);

		part.joined = part.joined && part.start > move->start;
		part.start += move->to - move->start;
		part.end += move->to - move->start;
		r = space_map(space, &part, false);
		if (r < 0)
			return r;
	}
	return 0;
}

int space_carry_notes(struct space *notes, const struct space *space, const struct event_move *move)
{
	int r = 0;

	SPACE_FOREACH_IN(space, move->start, move->end, mapping) {
		uint64_t start = MAX(mapping->start, move->start),
			 end = MIN(mapping->end, move->end);
		const struct event_move part = { start, end, move->to + (start - move->start),
						 move->keeps_source };

		r = r ?: space_unmap(notes, part.to, part.to + (end - start)) ?: space_move(notes, &part);
	}
	return r;
}

static bool is_identical(const struct mapping *a, const struct mapping *b)
{
	return a->start == b->start && a->end == b->end && a->offset == b->offset &&
	       a->file == b->file && a->stack == b->stack && a->born == b->born &&
	       a->tid == b->tid && a->perms == b->perms && a->call == b->call &&
	       a->joined == b->joined && a->synthesized == b->synthesized &&
	       a->uncertain == b->uncertain;
}

/* The first mapping of @space from @address on that @other does not have, or NULL. */
static const struct mapping *next_missing(const struct space *space, const struct space *other,
					  uint64_t address)
{
	SPACE_FOREACH_IN(space, address, UINT64_MAX, mapping) {
		const struct mapping *twin = space_next(other, mapping->start);

		if (!twin || !is_identical(mapping, twin))
			return mapping;
	}
	return NULL;
}

int space_share(struct space *space, const struct space *relative)
{
	/* Each change copies a node, so with more of them little would stay shared. */
	size_t changes_left = space->n_mappings / 4;
	_cleanup_(space_done) struct space shared = space_copy(relative);
	struct tree_cursor cursor;

	for (const struct mapping *each = next_missing(relative, space, 0); each;
	     each = next_missing(relative, space, each->end)) {
		if (changes_left-- == 0)
			return 0;
		if (tree_seek(&cursor, &shared.root, each->start) < 0 || tree_remove(&cursor) < 0)
			return -ENOMEM;
	}
	for (const struct mapping *each = next_missing(space, relative, 0); each;
	     each = next_missing(space, relative, each->end)) {
		if (changes_left-- == 0)
			return 0;
		if (tree_seek(&cursor, &shared.root, each->start) < 0 ||
		    tree_insert(&cursor, each) < 0)
			return -ENOMEM;
	}

	struct tree_node *own = space->root;
	space->root = shared.root;
	shared.root = own;
	return 1;
}
