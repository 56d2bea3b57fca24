#include "base/array.h"

#include <errno.h>

int array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size)
{
	size_t wanted = MAX(MAX(needed, *capacity * 2), 8);
	void *items = reallocarray(*(void **)items_pointer, wanted, item_size);

	if (!items)
		return -ENOMEM;
	*(void **)items_pointer = items;
	*capacity = wanted;
	return 0;
}
