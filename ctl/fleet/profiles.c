#include "fleet/profiles.h"

#include <inttypes.h>

#include "base/format.h"
#include "cli/message.h"
#include "fleet/where.h"

/* As many as fit in a query of the usual max_query_size. */
#define IDS_A_QUERY 10000

/* The frames of a log's stack, and the mark of a truncated one. */
#define SHIPPED_DEPTH_MAX (STACK_DEPTH_MAX + 1)

#define UNNAMED UINT32_MAX
#define MISSING "[missing from the database]"

void say_if_widened(const struct query_scope *scope, const char *what, uint64_t since,
		    uint64_t until)
{
	if (since < scope->selection.since ||
	    (scope->selection.until && until > scope->selection.until))
		say("%s are kept by the minute, so the %s has those from %s to %s", what,
		    scope->name, format_local_time(since, 0).text,
		    format_local_time(until, 0).text);
}

int profiles_measure(struct fleet_query *query, const struct query_scope *scope,
		     struct sample_extent *ret, struct mmapd_error *err)
{
	return say_host_coverage(query, scope, true, &ret->coverage, err)
		       ?: profiles_measure_rows(query, scope, ret, err);
}

int profiles_measure_rows(struct fleet_query *query, const struct query_scope *scope,
			  struct sample_extent *ret, struct mmapd_error *err)
{
	struct cursor rows;

	int r = fleet_query_where(query, scope, TABLE_PROFILES, &ret->where, err);
	if (r >= 0)
		r = clickhouse_select(&query->db, &rows, err,
				      "SELECT min(since), max(until), sum(samples), sum(cpu),"
				      " max(dumped_names), max(notEmpty(unread_cpu))"
				      " FROM profiles FINAL WHERE %s",
				      ret->where);
	if (r < 0)
		return r;

	ret->since = cursor_u64(&rows);
	ret->until = cursor_u64(&rows);
	ret->samples = cursor_u64(&rows);
	ret->cpu = cursor_u64(&rows);
	ret->has_dumped_names = cursor_byte(&rows);
	ret->has_unread = cursor_byte(&rows);
	if (ret->since > ret->until)
		cursor_fail(&rows);
	r = clickhouse_check_rows(&query->db, &rows, err);
	if (r >= 0 && ret->samples == 0)
		say("no samples in the %s meet the filters", scope->name);
	else if (r >= 0)
		say_if_widened(scope, "samples", ret->since, ret->until);
	return r;
}

/* Of pointers to structs that start with their id. */
static int compare_ids(const void *a, const void *b)
{
	uint64_t x = **(const uint64_t *const *)a, y = **(const uint64_t *const *)b;

	return COMPARE(x, y);
}

/* Reads the rest of the row of @item. Returns 0 or -ENOMEM. */
typedef int (*row_reader)(void *context, void *item, struct cursor *row);

/*
 * @items point to structs that start with their id. They are asked for in order, so that each query
 * reads only a narrow range of the table.
 */
static int look_up(struct fleet_query *query, const char *columns_from, void **items, size_t n,
		   uint64_t since, row_reader read, void *context, struct mmapd_error *err)
{
	if (n > 1)
		qsort(items, n, sizeof(*items), compare_ids);

	for (size_t first = 0; first < n; first += IDS_A_QUERY) {
		_cleanup_(buffer_done) struct buffer list = { 0 };
		size_t count = MIN(n - first, IDS_A_QUERY);
		struct cursor rows;

		for (size_t i = first; i < first + count; i++)
			buffer_printf(&list, "%s%" PRIu64, i > first ? "," : "",
				      *(const uint64_t *)items[i]);
		if (!buffer_string(&list))
			return error_no_memory(err);

		int r = clickhouse_select(
			&query->db, &rows, err,
			"SELECT id, %s WHERE id IN (%s) AND day >= toDate(%" PRIu64
			") LIMIT 1 BY id",
			columns_from, buffer_string(&list), since / DAY);
		while (r >= 0 && cursor_left(&rows)) {
			uint64_t id = cursor_u64(&rows), *key = &id;
			void **found =
				bsearch(&key, items + first, count, sizeof(*items), compare_ids);

			if (!found)
				cursor_fail(&rows);
			else if (read(context, *found, &rows) < 0)
				r = error_no_memory(err);
		}
		if (r < 0 || (r = clickhouse_check_rows(&query->db, &rows, err)) < 0)
			return r;
	}
	return 0;
}

static int read_function(void *profile, void *item, struct cursor *row)
{
	_cleanup_free_ char *name = slice_copy(row_slice(row));
	_cleanup_free_ char *object = slice_copy(row_slice(row));

	if (!name || !object)
		return -ENOMEM;
	return profile_add_function(profile, name, object, &((struct function_ref *)item)->index);
}

int profiles_name(struct fleet_query *query, struct function_ref **functions, size_t n,
		  uint64_t since, struct profile *profile, struct mmapd_error *err)
{
	for (size_t i = 0; i < n; i++)
		functions[i]->index = UNNAMED;

	int r = look_up(query, "name, object FROM functions", (void **)functions, n, since,
			read_function, profile, err);
	for (size_t i = 0; r >= 0 && i < n; i++)
		if (functions[i]->index == UNNAMED &&
		    profile_add_function(profile, MISSING, "", &functions[i]->index) < 0)
			r = error_no_memory(err);
	return r;
}

