/*
 * Every step can be repeated, so an interrupted run is finished by the next, and shippers work
 * between any two. So the tables that hold rows come first, on all nodes. The Distributed tables
 * that lead to them follow, and the row that announces the revision is last.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/message.h"
#include "cli/options.h"
#include "fleet/shards.h"

#define RETENTION_DEFAULT_DAYS 30
#define RETENTION_MAX_DAYS 3650

/* The first major version in which every release has TTL. */
#define SERVER_WITH_TTL 20

/* On a cluster, the plain name is the Distributed table's. */
static const char *local_suffix(const struct clickhouse *db)
{
	return db->cluster ? "_local" : "";
}

static int select_number(struct clickhouse *db, const char *sql, uint64_t *ret,
			 struct mmapd_error *err)
{
	struct cursor rows;

	int r = clickhouse_select(db, &rows, err, "SELECT toUInt64((%s))", sql);
	if (r < 0)
		return r;
	*ret = cursor_u64(&rows);
	return clickhouse_check_rows(db, &rows, err);
}

static int check_cluster(struct clickhouse *db, struct mmapd_error *err)
{
	struct cursor rows;

	int r = clickhouse_select(
		db, &rows, err,
		"SELECT count(), uniqExact(shard_num) FROM system.clusters WHERE cluster = '%s'",
		db->cluster);
	if (r < 0)
		return r;

	uint64_t nodes = cursor_u64(&rows), shards = cursor_u64(&rows);
	r = clickhouse_check_rows(db, &rows, err);
	if (r < 0)
		return r;
	if (nodes == 0)
		return error_set(
			err, ENOENT,
			"%s knows no cluster %s; add it to remote_servers in its configuration",
			db->http.url, db->cluster);
	if (nodes > shards)
		say("cluster %s has replicas: its internal_replication must be false, so that each of them is written to",
		    db->cluster);
	return 0;
}

/* Leaves *@ret zeroed on a node that has none yet. */
static int read_own_schema(struct clickhouse *db, struct schema *ret, struct mmapd_error *err)
{
	int r = schema_read(db, "versions_local", ret, err);
	if (r == -ENOENT)
		r = schema_read(db, "versions", ret, err);
	return r == -ENOENT ? 0 : r;
}

/* Appends to @clauses, for ALTER TABLE, the columns that the table with @suffix lacks. */
static int find_missing_columns(struct clickhouse *db, const struct table *table,
				const char *suffix, struct buffer *clauses, struct mmapd_error *err)
{
	struct cursor rows;

	int r = clickhouse_select(
		db, &rows, err,
		"SELECT name FROM system.columns WHERE database = '%s' AND table = '%s%s'",
		db->database, table->name, suffix);
	if (r < 0)
		return r;

	/* The first column is in every revision. */
	for (const struct column *column = table->columns + 1; column->name; column++) {
		struct cursor names = rows;
		bool found = false;

		while (!found && cursor_left(&names))
			found = slice_is(row_slice(&names), column->name);
		if (names.failed)
			return clickhouse_bad_answer(db, err);
		if (!found)
			buffer_printf(clauses, "%s ADD COLUMN `%s` %s AFTER `%s`",
				      clauses->size ? "," : "", column->name, column->type,
				      column[-1].name);
	}
	return buffer_string(clauses) ? 0 : error_no_memory(err);
}

/* The server rewrites no rows for that. */
static int add_columns(struct clickhouse *db, const struct table *table, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer clauses = { 0 };

	int r = find_missing_columns(db, table, local_suffix(db), &clauses, err);
	if (r < 0 || clauses.size == 0)
		return r;
	return clickhouse_execute(db, err, "ALTER TABLE `%s`.%s%s%s", db->database, table->name,
				  local_suffix(db), buffer_string(&clauses));
}

static int create_table(struct clickhouse *db, const struct table *table, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer columns = { 0 };

	table_put_columns(&columns, table, true);
	if (!buffer_string(&columns))
		return error_no_memory(err);
	return clickhouse_execute(
		db, err,
		"CREATE TABLE IF NOT EXISTS `%s`.%s%s %s ENGINE = ReplacingMergeTree(%s)"
		" PARTITION BY day ORDER BY (%s) SETTINGS index_granularity = %u",
		db->database, table->name, local_suffix(db), buffer_string(&columns), table->rank,
		table->key, table->granule ?: 8192);
}

static int create_distributed(struct clickhouse *db, const struct table *table, const char *suffix,
			      const struct shard_history *history, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer sql = { 0 };

	buffer_printf(&sql, "CREATE TABLE IF NOT EXISTS `%s`.%s%s ", db->database, table->name,
		      suffix);
	table_put_columns(&sql, table, true);
	buffer_printf(&sql, " ENGINE = Distributed('%s', '%s', '%s_local', ", db->cluster,
		      db->database, table->name);
	shards_put_key(&sql, history, table);
	return buffer_string(&sql) ? clickhouse_execute(db, err, "%s)", buffer_string(&sql))
				   : error_no_memory(err);
}

