/*
 * The folder of entries in a log directory. One daemon writes it, from any of its threads; readers
 * need no lock, because an entry appears whole or not at all. An entry's modification time says
 * when it was last in use. Files that are not named like entries are left alone.
 */
#pragma once

#include "log/directory.h"
#include "symbols/entry.h"

struct store_path {
	char text[sizeof(STORE_DIRECTORY "/-.lines") + 2 * (CONTENT_HASH_SIZE + BUILD_ID_SIZE_MAX)];
};

/* Below the log directory. */
struct store_path store_path(const struct object *object);
struct store_path store_lines_path(const struct object *object);

/* Fails as entry_open() does; or with -ENOENT or the like, if the file cannot be read. */
int store_load(int log_dir_fd, const char *path, struct entry **ret, const char **ret_problem);

/* Told the path of each entry, below the log directory. A negative errno ends the listing. */
typedef int (*store_visitor)(void *context, const char *path);
int store_list(int log_dir_fd, store_visitor visit, void *context);

struct store;

/* Keeps a duplicate of @log_dir_fd, and touches no file yet. It has no limits at first. */
int store_new(int log_dir_fd, struct store **ret);
void store_free(struct store *store);
DEFINE_CLEANUP(struct store *, store_free)

/* Lends the log directory. */
int store_directory(const struct store *store);

/* These two never wait. They take effect at the next store_trim() or store_add(). */
void store_set_max_size(struct store *store, uint64_t max_size);
void store_set_max_age(struct store *store, uint64_t max_age);

/* Removes what is too old, and then the least recently used until the rest fits. */
int store_trim(struct store *store);

/* Notes that the object's entries are in use. -ENOENT: it has none of symbols. */
int store_touch(struct store *store, const struct object *object);

enum store_holding {
	STORE_HAS_NOTHING, /* Or a damaged entry, or one that lacks the unnamed functions. */
	STORE_HAS_SOME,
	STORE_HAS_ALL, /* A full table, or an entry in a later format. */
};

enum store_holding store_holding(struct store *store, const struct object *object);

typedef int (*entry_producer)(void *context, struct entry_output output);

/* Adds or replaces an entry, unless @produce fails. -EFBIG: it would fill over half the store. */
int store_add_at(struct store *store, struct store_path path, entry_producer produce,
		 void *context);

static inline int store_add(struct store *store, const struct object *object,
			    entry_producer produce, void *context)
{
	return store_add_at(store, store_path(object), produce, context);
}
