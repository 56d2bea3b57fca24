/*
 * A storm of calls lands at random places, so what costs is the branch that the CPU cannot foresee.
 * An entry therefore stays in its slot, and only a word that lists the slots in order changes. The
 * position of an address is the count of the ends below it, which needs no order at all.
 */
#include "model/tree.h"

#include <string.h>

#include "base/macro.h"

#define SLOTS 16
#define SLOT_BITS 4
#define SLOTS_IN_TURN UINT64_C(0xfedcba9876543210)

/* A split leaves this many on each side, and a merge as many free. */
#define FILL_MIN 4

struct tree_node {
	uint32_t references;
	uint8_t n, level;     /* A leaf has level 0. */
	uint16_t line_starts; /* By position: whether some mapping there is not joined. */
	uint64_t order;	      /* The slot at each position. The free ones come last. */
	uint64_t ends[SLOTS]; /* By slot: the highest end there, or UINT64_MAX if it is free. */
};

struct leaf {
	struct tree_node node;
	struct mapping mappings[SLOTS];
};

struct branch {
	struct tree_node node;
	struct tree_node *children[SLOTS];
};

static inline unsigned slot_at(const struct tree_node *node, unsigned position)
{
	return (node->order >> SLOT_BITS * position) % SLOTS;
}

static inline uint64_t end_at(const struct tree_node *node, unsigned position)
{
	return node->ends[slot_at(node, position)];
}

static inline struct mapping *mapping_at(const struct tree_node *node, unsigned position)
{
	return &((struct leaf *)node)->mappings[slot_at(node, position)];
}

static inline struct tree_node **child_at(const struct tree_node *node, unsigned position)
{
	return &((struct branch *)node)->children[slot_at(node, position)];
}

/* The position of the first entry that ends above @address; @node->n or more if there is none. */
static inline unsigned position_of(const struct tree_node *node, uint64_t address)
{
	unsigned above = 0;

#pragma GCC unroll 4
	for (const uint64_t *ends = node->ends; ends < node->ends + SLOTS; ends += 4) {
		unsigned some = (address < ends[0]) + (address < ends[1]) + (address < ends[2]) +
				(address < ends[3]);

		__asm__("" : "+r"(some)); /* Else the sums become one chain, and take turns. */
		above += some;
	}
	return SLOTS - above;
}

static size_t node_size(unsigned level)
{
	return level ? sizeof(struct branch) : sizeof(struct leaf);
}

static struct tree_node *node_new(unsigned level)
{
	struct tree_node *node = malloc(node_size(level));

	if (node) {
		*node = (struct tree_node){ .references = 1,
					    .level = level,
					    .order = SLOTS_IN_TURN };
		memset(node->ends, 0xff, sizeof(node->ends));
	}
	return node;
}

void tree_ref(struct tree_node *root)
{
	if (root)
		root->references++;
}

static void hold(const struct mapping *mapping)
{
	file_ref(mapping->file);
	stack_ref(mapping->stack);
}

static void release(const struct mapping *mapping)
{
	file_unref(mapping->file);
	stack_unref(mapping->stack);
}

void tree_unref(struct tree_node *root)
{
	if (!root || --root->references > 0)
		return;
	for (unsigned i = 0; i < root->n; i++) {
		if (root->level)
			tree_unref(*child_at(root, i));
		else
			release(mapping_at(root, i));
	}
	free(root);
}

static bool unshare(struct tree_node **link)
{
	struct tree_node *copy = malloc(node_size((*link)->level));
	if (!copy)
		return false;

	memcpy(copy, *link, node_size((*link)->level));
	copy->references = 1;
	for (unsigned i = 0; i < copy->n; i++) {
		if (copy->level)
			tree_ref(*child_at(copy, i));
		else
			hold(mapping_at(copy, i));
	}
	(*link)->references--;
	*link = copy;
	return true;
}

static inline bool own(struct tree_node **link)
{
	return (*link)->references == 1 || unshare(link);
}

const struct mapping *tree_next(const struct tree_node *root, uint64_t address)
{
	for (const struct tree_node *node = root; node;) {
		unsigned position = position_of(node, address);

		if (position >= node->n)
			break;
		if (node->level == 0)
			return mapping_at(node, position);
		node = *child_at(node, position);
	}
	return NULL;
}

