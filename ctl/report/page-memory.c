#include "report/page-memory.h"

#include "output/stacks.h"

#define ADDRESS_UNIT 4096 /* In these, any address fits a JavaScript number. */
#define SITES_MAX 400000U /* More than there are, until stacks have been cut short. */

static void encode_names(struct page_data *data)
{
	page_data_open_list(data, "kinds");
	for (int kind = 0; kind < KIND_COUNT; kind++)
		page_data_text(data, mapping_kind_name(kind));
	json_close(&data->json, ']');

	page_data_open_list(data, "calls");
	for (unsigned call = 0; call < CALL_COUNT; call++)
		page_data_text(data, call_name(call));
	json_close(&data->json, ']');

	page_data_open_list(data, "pools");
	for (int pool = POOL_NONE + 1; pool < POOL_COUNT; pool++) {
		json_open(&data->json, '{');
		page_data_text_field(data, "name", pool_name(pool));
		page_data_text_field(data, "advice", pool_advice(pool));
		json_close(&data->json, '}');
	}
	json_close(&data->json, ']');
}

static void encode_changes(struct page_data *data, const uint64_t *now, const uint64_t *before,
			   size_t n)
{
	for (size_t i = 0; i < n; i++)
		json_signed(&data->json, (int64_t)(now[i] / KIB - before[i] / KIB));
}

/* Each number is the change against the entity's point before. Sizes are in KiB. */
static void encode_points(struct page_data *data, const struct report *report)
{
	_cleanup_free_ struct report_point *last = calloc(report->entities.n + 1, sizeof(*last));

	data->json.failed |= !last;
	page_data_open_list(data, "points");
	for (size_t i = 0; last && i < report->points.n; i++) {
		const struct report_point *now = &report->points.items[i];
		struct report_point *before = &last[now->entity];

		json_signed(&data->json, now->entity);
		json_signed(&data->json, (int64_t)now->slice - before->slice);
		json_signed(&data->json, (int64_t)(now->mappings - before->mappings));
		encode_changes(data, &now->swap_bytes, &before->swap_bytes, 1);
		encode_changes(data, &now->high_water, &before->high_water, 1);
		encode_changes(data, &now->limits.cgroup_bytes, &before->limits.cgroup_bytes, 1);
		encode_changes(data, &now->limits.others_bytes, &before->limits.others_bytes, 1);
		encode_changes(data, &now->limits.address_space_bytes,
			       &before->limits.address_space_bytes, 1);
		encode_changes(data, now->resident, before->resident, RESIDENT_KIND_COUNT);
		encode_changes(data, now->bytes, before->bytes, KIND_COUNT);
		*before = *now;
	}
	json_close(&data->json, ']');
}

static void encode_trends(struct page_data *data, const struct report *report)
{
	page_data_open_list(data, "trends");
	for (size_t i = 0; i < report->trends.n; i++) {
		const struct report_trend *trend = &report->trends.items[i];
		const struct limit_outlook *limit = &trend->limit;

		json_open(&data->json, '{');
		page_data_number_field(data, "subject", trend->entity);
		page_data_number_field(data, "rate", (uint64_t)(trend->rate + 0.5));
		page_data_number_field(data, "span", trend->span / USEC);
		page_data_number_field(data, "resident", trend->resident_bytes);
		page_data_text_field(data, "limit", limit->kind ? limit_name(limit->kind) : NULL);
		page_data_number_field(data, "limitValue", limit->value);
		page_data_number_field(data, "timeLeft", (limit->time_left + USEC - 1) / USEC);
		page_data_number_field(data, "isReached", limit_is_reached(limit));
		json_close(&data->json, '}');
	}
	json_close(&data->json, ']');
}

/* The stacks of sites, as one tree. It starts zeroed. */
struct site_tree {
	struct idmap children; /* By parent and function, the node's number. The root's is 0. */
	ARRAY(uint32_t) leaves;
};

static void site_tree_done(struct site_tree *tree)
{
	idmap_done(&tree->children);
	free(tree->leaves.items);
}

