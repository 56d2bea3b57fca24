/*
 * The versioned files that have been met, and what is known of each. It reads each one for its hash
 * and its entry in the store, and sends the object events. A record stays while a job refers to it.
 */
#pragma once

#include "base/clock.h"
#include "base/idmap.h"
#include "model/model.h"
#include "objects/content.h"
#include "symbols/store.h"

/* Beyond this many, files that are no longer mapped are forgotten, least recently used first. */
#define CATALOG_FILES_MAX 4096

/* The entry of a file that stays mapped is marked as in use this often. */
#define STORE_REFRESH_INTERVAL HOUR

/* For tables.c. */
struct known_table {
	struct unwind_table *table;
	uint64_t last_use, not_before;
	bool loading;
};

/* For replaced.c. */
struct known_path {
	uint64_t check_at, retry_interval;
	uint64_t confirmed_at;	   /* Wall time at which it last led to the same content. */
	uint64_t compared_version; /* Of what it leads to now. */
	int watch;
	bool checking, was_probed, was_no_elf;
};

struct known {
	struct file *file;
	uint64_t size; /* 0 until it has been opened. */
	struct object object;
	char *soname;	 /* May be NULL. */
	bool has_object; /* The two above are filled in. */
	bool is_wanted;	 /* It appears in the log. */
	bool is_due, is_storing;
	bool in_host_root; /* Its path was seen to lead to it from the broker's root. */

	struct witness witness; /* Its pid is 0 once no process has the file mapped. */
	struct handle *handle;	/* For a moment after it was last mapped; else NULL. */
	uint64_t last_use, store_not_before;
	size_t jobs;

	struct known_table table;
	struct known_path path;
};

/* It starts zeroed but for the first three, which it borrows. */
struct catalog {
	struct workers *workers;
	struct store *store;
	struct pool *pool;

	struct idmap by_file;
	struct residents residents[256]; /* By device. Two may share a slot, at little cost. */
	ARRAY(struct known *) holding, due;
	uint64_t refreshed_at, surveyed_at, survey_cost;
	size_t crowded_at; /* If above CATALOG_FILES_MAX, the number that counts instead. */
	bool has_complained;
};

void object_catalog_done(struct catalog *catalog);

static inline struct known *catalog_find(const struct catalog *catalog, const struct file *file)
{
	return idmap_get(&catalog->by_file, (uintptr_t)file);
}

static inline struct residents *catalog_residents(struct catalog *catalog, const struct file *file)
{
	return &catalog->residents[(file->id.major * 31 + file->id.minor) %
				   ARRAY_SIZE(catalog->residents)];
}

/* Finds or adds the versioned @file. NULL: out of memory. */
struct known *catalog_get(struct catalog *catalog, struct file *file);

/* The file has just been reached through @witness. @handle may be NULL. */
int catalog_note_use(struct catalog *catalog, struct known *known, const struct witness *witness,
		     struct handle *handle);

/* The file appears in the log, so its object event is due. */
int catalog_want(struct catalog *catalog, struct known *known);

/* The object has changed, and is to be sent again. */
int catalog_announce(struct catalog *catalog, struct known *known);

/* Takes note of a map event with a versioned file. */
int catalog_observe_map(struct catalog *catalog, const struct model *model,
			const struct event *event);

/* Walks every address space, to take in its versioned files and find a witness for each. */
int catalog_survey(struct catalog *catalog, const struct model *model);

/* The same, unless that would spend more than one part in @parts of the time on surveys. */
int catalog_survey_if_rested(struct catalog *catalog, const struct model *model, unsigned parts);

/* Whether it takes a survey to tell if anybody still has the file mapped. */
bool catalog_witness_is_gone(const struct model *model, const struct known *known);

/* The caller owns the result. */
struct whereabouts catalog_whereabouts(struct catalog *catalog, const struct known *known);

/* Sends the object events, and lets go of descriptors. */
int catalog_step(struct catalog *catalog, const struct model *model, uint64_t time,
		 struct event_sink sink);

/* Whether so many files are known that catalog_forget() should be called. */
bool catalog_is_crowded(const struct catalog *catalog);

/* Forgets files that nobody has mapped. @on_forget is told of each beforehand. */
int catalog_forget(struct catalog *catalog, const struct model *model,
		   void (*on_forget)(void *context, struct known *known), void *context);

/* For the other sources of entries too. Only the first failure is reported. */
void catalog_complain(struct catalog *catalog, const char *name, int error);

/* Has a worker apply the store's limits. */
int catalog_trim_store(struct catalog *catalog);

/* Has a worker read the file, or mark its entry as in use, unless that was done a moment ago. */
int catalog_store(struct catalog *catalog, struct known *known);
