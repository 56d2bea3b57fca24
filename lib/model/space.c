/*
 * A treap with counted nodes. A change first takes ownership of every node that it will touch,
 * by copying those that are shared. Only that step can fail, and it leaves the contents alone.
 */
#include "model/space.h"

#include "base/macro.h"

struct space_node {
	struct space_node *left, *right;
	uint32_t references;
	uint32_t priority : 31;
	bool has_line_start : 1; /* Some mapping in this subtree is not joined. */
	struct mapping mapping;
};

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

static struct space_node *node_new(const struct mapping *mapping)
{
	struct space_node *node = malloc(sizeof(*node));
	if (!node)
		return NULL;

	/* Priorities owe nothing to the mapped addresses, which the observed process chooses. */
	static _Thread_local uint64_t state;
	state = state * UINT64_C(6364136223846793005) + ((uintptr_t)&state | 1);
	*node = (struct space_node){ .references = 1,
				     .priority = state >> 33,
				     .mapping = *mapping };
	file_ref(mapping->file);
	stack_ref(mapping->stack);
	return node;
}

static struct space_node *node_ref(struct space_node *node)
{
	if (node)
		node->references++;
	return node;
}

static void node_unref(struct space_node *node)
{
	while (node && --node->references == 0) {
		struct space_node *right = node->right;

		node_unref(node->left);
		file_unref(node->mapping.file);
		stack_unref(node->mapping.stack);
		free(node);
		node = right;
	}
}

static bool own(struct space_node **link)
{
	struct space_node *shared = *link;

	if (shared->references == 1)
		return true;
	struct space_node *copy = node_new(&shared->mapping);
	if (!copy)
		return false;
	copy->priority = shared->priority;
	copy->has_line_start = shared->has_line_start;
	copy->left = node_ref(shared->left);
	copy->right = node_ref(shared->right);
	shared->references--;
	*link = copy;
	return true;
}

/* Owns the path to the mapping that starts at @start. Returns where it is, or would be, linked. */
static struct space_node **own_path(struct space_node **link, uint64_t start)
{
	while (*link) {
		if (!own(link))
			return NULL;
		if ((*link)->mapping.start == start)
			break;
		link = start < (*link)->mapping.start ? &(*link)->left : &(*link)->right;
	}
	return link;
}

static void count(struct space *space, const struct mapping *mapping, int sign)
{
	space->n_mappings += (size_t)sign;
	space->n_lines += mapping->joined ? 0 : (size_t)sign;
	space->bytes[mapping_kind(mapping)] += (mapping->end - mapping->start) * (uint64_t)sign;
}

static struct space_node *summarize(struct space_node *node)
{
	node->has_line_start = !node->mapping.joined ||
			       (node->left && node->left->has_line_start) ||
			       (node->right && node->right->has_line_start);
	return node;
}

/* After a change at @start, brings the nodes above it up to date, as far as that is needed. */
static bool summarize_path(struct space_node *node, const struct space_node *changed,
			   uint64_t start)
{
	if (!node || node == changed)
		return true;
	if (!summarize_path(start < node->mapping.start ? node->left : node->right, changed, start))
		return false;

	bool before = node->has_line_start;
	return summarize(node)->has_line_start != before;
}

static void split(struct space_node *tree, uint64_t start, struct space_node **below,
		  struct space_node **above)
{
	if (!tree) {
		*below = *above = NULL;
	} else if (tree->mapping.start < start) {
		split(tree->right, start, &tree->right, above);
		*below = summarize(tree);
	} else {
		split(tree->left, start, below, &tree->left);
		*above = summarize(tree);
	}
}

static struct space_node *merge(struct space_node *below, struct space_node *above)
{
	if (!below || !above)
		return below ? below : above;
	if (below->priority > above->priority) {
		below->right = merge(below->right, above);
		return summarize(below);
	}
	above->left = merge(below, above->left);
	return summarize(above);
}

/* The range must be free. */
static int insert(struct space *space, const struct mapping *mapping)
{
	struct space_node *node = own_path(&space->root, mapping->start) ? node_new(mapping) : NULL;
	if (!node)
		return -ENOMEM;

	struct space_node **link = &space->root;
	while (*link && (*link)->priority > node->priority) {
		(*link)->has_line_start |= !mapping->joined;
		link = mapping->start < (*link)->mapping.start ? &(*link)->left : &(*link)->right;
	}
	split(*link, mapping->start, &node->left, &node->right);
	*link = summarize(node);
	count(space, mapping, 1);
	return 0;
}

static int erase(struct space *space, uint64_t start)
{
	struct space_node **link = own_path(&space->root, start);
	if (!link || !*link || !own_path(&(*link)->left, start) ||
	    !own_path(&(*link)->right, start))
		return -ENOMEM;

	struct space_node *node = *link;
	*link = merge(take_ptr(&node->left), take_ptr(&node->right));
	if (!node->mapping.joined)
		summarize_path(space->root, *link, start);
	count(space, &node->mapping, -1);
	node_unref(node);
	return 0;
}

