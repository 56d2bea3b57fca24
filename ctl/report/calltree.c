#include "report/calltree.h"

#include <string.h>

#include "report/time-sums.h"

#define NODES_BUILT_MAX 600000
#define NODES_SHOWN_MAX 30000U
#define ROWS_MAX 100000U
#define RUNS_MIN 24 /* Detail in stacks is given up before more detail in time is. */
#define OTHER "[other]"

struct node {
	uint32_t parent, function;
	const struct profile_function *line; /* The heaviest, or NULL. */
	uint64_t line_weight;
	float share;	      /* Of its profile's weight; the sum, if in both. */
	uint32_t shown;	      /* Its number on the page; 0 for the root, or if it is cut. */
	uint32_t shown_other; /* That of its "[other]" child, or 0. */
};

struct stack_end {
	uint32_t node, function;
	bool is_whole; /* Else the node is only an ancestor, since the tree was full. */
};

struct shown_node {
	uint32_t parent;
	const struct profile_function *function;
};

/* Parents come before their children, and weigh at least as much. */
struct tree {
	ARRAY(struct node) nodes;
	struct idmap children;		/* By parent and function, the node's index. */
	struct idmap lines;		/* By node and line, the weight in the profile at hand. */
	struct profile functions;	/* Those of both profiles, matched by name. */
	ARRAY(struct stack_end) leaves; /* Of each stack; the baseline's come last. */
	ARRAY(struct shown_node) shown; /* The nodes on the page. */
	struct idmap strays;		/* By "[other]" and function, the number on the page. */
	size_t strays_max;
	struct time_sums rows, baseline_rows;
	bool cut;
};

static void tree_done(struct tree *tree)
{
	free(tree->nodes.items);
	idmap_done(&tree->children);
	idmap_done(&tree->lines);
	profile_done(&tree->functions);
	free(tree->leaves.items);
	free(tree->shown.items);
	idmap_done(&tree->strays);
	time_sums_done(&tree->rows);
	time_sums_done(&tree->baseline_rows);
}

static const struct profile_function *function_of(const struct tree *tree, uint32_t number)
{
	return tree->functions.functions.items[number];
}

/* Returns 0 when out of memory. */
static uint32_t child_of(struct tree *tree, uint32_t parent, uint32_t function)
{
	uint64_t key = (uint64_t)parent << 32 | function;
	uint64_t index = idmap_get_number(&tree->children, key);
	if (index)
		return (uint32_t)index;

	index = tree->nodes.n;
	if (array_push(&tree->nodes, (struct node){ parent, function }) < 0 ||
	    idmap_put_number(&tree->children, key, index) < 0)
		return 0;
	return (uint32_t)index;
}

static int weigh_line(struct tree *tree, uint32_t index, const struct profile_function *line,
		      uint64_t weight)
{
	struct node *node = &tree->nodes.items[index];
	uint64_t key = (uint64_t)index << 32 | line->index;
	uint64_t sum = idmap_get_number(&tree->lines, key) + weight;
	const struct profile_function *function = function_of(tree, node->function);
	bool has_moved =
		profile_is_of_language(line->object) && strcmp(line->file, function->file) != 0;

	if (sum > node->line_weight && !has_moved) {
		node->line = line;
		node->line_weight = sum;
	}
	return idmap_put_number(&tree->lines, key, sum);
}

static int add_stack(struct tree *tree, const struct profile *profile,
		     const struct profile_stack *stack, const uint32_t *numbers, float share)
{
	struct stack_end end = { 0, stack->depth ? numbers[stack->functions[0]] : 0, true };

	for (size_t i = stack->depth; i > 0; i--) {
		uint32_t function = numbers[stack->functions[i - 1]];

		if (tree->nodes.n >= NODES_BUILT_MAX &&
		    !idmap_get_number(&tree->children, (uint64_t)end.node << 32 | function)) {
			end.is_whole = false;
			break;
		}
		end.node = child_of(tree, end.node, function);
		if (!end.node ||
		    weigh_line(tree, end.node, profile->functions.items[stack->functions[i - 1]],
			       stack->count) < 0)
			return -ENOMEM;
		tree->nodes.items[end.node].share += share;
	}
	return array_push(&tree->leaves, end);
}

