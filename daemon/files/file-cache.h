/*
 * The versioned files that have been met, and what is known of each. It reads each one for its hash
 * and its entry in the store, and sends the object events. A record stays while a job refers to it.
 */
#pragma once

#include "base/clock.h"
#include "base/idmap.h"
#include "files/content.h"
#include "model/model.h"
#include "symbols/store.h"

/* Beyond this many, files that are no longer mapped are forgotten, least recently used first. */
#define FILE_CACHE_FILES_MAX 4096

/* The entry of a file that stays mapped is marked as in use this often. */
#define STORE_REFRESH_INTERVAL HOUR

/* For tables.c. */
struct entry_table {
	struct unwind_table *table;
	uint64_t last_use, not_before;
	bool loading;
};

/* For replaced.c. */
struct entry_path {
	uint64_t check_at, retry_interval;
	uint64_t confirmed_at;	   /* Wall time at which it last led to the same content. */
	uint64_t compared_version; /* Of what it leads to now. */
	int watch;
	bool checking, was_probed, was_no_elf;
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

	struct mapping_ref witness; /* Its pid is 0 once no process has the file mapped. */
	struct handle *handle;	    /* For a moment after it was last mapped; else NULL. */
	uint64_t last_use, store_not_before;
	size_t jobs;

	struct entry_table table;
	struct entry_path path;
};

/* It starts zeroed but for the first three, which it borrows. */
struct file_cache {
	struct workers *workers;
	struct store *store;
	struct pool *pool;

	struct idmap by_file;
	struct residents residents[256]; /* By device. Two may share a slot, at little cost. */
	ARRAY(struct file_entry *) holding, due;
	uint64_t refreshed_at, surveyed_at, survey_cost;
	size_t crowded_at; /* If above FILE_CACHE_FILES_MAX, the number that counts instead. */
	bool has_complained;
};

void file_cache_done(struct file_cache *cache);

static inline struct file_entry *file_cache_find(const struct file_cache *cache,
						 const struct file *file)
{
	return idmap_get(&cache->by_file, (uintptr_t)file);
}

static inline struct residents *file_cache_residents(struct file_cache *cache,
						     const struct file *file)
{
	return &cache->residents[(file->id.major * 31 + file->id.minor) %
				 ARRAY_SIZE(cache->residents)];
}

/* Finds or adds the versioned @file. NULL: out of memory. */
struct file_entry *file_cache_get(struct file_cache *cache, struct file *file);

/* The file has just been reached through @witness. @handle may be NULL. */
int file_cache_note_use(struct file_cache *cache, struct file_entry *known,
			const struct mapping_ref *witness, struct handle *handle);

/* The file appears in the log, so its object event is due. */
int file_cache_want(struct file_cache *cache, struct file_entry *known);

/* The object has changed, and is to be sent again. */
int file_cache_announce(struct file_cache *cache, struct file_entry *known);

/* Takes note of a map event with a versioned file. */
int file_cache_observe_map(struct file_cache *cache, const struct model *model,
			   const struct event *event);

/* Walks every address space, to take in its versioned files and find a witness for each. */
int file_cache_survey(struct file_cache *cache, const struct model *model);

/* The same, unless that would spend more than one part in @parts of the time on surveys. */
int file_cache_survey_if_rested(struct file_cache *cache, const struct model *model,
				unsigned parts);

/* Whether it takes a survey to tell if anybody still has the file mapped. */
bool file_cache_witness_is_gone(const struct model *model, const struct file_entry *known);

/* The caller owns the result. */
struct file_locator file_cache_whereabouts(struct file_cache *cache,
					   const struct file_entry *known);

/* Sends the object events, and lets go of descriptors. */
int file_cache_step(struct file_cache *cache, const struct model *model, uint64_t time,
		    struct event_sink sink);

/* Whether so many files are known that file_cache_forget() should be called. */
bool file_cache_is_crowded(const struct file_cache *cache);

/* Forgets files that nobody has mapped. @on_forget is told of each beforehand. */
int file_cache_forget(struct file_cache *cache, const struct model *model,
		      void (*on_forget)(void *context, struct file_entry *known), void *context);

/* For the other sources of entries too. Only the first failure is reported. */
void file_cache_complain(struct file_cache *cache, const char *name, int error);

/* Has a worker apply the store's limits. */
int file_cache_trim_store(struct file_cache *cache);

/* Has a worker read the file, or mark its entry as in use, unless that was done a moment ago. */
int file_cache_store(struct file_cache *cache, struct file_entry *known);