static int drop_table(struct clickhouse *db, const struct table *table, const char *suffix,
		      struct mmapd_error *err)
{
	return clickhouse_execute(db, err, "DROP TABLE IF EXISTS `%s`.%s%s", db->database,
				  table->name, suffix);
}

/* A Distributed table holds no rows. One statement swaps it, so that no shipper finds it missing.
 */
static int replace_distributed(struct clickhouse *db, const struct table *table,
			       const struct shard_history *history, struct mmapd_error *err)
{
	const char *database = db->database, *name = table->name;

	return drop_table(db, table, "_next", err) ?: drop_table(db, table, "_former", err)
	       ?: create_distributed(db, table, "_next", history, err)
	       ?: clickhouse_execute(db, err, "RENAME TABLE `%s`.%s TO `%s`.%s_former, `%s`.%s_next TO `%s`.%s",
				     database, name, database, name, database, name, database, name)
	       ?: drop_table(db, table, "_former", err);
}

static int distribute(struct clickhouse *db, const struct shard_history *history, bool is_new,
		      struct mmapd_error *err)
{
	int is_current = shards_are_current(db, history, err), r = MIN(is_current, 0);

	for (const struct table *table = tables; r == 0 && table < tables + TABLE_COUNT; table++) {
		_cleanup_(buffer_done) struct buffer missing = { 0 };

		r = create_distributed(db, table, "", history, err)
			    ?: find_missing_columns(db, table, "", &missing, err);
		if (r == 0 && (missing.size || (!is_current && !is_new)))
			r = replace_distributed(db, table, history, err);
	}
	return r < 0 || is_current ? r : shards_store(db, history, err);
}

static int drop_expired(struct clickhouse *db, const struct table *table, uint32_t days,
			struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer reply = { 0 };
	struct cursor rows;

	int r = clickhouse_select(
		db, &rows, err,
		"SELECT DISTINCT toString(day) FROM %s%s WHERE day <= toDate(%" PRIu64 ")",
		table->name, local_suffix(db),
		saturating_sub(clock_read(CLOCK_REALTIME) / DAY, days + 1));
	if (r < 0)
		return r;

	/* The next request would overwrite the rows. */
	reply = http_take_reply(&db->http);
	while (r >= 0 && cursor_left(&rows)) {
		_cleanup_(buffer_done) struct buffer day = { 0 };

		sql_put_string(&day, row_slice(&rows));
		if (rows.failed)
			return clickhouse_bad_answer(db, err);
		if (!buffer_string(&day))
			return error_no_memory(err);
		r = clickhouse_execute(db, err, "ALTER TABLE `%s`.%s%s DROP PARTITION %s",
				       db->database, table->name, local_suffix(db),
				       buffer_string(&day));
	}
	return r;
}

static int describe_schema(struct clickhouse *db, uint32_t days, struct mmapd_error *err)
{
	uint64_t now = clock_read(CLOCK_REALTIME);

	return clickhouse_execute(
		db, err,
		"INSERT INTO `%s`.versions%s (day, applied_at, version, revision, retention_days, cluster)"
		" VALUES (%" PRIu64 ", %" PRIu64 ", %d, %d, %" PRIu32 ", '%s')",
		db->database, local_suffix(db), now / DAY, now, SCHEMA_VERSION, SCHEMA_REVISION,
		days, db->cluster ?: "");
}

struct server_node {
	struct clickhouse db;
	struct schema old;
	uint32_t days; /* Of retention. At first 0, to keep that as it is. */
	bool has_ttl;
};

struct nodes {
	ARRAY(struct server_node *) all;
};

static void nodes_done(struct nodes *nodes)
{
	for (size_t i = 0; i < nodes->all.n; i++) {
		clickhouse_done(&nodes->all.items[i]->db);
		free(nodes->all.items[i]);
	}
	free(nodes->all.items);
}

static int prepare_storage(struct server_node *node, struct mmapd_error *err)
{
	struct clickhouse *db = &node->db;
	struct schema *old = &node->old;
	uint64_t server = 0;

	int r = clickhouse_execute(db, err, "CREATE DATABASE IF NOT EXISTS `%s`", db->database);
	if (r >= 0)
		r = select_number(db, "splitByChar('.', version())[1]", &server, err);
	if (r >= 0)
		r = read_own_schema(db, old, err);
	if (r >= 0 && old->version)
		r = schema_check(db, old, err);
	if (r >= 0 && old->cluster[0] && !db->cluster)
		r = error_set(err, EINVAL,
			      "database %s at %s was made for a cluster; add --cluster %s",
			      db->database, db->http.url, old->cluster);
	if (r >= 0 && db->cluster)
		r = check_cluster(db, err);

	node->days = node->days ?: old->retention_days ?: RETENTION_DEFAULT_DAYS;
	node->has_ttl = server >= SERVER_WITH_TTL;
	for (const struct table *table = tables; r >= 0 && table < tables + TABLE_COUNT; table++) {
		r = create_table(db, table, err) ?: add_columns(db, table, err);
		if (r < 0 || table == &tables[TABLE_VERSIONS])
			continue;
		r = drop_expired(db, table, node->days, err);
		if (r >= 0 && node->has_ttl)
			r = clickhouse_execute(
				db, err,
				"ALTER TABLE `%s`.%s%s MODIFY TTL day + INTERVAL %" PRIu32
				" DAY SETTINGS materialize_ttl_after_modify = 0",
				db->database, table->name, local_suffix(db), node->days + 1);
	}
	return r;
}