/*
 * Gives each line of @profile the number of its function in the tree. As in `top`, one of the
 * baseline may be matched with a function that has moved to another directory.
 */
static int number_functions(struct tree *tree, const struct profile *profile, uint32_t *numbers)
{
	_cleanup_(profile_done) struct profile own = { 0 };
	int r = 0;

	for (size_t i = 0; r == 0 && i < profile->functions.n; i++)
		r = profile_add_like(&own, profile->functions.items[i], &numbers[i]);
	for (size_t i = 0; r == 0 && i < profile->functions.n; i++) {
		const struct profile_function *function = own.functions.items[numbers[i]];

		r = profile_add_like(&tree->functions,
				     profile_find_successor(&tree->functions, &own, function)
					     ?: function,
				     &numbers[i]);
	}
	return r;
}

static int add_profile(struct tree *tree, const struct profile *profile)
{
	_cleanup_free_ uint32_t *numbers = calloc(profile->functions.n + 1, sizeof(*numbers));
	int r = numbers ? number_functions(tree, profile, numbers) : -ENOMEM;

	/* The baseline's lines may be those of another version, and only fill in. */
	idmap_done(&tree->lines);
	for (size_t i = 0; i < tree->nodes.n; i++)
		tree->nodes.items[i].line_weight = UINT64_MAX;
	for (size_t i = 0; r == 0 && i < profile->stacks.n; i++) {
		const struct profile_stack *stack = profile->stacks.items[i];

		if (stack->count == 0)
			r = array_push(&tree->leaves, (struct stack_end){ 0 });
		else if (profile->weight)
			r = add_stack(tree, profile, stack, numbers,
				      (float)stack->weight / (float)profile->weight);
		else
			r = add_stack(tree, profile, stack, numbers,
				      (float)stack->count / (float)profile->count);
	}
	return r;
}

static int compare_shares(const void *a, const void *b)
{
	float x = *(const float *)a, y = *(const float *)b;

	return COMPARE(y, x);
}

/* The share that at most @limit nodes exceed. */
static int find_threshold(const struct tree *tree, size_t limit, float *ret)
{
	*ret = -1;
	if (tree->nodes.n <= limit)
		return 0;

	_cleanup_free_ float *shares = calloc(tree->nodes.n, sizeof(*shares));
	if (!shares)
		return -ENOMEM;
	for (size_t i = 0; i < tree->nodes.n; i++)
		shares[i] = tree->nodes.items[i].share;
	qsort(shares, tree->nodes.n, sizeof(*shares), compare_shares);
	*ret = shares[limit];
	return 0;
}

static int show(struct tree *tree, uint32_t parent, const struct profile_function *function,
		uint32_t *ret)
{
	*ret = (uint32_t)tree->shown.n + 1;
	return array_push(&tree->shown, (struct shown_node){ parent, function });
}

static int choose_nodes(struct tree *tree, size_t limit)
{
	struct node *nodes = tree->nodes.items;
	float threshold;
	int r = find_threshold(tree, limit, &threshold);

	tree->shown.n = 0;
	idmap_done(&tree->strays);
	for (size_t i = 0; i < tree->nodes.n; i++)
		nodes[i].shown = nodes[i].shown_other = 0;
	for (size_t i = 1; r == 0 && i < tree->nodes.n; i++) {
		const struct node *parent = &nodes[nodes[i].parent];

		/* Where many weigh the same, the first get what room is left. */
		if (nodes[i].share >= threshold && (parent == nodes || parent->shown) &&
		    (nodes[i].share > threshold || tree->shown.n < limit))
			r = show(tree, parent->shown,
				 nodes[i].line ?: function_of(tree, nodes[i].function),
				 &nodes[i].shown);
	}
	return r;
}

