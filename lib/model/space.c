/*
 * A treap with counted nodes. A change goes down once, and takes ownership of each node on the way
 * by copying those that are shared. Copying leaves the contents alone, so it can fail at any point.
 */
#include "model/space.h"

#include "base/macro.h"

struct space_node {
	union {
		struct {
			struct space_node *left, *right;
		};
		struct space_node *child[2]; /* For choosing without a branch. */
	};
	uint32_t references;
	uint32_t priority;
	bool has_line_start; /* Some mapping in this subtree is not joined. */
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
				     .priority = state >> 32,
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

static bool unshare_node(struct space_node **link)
{
	struct space_node *shared = *link;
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

static inline bool own(struct space_node **link)
{
	return (*link)->references == 1 || unshare_node(link);
}

static void count(struct space *space, const struct mapping *mapping, int sign)
{
	space->n_mappings += (size_t)sign;
	space->n_lines += mapping->joined ? 0 : (size_t)sign;
	space->bytes[mapping_kind(mapping)] += (mapping->end - mapping->start) * (uint64_t)sign;
}

/* 0 or 1, for combining without a branch. */
static inline int has_line_start(const struct space_node *node)
{
	static const struct space_node none;

	return (node ? node : &none)->has_line_start;
}

static inline struct space_node *summarize(struct space_node *node)
{
	node->has_line_start =
		(!node->mapping.joined) | has_line_start(node->left) | has_line_start(node->right);
	return node;
}

/* The edges at which they meet must be owned. */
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
	const struct space_node *best = NULL;

	for (const struct space_node *node = space->root; node;) {
		bool is_below = node->mapping.end <= address;

		if (address - node->mapping.start < node->mapping.end - node->mapping.start)
			return &node->mapping;
		best = is_below ? best : node;
		node = node->child[is_below];
	}
	return best ? &best->mapping : NULL;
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

/* The links that lead down to a change. The odds that a treap grows this deep are below 2^-100. */
#define DEPTH_MAX 160

struct path {
	struct space_node **links[DEPTH_MAX];
	size_t depth;
};

static bool path_enter(struct path *path, struct space_node **link)
{
	if (path->depth == DEPTH_MAX || !own(link))
		return false;
	path->links[path->depth++] = link;
	return true;
}

/* Brings the nodes on the path up to date: all from @depth down, and the others as far as needed.
 */
static void path_summarize(struct path *path, size_t depth)
{
	while (path->depth > 0) {
		struct space_node *node = *path->links[--path->depth];
		bool before = node->has_line_start;

		if (summarize(node)->has_line_start == before && path->depth <= depth)
			break;
	}
}

struct cutting {
	struct space *space;
	uint64_t start, end;
	struct mapping *straddler; /* It reaches beyond both ends, and is left to the caller. */
};

static int cut(struct cutting *cutting, struct space_node **link)
{
	if (!*link)
		return 0;
	if (!own(link))
		return -ENOMEM;

	struct space_node *node = *link;
	struct mapping *mapping = &node->mapping;
	bool keeps_below = mapping->start<cutting->start, keeps_above = mapping->end> cutting->end;
	int r = keeps_below ? 0 : cut(cutting, &node->left);
	if (r == 0 && !keeps_above)
		r = cut(cutting, &node->right);

	if (r < 0 || mapping->end <= cutting->start || mapping->start > cutting->end) {
		/* It is out of reach. */
	} else if (keeps_below && keeps_above) {
		cutting->straddler = mapping;
	} else if (keeps_below) {
		resize(cutting->space, mapping, mapping->start, cutting->start);
	} else if (keeps_above) {
		resize(cutting->space, mapping, cutting->end, mapping->end);
		set_joined(cutting->space, mapping, false);
	} else {
		*link = merge(take_ptr(&node->left), take_ptr(&node->right));
		count(cutting->space, mapping, -1);
		node_unref(node);
		return 0;
	}
	summarize(node);
	return r;
}

int space_unmap(struct space *space, uint64_t start, uint64_t end)
{
	struct cutting cutting = { space, start, end };
	struct space_node **link = &space->root;
	struct path path;

	if (start >= end)
		return 0;
	for (path.depth = 0;
	     *link && (((*link)->mapping.end <= start) | ((*link)->mapping.start > end));
	     link = &(*link)->child[(*link)->mapping.start < start])
		if (!path_enter(&path, link))
			return -ENOMEM;

	int r = cut(&cutting, link);
	path_summarize(&path, path.depth);
	if (r < 0 || !cutting.straddler)
		return r;

	struct mapping rest = mapping_clip(cutting.straddler, end, UINT64_MAX);
	resize(space, cutting.straddler, cutting.straddler->start, start);
	return space_map(space, &rest, false);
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

/* Returns -EEXIST, and changes nothing, if the range is not free. */
static int place_between(struct space *space, const struct mapping *mapping, bool joins_above,
			 struct mapping *below, struct mapping *above, struct space_node **link)
{
	if ((below && below->end > mapping->start) || (above && above->start < mapping->end))
		return -EEXIST;

	bool joins_below = below && mapping->joined && is_like(below, mapping, mapping->start);
	joins_above = above && joins_above && is_like(above, mapping, mapping->end);
	if (joins_above && should_absorb(space, above, mapping)) {
		resize(space, above, mapping->start, above->end);
		set_joined(space, above, joins_below);
		return 0;
	}
	if (joins_below && should_absorb(space, below, mapping)) {
		resize(space, below, below->start, mapping->end);
	} else {
		*link = node_new(mapping);
		if (!*link)
			return -ENOMEM;
		(*link)->mapping.joined = joins_below;
		count(space, &summarize(*link)->mapping, 1);
	}
	if (joins_above)
		set_joined(space, above, true);
	return 0;
}

/* Rotates a new leaf up to where its priority belongs. */
static void raise_leaf(struct path *path, struct space_node *leaf)
{
	while (path->depth > 0 && leaf->priority > (*path->links[path->depth - 1])->priority) {
		struct space_node **link = path->links[--path->depth], *parent = *link;
		bool side = parent->right == leaf;

		parent->child[side] = leaf->child[!side];
		leaf->child[!side] = summarize(parent);
		*link = summarize(leaf);
	}
}

static int place(struct space *space, const struct mapping *mapping, bool joins_above)
{
	/* Both neighbours lie on the way down: by the side taken, the last depth, plus 1. */
	size_t turns[2] = { 0 };
	struct space_node **link = &space->root;
	struct path path;

	for (path.depth = 0; *link;) {
		if (!path_enter(&path, link))
			return -ENOMEM;
		bool side = (*link)->mapping.start <= mapping->start;
		turns[side] = path.depth;
		link = &(*link)->child[side];
	}
	struct mapping *above = turns[0] ? &(*path.links[turns[0] - 1])->mapping : NULL;
	struct mapping *below = turns[1] ? &(*path.links[turns[1] - 1])->mapping : NULL;

	int r = place_between(space, mapping, joins_above, below, above, link);
	if (r < 0)
		return r;
	if (*link)
		raise_leaf(&path, *link);
	path_summarize(&path, joins_above && above ? turns[0] - 1 : path.depth);
	return 0;
}

int space_map(struct space *space, const struct mapping *mapping, bool joins_above)
{
	if (mapping->start >= mapping->end)
		return 0;

	int r = place(space, mapping, joins_above);
	if (r != -EEXIST)
		return r;
	r = space_unmap(space, mapping->start, mapping->end);
	return r < 0 ? r : place(space, mapping, joins_above);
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