static uint32_t encode_call(struct page_data *data, struct site_tree *tree, uint32_t parent,
			    const struct profile_function *function)
{
	uint64_t key = (uint64_t)parent << 32 | function->index;
	uint64_t node = idmap_get_number(&tree->children, key);

	if (node)
		return (uint32_t)node;
	node = tree->children.n + 1;
	data->json.failed |= idmap_put_number(&tree->children, key, node) < 0;
	json_unsigned(&data->json, node - parent);
	page_data_function(data, function);
	return (uint32_t)node;
}

static uint32_t encode_stack(struct page_data *data, struct site_tree *tree,
			     const struct profile_stack *stack)
{
	static const struct profile_function cut = { PROFILE_TRUNCATED, "", "",
						     .index = UINT32_MAX };
	const struct profile *names = &data->report->site_names;
	size_t depth = stack ? MIN(stack->depth, (STACK_DEPTH_MAX + 1U) >> data->reduction) : 0;
	uint32_t node = depth && depth < stack->depth ? encode_call(data, tree, 0, &cut) : 0;

	while (depth-- > 0)
		node = encode_call(data, tree, node,
				   names->functions.items[stack->functions[depth]]);
	return node;
}

static void encode_site(struct page_data *data, const struct report_site *site, uint32_t node)
{
	const struct site_role *roles = site->roles;

	json_unsigned(&data->json, node);
	page_data_function(data, &(struct profile_function){ site->name, "", "" });
	json_unsigned(&data->json,
		      site->stack ? stack_first_shown(&data->report->site_names, site->stack) : 0);
	json_unsigned(&data->json, site->is_reserved | site->is_missed << 1 |
					   roles[0].hosting << 2 | roles[1].hosting << 4);
	json_unsigned(&data->json, roles[0].pool);
	json_unsigned(&data->json, roles[1].pool);
}

/* Writes those for which @numbers is not 0, and turns that into their number on the page.
 * The others keep 0, which is SITE_OTHER. */
static void encode_sites(struct page_data *data, const struct report *report, uint32_t *numbers)
{
	_cleanup_(site_tree_done) struct site_tree tree = { 0 };

	page_data_open_list(data, "calltree");
	for (size_t i = 0; i < report->sites.n; i++)
		if (numbers[i])
			data->json.failed |=
				array_push(&tree.leaves,
					   encode_stack(data, &tree,
							report->sites.items[i].stack)) < 0;
	json_close(&data->json, ']');

	page_data_open_list(data, "sites");
	for (uint32_t i = 0, n = 0; n < tree.leaves.n; i++) {
		if (numbers[i]) {
			encode_site(data, &report->sites.items[i], tree.leaves.items[n]);
			numbers[i] = n++;
		}
	}
	json_close(&data->json, ']');
}

static void encode_holdings(struct page_data *data, const struct report *report,
			    const uint32_t *numbers)
{
	page_data_number_field(data, "holdingStep", 1U << report->holdings_shift);
	page_data_number_field(data, "hasOnlyGrowth", report->has_only_growth);
	page_data_open_list(data, "holdings");
	for (size_t i = 0; i < report->holdings.n; i++) {
		const struct report_holding *each = &report->holdings.items[i];
		bool is_in_pages = !(each->flags & HOLDING_BLOCKS);
		const uint64_t fields[] = {
			numbers[each->site],
			each->entity,
			each->flags,
			each->from,
			each->until,
			each->young_from,
			each->young_until,
			each->count,
			is_in_pages ? each->bytes / ADDRESS_UNIT : each->bytes,
		};

		for (size_t j = 0; j < ARRAY_SIZE(fields); j++)
			json_unsigned(&data->json, fields[j]);
	}
	json_close(&data->json, ']');
}

static uint64_t thread_key(uint32_t entity, uint32_t tid)
{
	return (uint64_t)entity << 32 | tid;
}

/* Writes the threads that boxes name, and gives each its number there, counted from 1. */
static void encode_threads(struct page_data *data, const struct report *report,
			   struct idmap *numbers)
{
	_cleanup_(idmap_done) struct idmap known = { 0 };

