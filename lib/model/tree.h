/*
 * Disjoint mappings in address order, as a B+ tree whose nodes are counted and can be shared. NULL
 * is the empty tree. It holds a reference to each mapping's file and stack.
 *
 * Whatever returns an int returns 0 or -ENOMEM, which leaves the tree sound and the cursor
 * unusable.
 */
#pragma once

#include "model/mapping.h"

/* Each level takes four times as many insertions to reach as the last. */
#define TREE_HEIGHT_MAX 32

struct tree_node;

/* A place at which the tree may be changed. A change by other means makes it unusable. */
struct tree_cursor {
	struct mapping *mapping; /* NULL behind the last. */
	struct tree_node **root;
	unsigned height;
	struct tree_step {
		struct tree_node *node;
		unsigned position;
	} steps[TREE_HEIGHT_MAX]; /* The leaf first. */
};

void tree_ref(struct tree_node *root);
void tree_unref(struct tree_node *root);

/* The first mapping that ends above @address, or NULL. */
const struct mapping *tree_next(const struct tree_node *root, uint64_t address);

/* Goes on from the @end of a mapping for as long as the next one is joined. O(log n). */
uint64_t tree_line_end(const struct tree_node *root, uint64_t end);

/* Goes to the first mapping that ends above @address, and copies the shared nodes on the way. */
int tree_seek(struct tree_cursor *cursor, struct tree_node **root, uint64_t address);

const struct mapping *tree_previous(const struct tree_cursor *cursor);

/* Must follow a change to the cursor's mapping, which has to keep its place in the order. */
void tree_update(struct tree_cursor *cursor);

/* Adds a copy before the cursor, which is then at the copy. */
int tree_insert(struct tree_cursor *cursor, const struct mapping *mapping);

/* Leaves the cursor at the next mapping. After -ENOMEM too, this one is gone. */
int tree_remove(struct tree_cursor *cursor);
