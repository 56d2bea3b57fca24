#include "fleet/schema.h"

#include <stdio.h>

/* clang-format off */
#define COLUMNS(...) (const struct column[]){ { "day", "Date" }, __VA_ARGS__, { 0 } }

#define HOST_COLUMNS { "host", "String" }, { "labels", "Array(String)" }

#define PROGRAM_COLUMNS HOST_COLUMNS, \
	{ "comm", "String" }, { "cgroup", "String" }, { "unit", "String" }, { "container", "String" }, \
	{ "namespace", "String" }, { "pod", "String" }, { "container_name", "String" }, \
	{ "workload", "String" }

#define PROCESS_COLUMNS PROGRAM_COLUMNS, \
	{ "process", "String" }, { "pid", "UInt32" }, { "inner_pid", "UInt32" }

#define PART_COLUMNS \
	{ "minute", "DateTime" }, { "part", "UInt64" }, { "fullness", "UInt64" }, \
	{ "since", "UInt64" }, { "until", "UInt64" }

#define SUM_COLUMNS PART_COLUMNS, { "samples", "UInt64" }, { "cpu", "UInt64" }

#define BY_HOST "cityHash64(host)"

const struct table tables[TABLE_COUNT] = {
	[TABLE_FUNCTIONS] = {
		.name = "functions", .key = "id", .rank = "", .shard_key = "id",
		.columns = COLUMNS({ "id", "UInt64" }, { "name", "String" }, { "object", "String" }),
	},
	[TABLE_STACKS] = {
		.name = "stacks", .key = "id", .rank = "", .shard_key = "id",
		.columns = COLUMNS({ "id", "UInt64" }, { "functions", "Array(UInt64)" }),
	},
	[TABLE_PROFILES] = {
		.name = "profiles", .key = "minute, host, part", .rank = "fullness",
		.shard_key = BY_HOST,
		.granule = 512,
		.columns = COLUMNS(PROCESS_COLUMNS, SUM_COLUMNS,
			{ "stack.id", "Array(UInt64)" }, { "stack.thread", "Array(String)" },
			{ "stack.samples", "Array(UInt32)" }, { "stack.cpu", "Array(UInt64)" },
			{ "dumped_names", "UInt8" }, { "exited_children", "UInt8" },
			{ "unread_runtimes", "Array(String)" }, { "unread_versions", "Array(String)" },
			{ "unread_states", "Array(String)" }, { "unread_cpu", "Array(UInt64)" }),
	},
	[TABLE_ROLLUPS] = {
		.name = "rollups", .key = "minute, host, part", .rank = "fullness",
		.shard_key = BY_HOST,
		.granule = 32,
		.columns = COLUMNS(PROGRAM_COLUMNS, SUM_COLUMNS,
			{ "func.id", "Array(UInt64)" },
			{ "func.self", "Array(UInt32)" }, { "func.total", "Array(UInt32)" },
			{ "func.self_cpu", "Array(UInt64)" }, { "func.total_cpu", "Array(UInt64)" }),
	},
	[TABLE_OBJECTS] = {
		.name = "objects", .key = "host, process, file, unmapped_at", .rank = "seen_at",
		.shard_key = BY_HOST,
		.columns = COLUMNS(PROCESS_COLUMNS,
			{ "file", "UInt64" }, { "path", "String" }, { "build_id", "String" },
			{ "perms", "String" }, { "mapped_at", "UInt64" }, { "unmapped_at", "UInt64" },
			{ "replaced_at", "UInt64" }, { "certain", "UInt8" }, { "seen_at", "UInt64" }),
	},
	[TABLE_USAGE] = {
		.name = "usage", .key = "host, process, minute", .rank = "seen_at",
		.shard_key = BY_HOST,
		.columns = COLUMNS(PROCESS_COLUMNS,
			{ "minute", "DateTime" }, { "seen_at", "UInt64" },
			{ "mappings", "UInt32" }, { "resident_bytes", "UInt64" },
			{ "heap_bytes", "UInt64" }, { "stack_bytes", "UInt64" },
			{ "anonymous_bytes", "UInt64" }, { "file_bytes", "UInt64" },
			{ "shared_bytes", "UInt64" }, { "code_bytes", "UInt64" },
			{ "resident_anon_bytes", "UInt64" }, { "resident_file_bytes", "UInt64" },
			{ "resident_shared_bytes", "UInt64" }, { "swap_bytes", "UInt64" },
			{ "peak_resident_bytes", "UInt64" }, { "memory_limit_bytes", "UInt64" }),
	},
	[TABLE_GROWTH] = {
		.name = "growth", .key = "minute, host, part", .rank = "fullness",
		.shard_key = BY_HOST,
		.granule = 512,
		.columns = COLUMNS(PROCESS_COLUMNS, PART_COLUMNS, { "heap_stopped", "UInt8" },
			{ "left_out_below", "UInt64" }, { "polled", "UInt8" },
			{ "stack.id", "Array(UInt64)" }, { "stack.kind", "Array(String)" },
			{ "stack.name", "Array(String)" },
			{ "stack.count", "Array(Int64)" }, { "stack.bytes", "Array(Int64)" }),
	},
	[TABLE_ENDINGS] = {
		.name = "endings", .key = "host, process, time, fullness", .rank = "seniority",
		.shard_key = BY_HOST,
		.granule = 512,
		.columns = COLUMNS(PROCESS_COLUMNS,
			{ "time", "UInt64" }, { "fullness", "UInt64" }, { "seniority", "UInt64" },
			{ "signature", "UInt64" }, { "certain", "UInt8" }, { "build_id", "String" },
			{ "cause", "String" }, { "signal", "String" }, { "reason", "String" },
			{ "fault_signal", "String" }, { "address", "String" },
			{ "sender_pid", "UInt32" }, { "sender_comm", "String" },
			{ "peak_resident_bytes", "UInt64" }, { "memory_limit_bytes", "UInt64" },
			{ "refused_bytes", "UInt64" }, { "refused_by", "String" },
			{ "stack", "Array(String)" }, { "stack_lines", "Array(String)" },
			{ "shown_from", "UInt32" }),
	},
	[TABLE_GAPS] = {
		.name = "gaps", .key = "host, since, id", .rank = "until", .shard_key = BY_HOST,
		.columns = COLUMNS(HOST_COLUMNS,
			{ "id", "UInt64" }, { "since", "UInt64" }, { "until", "UInt64" },
			{ "cause", "String" }, { "lost", "UInt64" }, { "pid", "UInt32" },
			{ "samples_only", "UInt8" }),
	},
	[TABLE_HOSTS] = {
		.name = "hosts", .key = "host, since, labels", .rank = "until", .shard_key = BY_HOST,
		.columns = COLUMNS(HOST_COLUMNS,
			{ "since", "UInt64" }, { "until", "UInt64" }, { "reported_at", "UInt64" },
			{ "boot", "String" }, { "version", "String" }, { "kernel", "String" },
			{ "machine", "String" }, { "cpus", "UInt32" }, { "frequency", "UInt32" },
			{ "revision", "UInt32" }, { "sees_data", "UInt8" }),
	},
	[TABLE_VERSIONS] = {
		.name = "versions", .key = "applied_at", .rank = "", .shard_key = "applied_at",
		.columns = COLUMNS({ "applied_at", "UInt64" }, { "version", "UInt32" },
			{ "retention_days", "UInt32" }, { "cluster", "String" },
			{ "revision", "UInt32" }),
	},
};

