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
void *idmap_get(const struct idmap *map, uint64_t key);

/* Adds or replaces. Returns 0 or -ENOMEM. */
int idmap_put(struct idmap *map, uint64_t key, void *value);

/* For a map of numbers other than 0, which are stored in place of the pointers. */
static inline uint64_t idmap_get_number(const struct idmap *map, uint64_t key)
{
	return (uintptr_t)idmap_get(map, key);
}

static inline int idmap_put_number(struct idmap *map, uint64_t key, uint64_t number)
{
	return idmap_put(map, key, (void *)(uintptr_t)number); // NOLINT(performance-no-int-to-ptr)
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
size_t idmap_home(const struct idmap *map, uint64_t key);
int idmap_insert(struct idmap *map, uint64_t key, void *value);
void idmap_vacate(struct idmap *map, size_t index);
