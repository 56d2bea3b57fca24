/*
 * Which content did an inode have when it was mapped? A look comes after the fact, and speaks for
 * the time back to the inode's last change. A mapping from before that stays unknown, unless it
 * vouches for itself: it still exists, or it is of a program that ran until after that change.
 */
#pragma once

#include "objects/catalog.h"
#include "objects/objects.h"

/* It starts zeroed but for @catalog, which it borrows. */
struct identities {
	struct catalog *catalog;
	struct idmap by_file; /* The unversioned one. */
	ARRAY(struct inode *) deferred;
	uint64_t swept_at;
};

void identities_done(struct identities *identities);

/* As objects_request() and objects_identify(). */
int identities_request(struct identities *identities, const struct mapped_file *mapped);
enum identity_state identities_get(struct identities *identities, const struct file *file,
				   uint64_t time, uint64_t *ret_version);

/* Starts the looks that were put off, and forgets what is too long before @time to be asked. */
int identities_step(struct identities *identities, uint64_t time);
