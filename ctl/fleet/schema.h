/*
 * The fleet's tables; docs/fleet.md explains them. They are permanent. A later mmapctl may add
 * tables, and columns with a default, since every statement names its columns. That takes the next
 * revision, which an older mmapctl ignores. Whatever would mislead one takes the next version,
 * which it refuses.
 */
#pragma once

#include "fleet/clickhouse.h"

#define SCHEMA_VERSION 1
#define SCHEMA_REVISION 1

/* In the order in which a batch is sent: a row comes after what it refers to. */
enum table_id {
	TABLE_FUNCTIONS,
	TABLE_STACKS,
	TABLE_PROFILES,
	TABLE_ROLLUPS,
	TABLE_OBJECTS,
	TABLE_USAGE,
	TABLE_GROWTH,
	TABLE_ENDINGS,
	TABLE_GAPS,
	TABLE_HOSTS,
	TABLE_VERSIONS,
	TABLE_COUNT,
};

struct column {
	const char *name, *type;
};

struct table {
	const char *name;
	const struct column *columns; /* Ends in a zeroed one. */
	const char *key;	      /* Of the rows that have one key, one counts: */
	const char *rank;	      /* the one with the most of this, or any if it is "". */
	const char *shard_key;	      /* A function of @key, so that those rows meet. */
	unsigned granule;	      /* Rows that are read at a time, if they are large; else 0. */
};

extern const struct table tables[TABLE_COUNT];

/* The kinds of mapping that the usage table counts, in the order of its columns. */
extern const enum mapping_kind usage_kinds[6];

/* Appends "(a, b)", or @with_types "(a String, b UInt8)". */
void table_put_columns(struct buffer *sql, const struct table *table, bool with_types);

struct schema {
	uint32_t version; /* 0 if there is none. */
	uint32_t revision;
	uint32_t retention_days;
	uint64_t created_at; /* Changes when the database is made anew. */
	char cluster[160];
};

/* Reads the schema's description from @table. -ENOENT if that does not exist. */
int schema_read(struct clickhouse *db, const char *table, struct schema *ret,
		struct mmapd_error *err);

/* Fails unless this program knows @schema's version, and any --cluster agrees with it. */
int schema_check(const struct clickhouse *db, const struct schema *schema, struct mmapd_error *err);

/* Reads the schema and checks it. It has to exist; -ESTALE if its revision is an earlier one. */
int schema_require(struct clickhouse *db, struct schema *ret, struct mmapd_error *err);
