/* Growable arrays: a struct of items, n and capacity, which starts zeroed. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/macro.h"

#define ARRAY(type)                 \
	struct {                    \
		type *items;        \
		size_t n, capacity; \
	}

int array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size);

/* Makes room for @count items in all. Returns 0 or -ENOMEM. */
#define array_reserve(array, count)                                                            \
	((count) <= (array)->capacity ? 0                                                      \
				      : array_grow(&(array)->items, &(array)->capacity, count, \
						   sizeof(__typeof__(*(array)->items))))

/* Appends the value. Returns 0 or -ENOMEM. */
#define array_push(array, ...)                                      \
	({                                                          \
		int pushed_ = array_reserve(array, (array)->n + 1); \
		if (pushed_ == 0)                                   \
			(array)->items[(array)->n++] = __VA_ARGS__; \
		pushed_;                                            \
	})

/* An empty array's items may be NULL, which qsort() must not be given. */
static inline void sort_items(void *items, size_t n, size_t item_size,
			      int (*compare)(const void *, const void *))
{
	if (n > 1)
		qsort(items, n, item_size, compare);
}

#define array_sort(array, compare) \
	sort_items((array)->items, (array)->n, sizeof(__typeof__(*(array)->items)), compare)
