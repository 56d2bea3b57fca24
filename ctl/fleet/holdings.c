#include "fleet/holdings.h"

#include <inttypes.h>

/* Each adds one holding at most. */
#define CHANGES_MAX (REPORT_HOLDINGS_MAX / 2)

/* One stack of one entity. */
struct growth_series {
	uint32_t site, entity;
	uint64_t deficit;		   /* How far it is below its start. */
	ARRAY(struct report_holding) open; /* Oldest first. */
};

struct holding_builder {
	struct report *report;
	struct idmap sites; /* The index of each, by a hash of its origin and its stack. */
	struct growth_series series;
};

static void builder_done(struct holding_builder *builder)
{
	idmap_done(&builder->sites);
	free(builder->series.open.items);
}

/*
 * The rows of a series are adjacent and in the order of time, and the largest series comes first.
 * In place of a comm, a row has its origin: its kind and its name.
 */
static int select_changes(struct fleet_query *query, const struct growth_extent *extent,
			  const char *entity, const char *slice, struct cursor *ret,
			  struct mmapd_error *err)
{
	return clickhouse_select_in_blocks(
		&query->db, tables[TABLE_GROWTH].granule, ret, err,
		"SELECT which, subject * %" PRIu64
		" + step.1, series_origin, toUInt64(step.2), toUInt64(step.3)"
		" FROM (SELECT which, subject, max(slice_origin) AS series_origin, sum(change) AS total,"
		" groupArray((moment, more, change)) AS steps"
		" FROM (SELECT which, subject, part.1 AS moment, max(origin) AS slice_origin,"
		" sum(part.2) AS more, sum(part.3) AS change"
		" FROM (SELECT %s AS subject, stack.id AS which,"
		" max(concat(stack.kind, ' ', stack.name)) AS origin,"
		" groupArray((%s, stack.count, stack.bytes)) AS parts"
		" FROM growth FINAL ARRAY JOIN stack WHERE %s"
		" GROUP BY subject, host, process, comm, which HAVING sum(stack.bytes) > 0)"
		" ARRAY JOIN parts AS part GROUP BY which, subject, moment)"
		" GROUP BY which, subject) ARRAY JOIN steps AS step"
		" ORDER BY total DESC, which, subject, step.1 LIMIT %d",
		report_tag(1, 0), entity, slice, extent->where, CHANGES_MAX);
}

static bool is_of_kind(const struct profile_stack *change, enum growth_kind kind)
{
	const char *origin = change->owner.comm;

	return slice_is((struct slice){ origin, strcspn(origin, " ") }, growth_kind_name(kind));
}

static struct report_site site_of(const struct profile *names, const struct profile_stack *change)
{
	const char *space = strchr(change->owner.comm, ' ');
	struct report_site site = { space ? space + 1 : "", change };

	/* A label stands in for a stack that was not recorded. */
	if (change->depth == 1 && !*names->functions.items[change->functions[0]]->object)
		site.stack = NULL;
	for (enum allocator_pool pool = POOL_NONE + 1; pool < POOL_COUNT; pool++)
		if (is_of_kind(change, GROWTH_POOL) && strcmp(site.name, pool_name(pool)) == 0)
			site.roles[0].pool = site.roles[1].pool = pool;
	return site;
}

static uint32_t find_site(struct holding_builder *builder, const struct profile_stack *change)
{
	struct report *report = builder->report;
	uint64_t hash = hash_bytes(change->functions, change->depth * sizeof(*change->functions),
				   (uintptr_t)change->owner.comm);
	uint64_t site = idmap_get_number(&builder->sites, hash);

	if (site)
		return (uint32_t)site;
	site = report->sites.n;
	REPORT_ADD(report, sites, site_of(&report->site_names, change));
	report->out_of_memory |= idmap_put_number(&builder->sites, hash, site) < 0;
	return (uint32_t)site;
}

static void start_series(struct holding_builder *builder, uint32_t site, uint32_t entity)
{
	struct growth_series *series = &builder->series;

	for (size_t i = 0; i < series->open.n; i++)
		REPORT_ADD(builder->report, holdings, series->open.items[i]);
	series->open.n = series->deficit = 0;
	series->site = site;
	series->entity = entity;
}

static void rise(struct holding_builder *builder, const struct profile_stack *change)
{
	struct growth_series *series = &builder->series;
	uint16_t slice = (uint16_t)report_tag_slice(change->owner.tag);
	uint64_t refill = MIN(series->deficit, change->weight);
	const struct report_holding holding = {
		.site = series->site,
		.entity = (uint16_t)series->entity,
		.flags = is_of_kind(change, GROWTH_ALLOCATIONS) ? HOLDING_BLOCKS : 0,
		.from = slice,
		.until = (uint16_t)builder->report->n_slices,
		.young_until = slice + 1,
		.count = (uint64_t)MAX((int64_t)change->count, 0),
		.bytes = change->weight - refill,
	};

	series->deficit -= refill;
	builder->report->out_of_memory |= holding.bytes && array_push(&series->open, holding) < 0;
}

static void fall(struct holding_builder *builder, const struct profile_stack *change)
{
	struct growth_series *series = &builder->series;
	uint64_t bytes = -change->weight, count = (int64_t)change->count < 0 ? -change->count : 0;

	while (bytes && series->open.n) {
		struct report_holding *newest = &series->open.items[series->open.n - 1];
		struct report_holding ended = *newest;

		ended.until = (uint16_t)report_tag_slice(change->owner.tag);
		ended.bytes = MIN(bytes, newest->bytes);
		ended.count = MIN(count, newest->count);
		REPORT_ADD(builder->report, holdings, ended);
		bytes -= ended.bytes;
		count -= ended.count;
		newest->bytes -= ended.bytes;
		newest->count -= ended.count;
		series->open.n -= newest->bytes == 0;
	}
	series->deficit += bytes;
}

int fleet_holdings_add(struct fleet_query *query, const struct growth_extent *extent,
		       const char *entity, const char *slice, struct report *report,
		       struct mmapd_error *err)
{
	_cleanup_(builder_done) struct holding_builder builder = { report };
	struct profile *changes = &report->site_names;
	struct cursor sums;

	int r = select_changes(query, extent, entity, slice, &sums, err)
			?: profiles_add_sums(query, sums, extent->since, changes, err);
	if (r < 0 || changes->stacks.n == 0)
		return r;

	REPORT_ADD(report, sites, (struct report_site){ .name = "[other]" });
	for (size_t i = 0; i < changes->stacks.n; i++) {
		const struct profile_stack *change = changes->stacks.items[i];
		uint32_t site = find_site(&builder, change),
			 owner = report_tag_entity(change->owner.tag);

		if (!report_has_tag(report, change->owner.tag))
			return clickhouse_bad_answer(&query->db, err);
		if (site != builder.series.site || owner != builder.series.entity)
			start_series(&builder, site, owner);
		if ((int64_t)change->weight > 0)
			rise(&builder, change);
		else
			fall(&builder, change);
	}
	if (changes->stacks.n < CHANGES_MAX)
		start_series(&builder, SITE_OTHER, REPORT_EVERYTHING);
	else
		REPORT_ADD(
			report, notes,
			"The stacks that grew least were not fetched, and are left out of growth.");
	return report->out_of_memory ? error_no_memory(err) : 0;
}