/* Changes the mapping at @start in a way that keeps its file, stack and place in the order. */
static int rewrite(struct space *space, uint64_t start, struct mapping changed)
{
	struct space_node **link = own_path(&space->root, start);
	if (!link || !*link)
		return -ENOMEM;

	bool was_joined = (*link)->mapping.joined;
	count(space, &(*link)->mapping, -1);
	(*link)->mapping = changed;
	count(space, &changed, 1);
	if (was_joined != changed.joined)
		summarize_path(space->root, summarize(*link), changed.start);
	return 0;
}

void space_done(struct space *space)
{
	node_unref(space->root);
	*space = (struct space){ 0 };
}

struct space space_copy(const struct space *space)
{
	node_ref(space->root);
	return *space;
}

const struct mapping *space_next(const struct space *space, uint64_t address)
{
	const struct mapping *best = NULL;

	for (const struct space_node *node = space->root; node;) {
		if (node->mapping.end <= address) {
			node = node->right;
			continue;
		}
		best = &node->mapping;
		if (best->start <= address)
			break;
		node = node->left;
	}
	return best;
}

const struct mapping *space_find(const struct space *space, uint64_t address)
{
	const struct mapping *mapping = space_next(space, address);

	return mapping && mapping->start <= address ? mapping : NULL;
}

/*
 * Follows a line through the mappings of @node that start at @from or above, moving *@end along.
 * Returns false once it has met the start of another line.
 */
static bool follow_line(const struct space_node *node, uint64_t from, uint64_t *end)
{
	for (; node; node = node->right) {
		if (node->mapping.start < from)
			continue;
		if (node->has_line_start &&
		    (!follow_line(node->left, from, end) || !node->mapping.joined))
			return false;
		*end = node->mapping.end;
	}
	return true;
}

uint64_t space_line_end(const struct space *space, const struct mapping *mapping)
{
	uint64_t end = mapping->end;

	follow_line(space->root, end, &end);
	return end;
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

int space_unmap(struct space *space, uint64_t start, uint64_t end)
{
	const struct mapping *mapping;
	int r = 0;

	while (r == 0 && start < end && (mapping = space_next(space, start)) &&
	       mapping->start <= end) {
		struct mapping old = *mapping;

		if (old.start >= start && old.end > end) {
			struct mapping rest = mapping_clip(&old, end, old.end);

			rest.joined = false;
			return old.start < end || old.joined ? rewrite(space, old.start, rest) : 0;
		}
		if (old.start >= start) {
			r = erase(space, old.start);
			continue;
		}
		r = rewrite(space, old.start, mapping_clip(&old, old.start, start));
		if (r == 0 && old.end > end) {
			struct mapping rest = mapping_clip(&old, end, old.end);

			return insert(space, &rest);
		}
	}
	return r;
}

/* The neighbour that holds @address, if one line could show it together with @mapping. */
static const struct mapping *find_like(const struct space *space, const struct mapping *mapping,
				       uint64_t address)
{
	const struct mapping *neighbour = space_find(space, address);

	if (neighbour && neighbour->perms == mapping->perms &&
	    mapping_same_pages(neighbour, mapping, address))
		return neighbour;
	return NULL;
}

/* A stack grows a page at a time, in steps that are not worth keeping apart. */
static bool should_absorb(const struct space *space, const struct mapping *neighbour,
			  const struct mapping *mapping)
{
	if (!neighbour || neighbour->file != mapping->file || neighbour->stack != mapping->stack)
		return false;
	return space->n_mappings >= SPACE_MAPPINGS_MAX ||
	       (mapping->call == CALL_STACK && neighbour->call == CALL_STACK);
}

int space_map(struct space *space, const struct mapping *mapping, bool joins_above)
{
	if (mapping->start >= mapping->end)
		return 0;
	int r = space_unmap(space, mapping->start, mapping->end);
	if (r < 0)
		return r;

	struct mapping fresh = *mapping;
	const struct mapping *below =
		fresh.joined ? find_like(space, &fresh, fresh.start - 1) : NULL;
	const struct mapping *above = joins_above ? find_like(space, &fresh, fresh.end) : NULL;
	bool has_above = above;
	struct mapping upper = above ? *above : fresh;

	fresh.joined = below;
	if (should_absorb(space, above, &fresh)) {
		upper.start = fresh.start;
		upper.offset = fresh.offset;
		upper.joined = fresh.joined;
		return rewrite(space, fresh.end, upper);
	}
	if (should_absorb(space, below, &fresh)) {
		struct mapping lower = *below;

		lower.end = fresh.end;
		r = rewrite(space, lower.start, lower);
	} else {
		r = insert(space, &fresh);
	}
	upper.joined = true;
	return r == 0 && has_above ? rewrite(space, upper.start, upper) : r;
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