/* Moves *@end through the joined mappings above it. Returns false once another line starts. */
static bool follow_line(const struct tree_node *node, uint64_t *end)
{
	for (unsigned from = position_of(node, *end); from < node->n;) {
		unsigned stop = from + __builtin_ctz((node->line_starts | 1U << node->n) >> from);

		if (stop > from)
			*end = end_at(node, stop - 1);
		if (stop < node->n &&
		    (node->level == 0 || !follow_line(*child_at(node, stop), end)))
			return false;
		from = stop + 1;
	}
	return true;
}

uint64_t tree_line_end(const struct tree_node *root, uint64_t end)
{
	if (root)
		follow_line(root, &end);
	return end;
}

/*
 * Makes room at @position of a node that is not full. The caller fills it, and summarizes it.
 */
static inline void open_position(struct tree_node *node, unsigned position)
{
	uint64_t before = (UINT64_C(1) << SLOT_BITS * position) - 1;
	uint64_t taken = node->order >> SLOT_BITS * (SLOTS - 1);

	node->order = (node->order & before) | taken << SLOT_BITS * position |
		      (node->order & ~before) << SLOT_BITS;
	node->line_starts += node->line_starts >> position << position;
	node->n++;
}

static inline void close_position(struct tree_node *node, unsigned position)
{
	uint64_t before = (UINT64_C(1) << SLOT_BITS * position) - 1;
	uint64_t freed = slot_at(node, position);

	node->ends[freed] = UINT64_MAX;
	node->order = (node->order & before) | (node->order >> SLOT_BITS & ~before) |
		      freed << SLOT_BITS * (SLOTS - 1);
	node->line_starts = (node->line_starts & ((1U << position) - 1)) |
			    node->line_starts >> (position + 1) << position;
	node->n--;
}

/* These two return whether anything has changed. */
static inline bool describe(struct tree_node *node, unsigned position, uint64_t end,
			    bool starts_line)
{
	uint64_t *slot = &node->ends[slot_at(node, position)], former_end = *slot;
	unsigned flipped = ((node->line_starts >> position & 1) ^ starts_line) << position;

	*slot = end;
	node->line_starts ^= flipped;
	return (former_end ^ end) | flipped;
}

static inline bool summarize_child(struct tree_node *node, unsigned position)
{
	const struct tree_node *child = *child_at(node, position);

	return describe(node, position, end_at(child, child->n - 1), child->line_starts != 0);
}

static inline void summarize_mapping(struct tree_node *leaf, unsigned position)
{
	const struct mapping *mapping = mapping_at(leaf, position);

	describe(leaf, position, mapping->end, !mapping->joined);
}

static inline void summarize_above(const struct tree_cursor *cursor)
{
	for (unsigned level = 1; level < cursor->height; level++)
		if (!summarize_child(cursor->steps[level].node, cursor->steps[level].position))
			break;
}

static void add_child(struct tree_node *node, unsigned position, struct tree_node *child)
{
	open_position(node, position);
	*child_at(node, position) = child;
	summarize_child(node, position);
}

static inline void add_mapping(struct tree_node *leaf, unsigned position,
			       const struct mapping *mapping)
{
	open_position(leaf, position);
	*mapping_at(leaf, position) = *mapping;
	summarize_mapping(leaf, position);
}

/* Appends the entries of @from, from @position on, to @to. */
static void move_entries(struct tree_node *from, unsigned position, struct tree_node *to)
{
	for (; position < from->n; close_position(from, position)) {
		if (from->level)
			add_child(to, to->n, *child_at(from, position));
		else
			add_mapping(to, to->n, mapping_at(from, position));
	}
}

int tree_seek(struct tree_cursor *cursor, struct tree_node **root, uint64_t address)
{
	cursor->root = root;
	cursor->mapping = NULL;
	cursor->height = *root ? (*root)->level + 1 : 0;

	for (struct tree_node **link = root; *link;) {
		if (!own(link))
			return -ENOMEM;

		struct tree_node *node = *link;
		unsigned position = position_of(node, address);
		if (node->level == 0) {
			cursor->steps[0] = (struct tree_step){ node, MIN(position, node->n) };
			cursor->mapping = position < node->n ? mapping_at(node, position) : NULL;
			break;
		}
		position = MIN(position, node->n - 1U);
		cursor->steps[node->level] = (struct tree_step){ node, position };
		link = child_at(node, position);
	}
	return 0;
}

