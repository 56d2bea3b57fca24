/*
 * An entry for each version of a file that has been mapped: its hash, its build id, and one mapping
 * through which it can be reached. The cache has a worker read each file once and put its symbols
 * into the store, and then sends the object event.
 *
 * Entries belong to the main thread; a worker reads only parts that no longer change. An entry is
 * evicted only when no process maps the file, no job or handle refers to it, and its event has been
 * sent.
 */
#pragma once

#include "base/clock.h"
#include "base/idmap.h"
#include "files/content.h"
#include "model/model.h"
#include "symbols/store.h"

/* Beyond this many, files that are no longer mapped are evicted, least recently used first. */
#define FILE_CACHE_FILES_MAX 4096

/* The stored symbols of a file that stays mapped are marked as in use this often. */
#define STORE_REFRESH_INTERVAL HOUR

/* For unwind/table-cache.c. */
struct entry_table {
	struct unwind_table *table;
	uint64_t last_use, not_before;
	bool loading;
};

/* For lines.c. */
struct entry_lines {
	ARRAY(uint64_t) positions; /* Of the next batch. */
	struct handle *handle;	   /* May be NULL. */
	uint64_t due_at, pause, lacks_since;
	bool is_active, is_reading;
};

/* For replaced.c. */
struct entry_path {
	uint64_t check_at, retry_interval;
	uint64_t confirmed_at;	   /* Wall time at which it last led to the same content. */
	uint64_t compared_version; /* Of what it leads to now. */
	int watch;
	bool checking, was_probed, was_no_elf;
};

/* For runtimes/recognition.c. */
struct entry_runtime {
	struct runtime_file *file; /* NULL if it is none. */
	uint64_t not_before;
	bool is_known, is_looking;
};

struct file_entry {
	struct file *file;
	uint64_t size; /* 0 until it has been opened. */
	struct object object;
	char *soname;	 /* May be NULL. */
	bool has_object; /* The two above are filled in. */
	bool is_wanted;	 /* It appears in the log. */
	bool is_due, is_storing;
	bool in_host_root; /* Its path was seen to lead to it from the broker's root. */

	struct mapping_ref mapping; /* Its pid is 0 once no process has the file mapped. */
	struct handle *handle;	    /* For a moment after it was last mapped; else NULL. */
	uint64_t last_use, store_not_before;
	size_t jobs;

	struct entry_table table;
	struct entry_lines lines;
	struct entry_path path;
	struct entry_runtime runtime;
};

/* It starts zeroed but for the first three, which it borrows. */
struct file_cache {
	struct workers *workers;
	struct store *store;
	struct pool *pool;

	struct idmap by_file;
	struct device_users users[256]; /* By device. Two may share a slot, at little cost. */
	ARRAY(struct file_entry *) holding, due;
	uint64_t refreshed_at, scanned_at, scan_cost;
	size_t full_at; /* If above FILE_CACHE_FILES_MAX, the number that counts instead. */
	bool has_warned;
};

void file_cache_done(struct file_cache *cache);

static inline struct file_entry *file_cache_find(const struct file_cache *cache,
						 const struct file *file)
{
	return idmap_get(&cache->by_file, (uintptr_t)file);
}

static inline struct device_users *file_cache_device_users(struct file_cache *cache,
							   const struct file *file)
{
	return &cache->users[(file->id.major * 31 + file->id.minor) % ARRAY_SIZE(cache->users)];
}

/* Finds or adds the versioned @file. NULL: out of memory. */
struct file_entry *file_cache_get(struct file_cache *cache, struct file *file);

/* The file has just been reached through @mapping. @handle may be NULL. */
int file_cache_note_use(struct file_cache *cache, struct file_entry *entry,
			const struct mapping_ref *mapping, struct handle *handle);

/* The file appears in the log, so its object event is due. */
int file_cache_want(struct file_cache *cache, struct file_entry *entry);

/* The object has changed, and is to be sent again. */
int file_cache_announce(struct file_cache *cache, struct file_entry *entry);

/* Takes note of a map event with a versioned file. */
int file_cache_observe_map(struct file_cache *cache, const struct model *model,
			   const struct event *event);

/* Walks every address space, to take in its versioned files and find a mapping of each. */
int file_cache_scan(struct file_cache *cache, const struct model *model);

/* The same, unless that would spend more than one part in @divisor of the time on scans. */
int file_cache_scan_throttled(struct file_cache *cache, const struct model *model,
			      unsigned divisor);

/* Whether it takes a scan to tell if anybody still has the file mapped. */
bool file_cache_mapping_is_gone(const struct model *model, const struct file_entry *entry);

/* The caller owns the result. */
struct file_locator file_cache_locator(struct file_cache *cache, const struct file_entry *entry);

/* Sends the object events, and lets go of descriptors. */
int file_cache_step(struct file_cache *cache, const struct model *model, uint64_t time,
		    struct event_sink sink);

/* Whether there are so many entries that file_cache_evict() should be called. */
bool file_cache_is_full(const struct file_cache *cache);

/* Evicts files that nobody has mapped. @on_evict is told of each beforehand. */
int file_cache_evict(struct file_cache *cache, const struct model *model,
		     void (*on_evict)(void *context, struct file_entry *entry), void *context);

/* Reports the first failure to store symbols, whatever their source. */
void file_cache_warn_once(struct file_cache *cache, const char *name, int error);

/* Has a worker apply the store's limits. */
int file_cache_trim_store(struct file_cache *cache);

/* Has a worker store its symbols or mark them as in use, unless that was done a moment ago. */
int file_cache_store(struct file_cache *cache, struct file_entry *entry);
