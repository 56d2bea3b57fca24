/*
 * Which content did an inode have when it was mapped? A worker can inspect the file only
 * afterwards. What it finds holds back to the inode's last change, so each inode has a list of time
 * spans with the version that it had in each. A mapping from before that change stays unknown,
 * unless it still exists, or is of a program that ran until after the change.
 *
 * An inode has at most one inspection under way; requests that come meanwhile wait for the next.
 * Both lists are bounded, and what falls out of them is answered as unknown, never guessed.
 */
#pragma once

#include "files/file-cache.h"

/* An executable mapping of a backed file, as a record or a line of /proc showed it at @time. */
struct mapped_file {
	struct file *file; /* Its version is 0. */
	uint64_t start, end, time;
	uint64_t generation; /* The inode's, or 0 if unknown. */
	uint64_t exited_at;  /* If the process is known to have exited since, without an exec; or 0.
			      */
	uint32_t pid, tid;
};

enum identity_state {
	IDENTITY_PENDING,
	IDENTITY_KNOWN,
	IDENTITY_IN_HOST_ROOT, /* Known, provided that the process had the same root as mmapd. */
	IDENTITY_UNKNOWN, /* Never asked for, unreadable, or no longer the content of that time. */
};

/* It starts zeroed but for @cache, which it borrows. */
struct identities {
	struct file_cache *cache;
	struct idmap by_file; /* The unversioned one. */
	ARRAY(struct inode *) deferred;
	uint64_t swept_at;
};

void identities_done(struct identities *identities);

/* See objects_request() and objects_identify(), which call these. */
int identities_request(struct identities *identities, const struct mapped_file *mapped);
enum identity_state identities_get(struct identities *identities, const struct file *file,
				   uint64_t time, uint64_t *ret_version);

/* Starts the inspections that were put off, and forgets what is too long before @time to be asked.
 */
int identities_step(struct identities *identities, uint64_t time);