const enum mapping_kind usage_kinds[] = {
	KIND_HEAP, KIND_STACK, KIND_ANONYMOUS, KIND_FILE, KIND_SHARED, KIND_CODE,
};
/* clang-format on */

void table_put_columns(struct buffer *sql, const struct table *table, bool with_types)
{
	for (const struct column *column = table->columns; column->name; column++) {
		buffer_printf(sql, "%s`%s`", column == table->columns ? "(" : ", ", column->name);
		if (with_types)
			buffer_printf(sql, " %s", column->type);
	}
	buffer_put_byte(sql, ')');
}

static int select_schema(struct clickhouse *db, const char *table, const char *revision,
			 struct cursor *ret, struct mmapd_error *err)
{
	return clickhouse_select(db, ret, err,
				 "SELECT max(version), %s, argMax(retention_days, applied_at),"
				 " min(applied_at), argMax(cluster, applied_at) FROM %s",
				 revision, table);
}

int schema_read(struct clickhouse *db, const char *table, struct schema *ret,
		struct mmapd_error *err)
{
	struct cursor rows;

	int r = select_schema(db, table, "max(revision)", &rows, err);
	if (r < 0 && clickhouse_lacks_column(db))
		r = select_schema(db, table, "toUInt32(0)", &rows, err);
	if (r < 0)
		return r;

	*ret = (struct schema){ 0 };
	ret->version = cursor_u32(&rows);
	ret->revision = cursor_u32(&rows);
	ret->retention_days = cursor_u32(&rows);
	ret->created_at = cursor_u64(&rows);
	struct slice cluster = row_slice(&rows);
	snprintf(ret->cluster, sizeof(ret->cluster), "%.*s", (int)cluster.size, cluster.bytes);
	return clickhouse_check_rows(db, &rows, err);
}

int schema_check(const struct clickhouse *db, const struct schema *schema, struct mmapd_error *err)
{
	if (schema->version > SCHEMA_VERSION)
		return error_set(
			err, EPROTONOSUPPORT,
			"database %s at %s has schema version %u, which is newer than this mmapctl's %d; upgrade mmapd",
			db->database, db->http.url, schema->version, SCHEMA_VERSION);
	if (db->cluster && strcmp(db->cluster, schema->cluster) != 0)
		return error_set(
			err, EINVAL,
			"database %s at %s was made for %s%s, not for cluster %s; leave --cluster out, or choose another --database",
			db->database, db->http.url, schema->cluster[0] ? "cluster " : "one node",
			schema->cluster, db->cluster);
	return 0;
}

int schema_require(struct clickhouse *db, struct schema *ret, struct mmapd_error *err)
{
	int r = schema_read(db, tables[TABLE_VERSIONS].name, ret, err);
	if (r < 0)
		return r;
	if (ret->version == 0)
		return error_set(
			err, ENOENT,
			"the schema of database %s at %s is incomplete; run `mmapctl fleet init`",
			db->database, db->http.url);
	r = schema_check(db, ret, err);
	if (r >= 0 && ret->revision < SCHEMA_REVISION)
		return error_set(
			err, ESTALE,
			"database %s at %s has the schema of an earlier release; run `mmapctl fleet init`%s, which older shippers do not notice",
			db->database, db->http.url, ret->cluster[0] ? " for all its nodes" : "");
	return r;
}