const struct mapping *tree_previous(const struct tree_cursor *cursor)
{
	for (unsigned level = 0; level < cursor->height; level++) {
		const struct tree_node *node = cursor->steps[level].node;
		unsigned after = cursor->steps[level].position;

		if (after == 0)
			continue;
		for (; node->level > 0; after = node->n)
			node = *child_at(node, after - 1);
		return mapping_at(node, after - 1);
	}
	return NULL;
}

void tree_update(struct tree_cursor *cursor)
{
	summarize_mapping(cursor->steps[0].node, cursor->steps[0].position);
	summarize_above(cursor);
}

/* Splits the lowest node on the cursor's way whose parent has room, or else adds a level. */
static int split(struct tree_cursor *cursor)
{
	unsigned level = 0;

	while (level + 1 < cursor->height && cursor->steps[level + 1].node->n == SLOTS)
		level++;

	bool is_root = level + 1 == cursor->height;
	struct tree_node *added = node_new(level + is_root);
	if (!added)
		return -ENOMEM;
	if (is_root) {
		add_child(added, 0, *cursor->root);
		*cursor->root = added;
		return 0;
	}

	/* Near the insertion, so that a rising or falling run leaves well-filled nodes behind. */
	struct tree_step full = cursor->steps[level], parent = cursor->steps[level + 1];
	/* Only the last leaf takes an insertion behind its end, as a whole snapshot does. */
	unsigned kept = full.position == SLOTS ? SLOTS - 1
					       : CLAMP(full.position, FILL_MIN, SLOTS - FILL_MIN);
	move_entries(full.node, kept, added);
	summarize_child(parent.node, parent.position);
	add_child(parent.node, parent.position + 1, added);
	return 0;
}

int tree_insert(struct tree_cursor *cursor, const struct mapping *mapping)
{
	struct tree_step *leaf = &cursor->steps[0];

	if (cursor->height == 0) {
		*cursor->root = node_new(0);
		if (!*cursor->root)
			return -ENOMEM;
		*leaf = (struct tree_step){ *cursor->root, 0 };
		cursor->height = 1;
	}
	while (leaf->node->n == SLOTS)
		if (split(cursor) < 0 || tree_seek(cursor, cursor->root, mapping->start) < 0)
			return -ENOMEM;

	hold(mapping);
	add_mapping(leaf->node, leaf->position, mapping);
	summarize_above(cursor);
	cursor->mapping = mapping_at(leaf->node, leaf->position);
	return 0;
}

/*
 * Joins the children at @position and after it, if they fit. Without memory they just stay apart.
 */
static bool merge(struct tree_node *parent, unsigned position)
{
	if (position + 1 >= parent->n)
		return false;

	struct tree_node **lower = child_at(parent, position);
	struct tree_node **upper = child_at(parent, position + 1);
	if ((*lower)->n + (*upper)->n > SLOTS - FILL_MIN || !own(lower) || !own(upper))
		return false;
	move_entries(*upper, 0, *lower);
	free(*upper);
	close_position(parent, position + 1);
	summarize_child(parent, position);
	return true;
}

/* After a removal: drops empty nodes, merges small ones, and sheds roots with a single child. */
static void shrink(const struct tree_cursor *cursor)
{
	for (unsigned level = 1; level < cursor->height; level++) {
		struct tree_node *node = cursor->steps[level - 1].node;
		struct tree_step parent = cursor->steps[level];

		if (node->n == 0) {
			free(node);
			close_position(parent.node, parent.position);
			continue;
		}
		summarize_child(parent.node, parent.position);
		if (node->n < FILL_MIN && !merge(parent.node, parent.position) && parent.position)
			merge(parent.node, parent.position - 1);
	}
	for (struct tree_node *root; (root = *cursor->root) && root->n <= (root->level > 0);) {
		*cursor->root = root->n ? *child_at(root, 0) : NULL;
		tree_ref(*cursor->root);
		tree_unref(root);
	}
}

int tree_remove(struct tree_cursor *cursor)
{
	struct tree_step leaf = cursor->steps[0];
	uint64_t start = cursor->mapping->start;

	release(cursor->mapping);
	close_position(leaf.node, leaf.position);
	if (leaf.position == leaf.node->n || leaf.node->n < FILL_MIN) {
		shrink(cursor);
		return tree_seek(cursor, cursor->root, start);
	}
	summarize_above(cursor);
	cursor->mapping = mapping_at(leaf.node, leaf.position);
	return 0;
}
