#include "base/hashset.h"

#include <xxhash.h>

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed)
{
	return XXH3_64bits_withSeed(data, size, seed);
}

void hashset_done(struct hashset *set)
{
	idmap_done(&set->by_hash);
}

static struct idmap_slot *find(const struct idmap *map, uint64_t hash, hashset_matches matches,
			       const void *key)
{
	if (map->n == 0)
		return NULL;
	for (size_t i = idmap_home(map, hash); map->slots[i].value;
	     i = (i + 1) & (map->capacity - 1))
		if (map->slots[i].key == hash && matches(map->slots[i].value, key))
			return &map->slots[i];
	return NULL;
}

void *hashset_find(const struct hashset *set, uint64_t hash, hashset_matches matches,
		   const void *key)
{
	const struct idmap_slot *slot = find(&set->by_hash, hash, matches, key);

	return slot ? slot->value : NULL;
}

int hashset_add(struct hashset *set, uint64_t hash, void *item)
{
	return idmap_insert(&set->by_hash, hash, item);
}

static bool is_same(const void *item, const void *key)
{
	return item == key;
}

void hashset_remove(struct hashset *set, uint64_t hash, const void *item)
{
	const struct idmap_slot *slot = find(&set->by_hash, hash, is_same, item);

	if (slot)
		idmap_vacate(&set->by_hash, (size_t)(slot - set->by_hash.slots));
}