	for (size_t i = 0; i < report->threads.n >> data->reduction; i++) {
		struct report_thread *thread = &report->threads.items[i];

		data->json.failed |=
			idmap_put(&known, thread_key(thread->entity, thread->tid), thread) < 0;
	}
	page_data_open_list(data, "threads");
	for (size_t i = 0; i < 2 * report->boxes.n; i++) {
		const struct report_box *box = &report->boxes.items[i / 2];
		uint32_t tid = i % 2 ? box->ended_by : box->mapped_by;
		uint64_t key = thread_key(box->entity, tid);
		const struct report_thread *thread = idmap_get(&known, key);

		if (!tid || box->merged || idmap_get(numbers, key))
			continue;
		data->json.failed |= idmap_put_number(numbers, key, numbers->n + 1) < 0;
		json_unsigned(&data->json, tid);
		page_data_text(data, thread ? thread->name : "");
	}
	json_close(&data->json, ']');
}

/* In microseconds; -1 if either is 0. */
static void encode_length(struct page_data *data, uint64_t since, uint64_t until)
{
	json_signed(&data->json,
		    since && until ? (int64_t)saturating_sub(until / USEC, since / USEC) : -1);
}

/* Entities and addresses are the change against the box before. */
static void encode_boxes(struct page_data *data, const struct report *report, const uint32_t *sites)
{
	_cleanup_(idmap_done) struct idmap threads = { 0 };
	struct report_box before = { 0 };

	encode_threads(data, report, &threads);
	page_data_open_list(data, "boxes");
	for (size_t i = 0; i < report->boxes.n; before = report->boxes.items[i++]) {
		const struct report_box *box = &report->boxes.items[i];

		json_signed(&data->json, box->entity - before.entity);
		json_signed(&data->json, box->merged ? -(int64_t)box->merged : sites[box->site]);
		json_signed(&data->json,
			    (int64_t)(box->start / ADDRESS_UNIT - before.start / ADDRESS_UNIT));
		json_unsigned(&data->json, (box->end - box->start) / ADDRESS_UNIT);
		page_data_time(data, box->since);
		encode_length(data, box->since, box->until);
		encode_length(data, box->last_seen, box->until);
		json_unsigned(&data->json,
			      idmap_get_number(&threads, thread_key(box->entity, box->mapped_by)));
		json_unsigned(&data->json,
			      idmap_get_number(&threads, thread_key(box->entity, box->ended_by)));
		json_signed(&data->json, box->perms | box->kind << 4 | box->ending << 7 |
						 box->call << 11 | box->birth << 15 |
						 box->uncertain << 17);
	}
	json_close(&data->json, ']');
}

_Static_assert(KIND_COUNT <= 8 && CALL_COUNT <= 16, "they fit their bits of a box");

static int compare_sizes(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

/* Sets @chosen for the sites that are used; if there is no room for all, for the largest. */
static void choose_sites(struct page_data *data, const struct report *report, uint32_t *chosen)
{
	size_t n = report->sites.n, room = SITES_MAX >> data->reduction;
	_cleanup_free_ uint64_t *sizes = calloc(2 * n + 1, sizeof(*sizes));
	if (!sizes) {
		data->json.failed = true;
		return;
	}

	for (size_t i = 0; i < report->holdings.n; i++)
		sizes[report->holdings.items[i].site] += report->holdings.items[i].bytes;
	for (const struct report_box *box = report->boxes.items;
	     box && box < report->boxes.items + report->boxes.n; box++)
		if (!box->merged)
			sizes[box->site] = MAX(sizes[box->site], box->end - box->start);

	uint64_t *sorted = memcpy(sizes + n, sizes, n * sizeof(*sizes));
	sort_items(sorted, n, sizeof(*sorted), compare_sizes);
	uint64_t threshold = room < n ? sorted[room] : 0;
	for (size_t i = 0; i < n; i++)
		chosen[i] = i == SITE_OTHER || sizes[i] > threshold;
	page_data_number_field(data, "sitesCut", threshold > 0);
}

void encode_memory(struct page_data *data, const struct report *report)
{
	_cleanup_free_ uint32_t *sites = calloc(report->sites.n + 1, sizeof(*sites));
	if (!sites) {
		data->json.failed = true;
		return;
	}

	choose_sites(data, report, sites);
	encode_names(data);
	encode_points(data, report);
	encode_trends(data, report);
	encode_sites(data, report, sites);
	encode_holdings(data, report, sites);
	encode_boxes(data, report, sites);
}