/* A stack that is cut keeps its own function, below "[other]", since the page ranks by those. */
static int show_cut(struct tree *tree, const struct stack_end *end, uint32_t *ret)
{
	struct node *nodes = tree->nodes.items, *node = &nodes[end->node];

	tree->cut |= end->function != 0;
	while (node != nodes && !node->shown)
		node = &nodes[node->parent];
	if (!node->shown_other &&
	    show(tree, node->shown, function_of(tree, 0), &node->shown_other) < 0)
		return -ENOMEM;

	uint64_t key = (uint64_t)node->shown_other << 32 | end->function;
	uint32_t known = (uint32_t)idmap_get_number(&tree->strays, key);

	*ret = known ?: node->shown_other;
	if (known || !end->function || tree->strays.n >= tree->strays_max)
		return 0;
	return show(tree, node->shown_other, function_of(tree, end->function), ret)
		       ?: idmap_put_number(&tree->strays, key, *ret);
}

static int add_rows(struct tree *tree, struct time_sums *rows, const struct profile *profile,
		    const struct stack_end *leaves)
{
	for (size_t i = 0; i < profile->stacks.n; i++) {
		const struct profile_stack *stack = profile->stacks.items[i];
		uint32_t id = leaves[i].is_whole ? tree->nodes.items[leaves[i].node].shown : 0;

		if (stack->count == 0)
			continue;
		if (!id && show_cut(tree, &leaves[i], &id) < 0)
			return -ENOMEM;
		if (time_sums_add(rows, (struct time_sum){ stack->owner.tag, stack->count,
							   stack->weight, id }) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int fit(struct tree *tree, const struct report *report, unsigned reduction)
{
	size_t rows_max = ROWS_MAX >> reduction;

	tree->strays_max = rows_max;
	for (size_t limit = NODES_SHOWN_MAX >> reduction;; limit /= 2) {
		time_sums_done(&tree->rows);
		time_sums_done(&tree->baseline_rows);
		tree->rows = tree->baseline_rows = (struct time_sums){ report->n_slices };

		int r = choose_nodes(tree, limit);
		if (r == 0)
			r = add_rows(tree, &tree->rows, &report->cpu, tree->leaves.items);
		if (r == 0)
			r = time_sums_limit(&tree->rows, rows_max, limit > 0 ? RUNS_MIN : 1);
		if (r == 0 && report->baseline.stacks.n > 0)
			r = add_rows(tree, &tree->baseline_rows, &report->baseline,
				     tree->leaves.items + report->cpu.stacks.n);
		if (r < 0 || limit == 0 ||
		    MAX(hashset_size(&tree->rows.set), hashset_size(&tree->baseline_rows.set)) <=
			    rows_max)
			return r;
	}
}

static void encode_rows(struct page_data *data, const char *key, const struct time_sums *rows)
{
	const struct time_sum *entry;

	json_key(&data->json, key);
	json_open(&data->json, '[');
	HASHSET_FOREACH(&rows->set, entry) {
		json_signed(&data->json, entry->id);
		json_signed(&data->json, report_tag_entity(entry->tag));
		json_signed(&data->json, report_tag_slice(entry->tag));
		json_signed(&data->json, (int64_t)entry->count);
		json_signed(&data->json, (int64_t)entry->weight);
	}
	json_close(&data->json, ']');
}

void encode_calltree(struct page_data *data, const struct report *report)
{
	_cleanup_(tree_done) struct tree tree = { 0 };
	uint32_t other;

	if (array_push(&tree.nodes, (struct node){ 0 }) < 0 ||
	    profile_add_function(&tree.functions, OTHER, "", &other) < 0 ||
	    add_profile(&tree, &report->cpu) < 0 || add_profile(&tree, &report->baseline) < 0 ||
	    fit(&tree, report, data->reduction) < 0) {
		data->json.failed = true;
		return;
	}

	json_open(&data->json, '{');
	page_data_number_field(data, "step", 1U << tree.rows.shift);
	page_data_number_field(data, "cut", tree.cut);
	json_key(&data->json, "nodes");
	json_open(&data->json, '[');
	for (size_t i = 0; i < tree.shown.n; i++) {
		json_signed(&data->json, tree.shown.items[i].parent);
		page_data_function(data, tree.shown.items[i].function);
	}
	json_close(&data->json, ']');
	encode_rows(data, "rows", &tree.rows);
	encode_rows(data, "baseline", &tree.baseline_rows);
	json_close(&data->json, '}');
}
