/* A hash map from a 64-bit key to a pointer other than NULL. It starts zeroed and owns no value. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct idmap_slot {
	uint64_t key;
	void *value;
};

struct idmap {
	struct idmap_slot *slots;
	size_t n, capacity;
};

void idmap_done(struct idmap *map);

static inline size_t idmap_home(const struct idmap *map, uint64_t key)
{
	/* Mixing the capacity in keeps a copy of one map into another from clustering. */
	uint64_t mixed = (key ^ key >> 32 ^ map->capacity) * UINT64_C(0x9e3779b97f4a7c15);

	return (mixed ^ mixed >> 32) & (map->capacity - 1);
}

/* Inline, since each record takes several lookups. */
static inline struct idmap_slot *idmap_find(const struct idmap *map, uint64_t key)
{
	if (map->n == 0)
		return NULL;
	for (size_t i = idmap_home(map, key); map->slots[i].value;
	     i = (i + 1) & (map->capacity - 1))
		if (map->slots[i].key == key)
			return &map->slots[i];
	return NULL;
}

static inline void *idmap_get(const struct idmap *map, uint64_t key)
{
	const struct idmap_slot *slot = idmap_find(map, key);

	return slot ? slot->value : NULL;
}

/* Adds or replaces. Returns 0 or -ENOMEM. */
int idmap_put(struct idmap *map, uint64_t key, void *value);

/* For a map or a set of numbers other than 0, which are stored in place of the pointers. */
static inline void *idmap_box(uint64_t number)
{
	return (void *)(uintptr_t)number; // NOLINT(performance-no-int-to-ptr)
}

static inline uint64_t idmap_get_number(const struct idmap *map, uint64_t key)
{
	return (uintptr_t)idmap_get(map, key);
}

static inline int idmap_put_number(struct idmap *map, uint64_t key, uint64_t number)
{
	return idmap_put(map, key, idmap_box(number));
}

/* Returns the value that was there, or NULL. */
void *idmap_remove(struct idmap *map, uint64_t key);

/* Returns the next value from *@position on, which starts at 0; NULL at the end. */
void *idmap_next(const struct idmap *map, size_t *position);

/* In no particular order. The body must not add or remove entries. */
#define IDMAP_FOREACH(map, value) \
	for (size_t at_##value = 0; ((value) = idmap_next(map, &at_##value));)

/* Frees every value with free(), and then the map. */
void idmap_free_values(struct idmap *map);

/* Open addressing with linear probing, shared with the hash set, whose keys can repeat. */
int idmap_insert(struct idmap *map, uint64_t key, void *value);
void idmap_vacate(struct idmap *map, size_t index);
