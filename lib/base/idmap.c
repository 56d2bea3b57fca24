#include "base/idmap.h"

#include <errno.h>
#include <stdlib.h>

void idmap_done(struct idmap *map)
{
	free(map->slots);
	*map = (struct idmap){ 0 };
}

static void place(struct idmap *map, struct idmap_slot slot)
{
	size_t i = idmap_home(map, slot.key);

	while (map->slots[i].value)
		i = (i + 1) & (map->capacity - 1);
	map->slots[i] = slot;
	map->n++;
}

int idmap_insert(struct idmap *map, uint64_t key, void *value)
{
	if ((map->n + 1) * 4 > map->capacity * 3) {
		struct idmap larger = { .capacity = map->capacity ? map->capacity * 2 : 4 };

		larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
		if (!larger.slots)
			return -ENOMEM;
		for (size_t i = 0; i < map->capacity; i++)
			if (map->slots[i].value)
				place(&larger, map->slots[i]);
		free(map->slots);
		*map = larger;
	}
	place(map, (struct idmap_slot){ key, value });
	return 0;
}

int idmap_put(struct idmap *map, uint64_t key, void *value)
{
	struct idmap_slot *slot = idmap_find(map, key);

	if (!slot)
		return idmap_insert(map, key, value);
	slot->value = value;
	return 0;
}

/* Shifts later entries back into the hole, so that no tombstones are needed. */
void idmap_vacate(struct idmap *map, size_t index)
{
	size_t mask = map->capacity - 1;

	for (size_t i = (index + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
		size_t home = idmap_home(map, map->slots[i].key);

		if (((i - home) & mask) >= ((i - index) & mask)) {
			map->slots[index] = map->slots[i];
			index = i;
		}
	}
	map->slots[index].value = NULL;
	map->n--;
}

void *idmap_remove(struct idmap *map, uint64_t key)
{
	struct idmap_slot *slot = idmap_find(map, key);

	if (!slot)
		return NULL;
	void *value = slot->value;
	idmap_vacate(map, (size_t)(slot - map->slots));
	return value;
}

void *idmap_next(const struct idmap *map, size_t *position)
{
	while (*position < map->capacity) {
		void *value = map->slots[(*position)++].value;

		if (value)
			return value;
	}
	return NULL;
}

void idmap_free_values(struct idmap *map)
{
	void *value;

	IDMAP_FOREACH(map, value)
		free(value);
	idmap_done(map);
}
