/* A set of items whose hash and equality the caller supplies. It starts zeroed and owns no item. */
#pragma once

#include <stdbool.h>

#include "base/idmap.h"

struct hashset {
	struct idmap by_hash;
};

typedef bool (*hashset_matches)(const void *item, const void *key);

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed);

void hashset_done(struct hashset *set);
void *hashset_find(const struct hashset *set, uint64_t hash, hashset_matches matches,
		   const void *key);

/* Adds an item that is not in the set. Returns 0 or -ENOMEM. */
int hashset_add(struct hashset *set, uint64_t hash, void *item);
void hashset_remove(struct hashset *set, uint64_t hash, const void *item);

static inline size_t hashset_size(const struct hashset *set)
{
	return set->by_hash.n;
}

#define HASHSET_FOREACH(set, item) IDMAP_FOREACH(&(set)->by_hash, item)
