/*
 * One object's symbols in the store's format, which mmapd-log(5) specifies: disjoint named ranges
 * in address order, in chunks that are compressed one by one, so that a lookup unpacks only one.
 */
#pragma once

#include "base/buffer.h"
#include "event/pool.h"
#include "symbols/layout.h"

#define ENTRY_MAGIC "MMAPDSYM"
#define ENTRY_MAGIC_SIZE 8
#define ENTRY_VERSION 1
#define ENTRY_HEADER_SIZE 24
#define ENTRY_TRAILER_SIZE 12
#define ENTRY_SIZE_MAX (256 * MIB)
#define ENTRY_CHUNK_SIZE_MAX MIB /* Unpacked. */

/* Longer names are cut. */
#define SYMBOL_NAME_MAX 4096

enum {
	/* From a .symtab or the like: a separate debug file would add nothing. */
	ENTRY_FULL = 1,
	ENTRY_UNNAMED = 2, /* It has the functions that no symbol names, with an empty name. */
	ENTRY_LINES = 4,   /* See line-store.h. Its names have no limit of their own. */
};

/* A symbol; or a part of one, where another lies inside it. */
struct named_range {
	uint64_t start, size;
	uint64_t skipped; /* From the symbol's start to @start. */
	const char *name;
	bool is_data;
};

/* Where an entry's bytes go. A negative errno stops the writer. */
struct entry_output {
	int (*write)(void *context, const void *data, size_t size);
	void *context;
};

struct entry_output entry_output_to_buffer(struct buffer *buffer);

struct entry_writer;

int entry_writer_new(struct entry_output output, uint32_t flags, struct entry_writer **ret);
void entry_writer_free(struct entry_writer *writer);
DEFINE_CLEANUP(struct entry_writer *, entry_writer_free)

/* @range starts where the last one ended, or above. -EFBIG: more than any program has. */
int entry_writer_add(struct entry_writer *writer, const struct named_range *range);
int entry_writer_finish(struct entry_writer *writer, const struct object *object,
			const struct layout *layout);

struct entry;

/*
 * Checks the header and index of the entry in @bytes, which it takes over and leaves zeroed.
 * -EBADMSG: it is damaged, as *@ret_problem then says. -EPROTONOSUPPORT: its format is newer.
 */
int entry_open(struct buffer *bytes, struct entry **ret, const char **ret_problem);
void entry_free(struct entry *entry);
DEFINE_CLEANUP(struct entry *, entry_free)

/* Checks and unpacks every chunk, keeping none. Fails as entry_open() does. */
int entry_check(const struct entry *entry, const char **ret_problem);

/* Visits the ranges in order, and stops at a negative errno. */
int entry_visit(const struct entry *entry,
		int (*visit)(void *context, const struct named_range *range), void *context);

const struct object *entry_object(const struct entry *entry);
const struct layout *entry_layout(const struct entry *entry);
bool entry_is_full(const struct entry *entry);
uint32_t entry_flags(const struct entry *entry);

/* The memory that it holds now. It grows with use. */
size_t entry_memory(const struct entry *entry);
size_t entry_packed_size(const struct entry *entry);

/* Frees what lookups have unpacked, and with it the ranges that they lent. */
void entry_repack(struct entry *entry);

/* Lends the range that holds @address, or NULL, as for a damaged chunk. Returns 0 or -ENOMEM. */
int entry_find(struct entry *entry, uint64_t address, const struct named_range **ret);