struct fetched_stack {
	uint64_t id;
	size_t first, depth; /* In the fetch's @frames. */
};

/* Items that start with their id, each held once. */
struct registry {
	struct idmap by_id;
	ARRAY(void *) all;
};

static void *registry_get(struct registry *registry, uint64_t id, size_t size)
{
	uint64_t *item = idmap_get(&registry->by_id, id);
	if (item)
		return item;

	item = calloc(1, size);
	if (!item || array_reserve(&registry->all, registry->all.n + 1) < 0 ||
	    idmap_put(&registry->by_id, id, item) < 0) {
		free(item);
		return NULL;
	}
	*item = id;
	registry->all.items[registry->all.n++] = item;
	return item;
}

struct fetch {
	struct buffer groups; /* The server's rows of sums. */
	struct registry stacks, functions;
	ARRAY(struct function_ref *) frames;
	ARRAY(uint32_t) indexes;
};

static void fetch_done(struct fetch *fetch)
{
	buffer_done(&fetch->groups);
	idmap_free_values(&fetch->stacks.by_id);
	idmap_free_values(&fetch->functions.by_id);
	free(fetch->stacks.all.items);
	free(fetch->functions.all.items);
	free(fetch->frames.items);
	free(fetch->indexes.items);
}

static int read_stack(void *context, void *item, struct cursor *row)
{
	struct fetch *fetch = context;
	struct fetched_stack *stack = item;

	stack->first = fetch->frames.n;
	stack->depth = row_length(row);
	if (stack->depth > SHIPPED_DEPTH_MAX) {
		cursor_fail(row);
		return 0;
	}
	for (size_t i = 0; i < stack->depth; i++) {
		struct function_ref *function =
			registry_get(&fetch->functions, cursor_u64(row), sizeof(*function));

		if (!function || array_push(&fetch->frames, function) < 0)
			return -ENOMEM;
	}
	return 0;
}

struct stack_group {
	uint64_t stack, tag;
	struct slice thread;
	uint64_t samples, cpu;
};

static struct stack_group read_group(struct cursor *rows)
{
	struct stack_group group;

	group.stack = cursor_u64(rows);
	group.tag = cursor_u64(rows);
	group.thread = row_slice(rows);
	group.samples = cursor_u64(rows);
	group.cpu = cursor_u64(rows);
	return group;
}

static int add_group(struct fetch *fetch, struct stack_group group, struct profile *profile)
{
	const struct fetched_stack *stack = idmap_get(&fetch->stacks.by_id, group.stack);
	_cleanup_free_ char *thread = slice_copy(group.thread);

	if (!thread || array_reserve(&fetch->indexes, stack->depth + 1) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < stack->depth; i++)
		fetch->indexes.items[i] = fetch->frames.items[stack->first + i]->index;
	if (stack->depth == 0 &&
	    profile_add_function(profile, MISSING, "", &fetch->indexes.items[0]) < 0)
		return -ENOMEM;
	return profile_add_stack(
		profile, (struct profile_owner){ .comm = thread, .tag = group.tag },
		fetch->indexes.items, MAX(stack->depth, 1), group.samples, group.cpu);
}

int profiles_add_sums(struct fleet_query *query, struct cursor sums, uint64_t since,
		      struct profile *profile, struct mmapd_error *err)
{
	_cleanup_(fetch_done) struct fetch fetch = { 0 };

	fetch.groups = http_take_reply(&query->db.http);

	struct cursor rows = sums;
	while (cursor_left(&rows))
		if (!registry_get(&fetch.stacks, read_group(&rows).stack,
				  sizeof(struct fetched_stack)))
			return error_no_memory(err);

	int r = clickhouse_check_rows(&query->db, &rows, err);
	if (r >= 0)
		r = look_up(query, "functions FROM stacks", fetch.stacks.all.items,
			    fetch.stacks.all.n, since, read_stack, &fetch, err);
	if (r >= 0)
		r = profiles_name(query, (struct function_ref **)fetch.functions.all.items,
				  fetch.functions.all.n, since, profile, err);
	while (r >= 0 && cursor_left(&sums))
		if (add_group(&fetch, read_group(&sums), profile) < 0)
			r = error_no_memory(err);
	return r;
}

int profiles_fetch(struct fleet_query *query, const struct sample_extent *extent,
		   const struct stack_grouping *grouping, struct profile *ret,
		   struct mmapd_error *err)
{
	struct cursor groups;

	int r = clickhouse_select_in_blocks(
		&query->db, tables[TABLE_PROFILES].granule, &groups, err,
		"SELECT stack.id AS which, toUInt64(%s) AS tag, %s AS thread,"
		" sum(stack.samples) AS n, sum(stack.cpu) FROM profiles FINAL ARRAY JOIN stack"
		" WHERE %s GROUP BY which%s%s ORDER BY n DESC LIMIT %" PRIu64,
		grouping->tag ?: "0", grouping->by_thread ? "stack.thread" : "''", extent->where,
		grouping->tag ? ", tag" : "", grouping->by_thread ? ", thread" : "",
		grouping->limit ?: UINT32_MAX);
	if (r < 0)
		return r;
	ret->type = PROFILE_CPU;
	ret->since = extent->since;
	ret->until = extent->until;
	return profiles_add_sums(query, groups, extent->since, ret, err);
}