/* Otherwise a shard would refuse the new columns, which a Distributed table adds to every row. */
static int check_shards_are_prepared(struct clickhouse *db, struct mmapd_error *err)
{
	struct cursor rows;

	int r = clickhouse_select(db, &rows, err,
				  "SELECT max(revision) FROM cluster('%s', '%s', 'versions_local')",
				  db->cluster, db->database);
	if (r < 0 && clickhouse_lacks_column(db))
		return error_set(
			err, ESTALE,
			"other nodes of cluster %s have the schema of an earlier release; give --clickhouse once for each node",
			db->cluster);
	return r;
}

static int publish(struct server_node *node, const struct shard_history *history,
		   struct mmapd_error *err)
{
	struct clickhouse *db = &node->db;
	const struct schema *old = &node->old;
	bool migrates = old->version && old->revision < SCHEMA_REVISION;

	int r = db->cluster && migrates ? check_shards_are_prepared(db, err) : 0;
	if (r >= 0 && db->cluster)
		r = distribute(db, history, !old->version, err);
	if (r >= 0 &&
	    (migrates || old->version != SCHEMA_VERSION || old->retention_days != node->days))
		r = describe_schema(db, node->days, err);
	if (r < 0)
		return r;

	say("database %s at %s %s schema version %d, revision %d, and keeps %" PRIu32 " days%s",
	    db->database, db->http.url, migrates ? "was migrated to" : "has", SCHEMA_VERSION,
	    SCHEMA_REVISION, node->days,
	    node->has_ttl
		    ? ""
		    : "; this server has no TTL, so repeat this command daily to drop older ones");
	return 0;
}

static int survey_cluster(const struct nodes *nodes, struct shard_history *history,
			  struct mmapd_error *err)
{
	int r = 0;

	for (size_t i = 0; r >= 0 && i < nodes->all.n; i++) {
		struct clickhouse *db = &nodes->all.items[i]->db;

		r = clickhouse_execute(db, err, "CREATE DATABASE IF NOT EXISTS `%s`", db->database)
			    ?: shards_survey(db, history, err);
	}
	return r < 0 ? r : shards_conclude(history, err);
}

static int init_nodes(const struct nodes *nodes, struct mmapd_error *err)
{
	_cleanup_(shard_history_done) struct shard_history history = { 0 };
	struct clickhouse *last = &nodes->all.items[nodes->all.n - 1]->db;
	struct schema schema;

	int r = last->cluster ? survey_cluster(nodes, &history, err) : 0;
	for (size_t i = 0; r >= 0 && i < nodes->all.n; i++)
		r = prepare_storage(nodes->all.items[i], err);
	for (size_t i = 0; r >= 0 && i < nodes->all.n; i++)
		r = publish(nodes->all.items[i], &history, err);
	if (r >= 0 && last->cluster && schema_require(last, &schema, err) < 0)
		say("cluster %s is not ready until its other nodes are: %s", last->cluster,
		    err->message);
	return r;
}

static int run(const struct invocation *invocation)
{
	_cleanup_(nodes_done) struct nodes nodes = { 0 };
	struct mmapd_error err;
	uint64_t retention = 0;
	size_t position = 0;

	int status = option_span(invocation, "retention", &retention);
	if (status)
		return status;
	if (option_value(invocation, "retention") &&
	    (retention < DAY || retention > RETENTION_MAX_DAYS * DAY))
		return usage_error(invocation, "--retention takes from 1d to %dd",
				   RETENTION_MAX_DAYS);

	const char *url = option_next(invocation, "clickhouse", &position);
	do {
		struct server_node *node = calloc(1, sizeof(*node));

		if (!node || array_push(&nodes.all, node) < 0) {
			free(node);
			return fail_no_memory();
		}
		node->days = (uint32_t)((retention + DAY - 1) / DAY);
		status = clickhouse_open(&node->db, invocation, url);
	} while (!status && (url = option_next(invocation, "clickhouse", &position)));
	if (status)
		return status;
	return init_nodes(&nodes, &err) < 0 ? fail(&err) : STATUS_ANSWERED;
}

const struct command command_fleet_init = {
	.name = "fleet init",
	.summary = "Create or migrate the fleet's tables, and apply their retention",
	.details = "It is safe to repeat. With --cluster, give --clickhouse once for each node.\n",
	.examples =
		"  mmapctl fleet init --clickhouse http://db:8123 --retention 90d\n"
		"  mmapctl fleet init --cluster prod --clickhouse http://db1:8123 --clickhouse http://db2:8123\n",
	.options =
		(const struct command_option[]){
			CLICKHOUSE_OPTIONS,
			{ "retention", 0, "SPAN", "Keep this many days (30d, or as set before)" },
			{ 0 },
		},
	.run = run,
};
