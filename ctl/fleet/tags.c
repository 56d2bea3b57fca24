#include "fleet/tags.h"

#include "base/macro.h"

static int compare_tags(const void *a, const void *b)
{
	uint64_t x = (*(struct profile_stack *const *)a)->owner.tag;
	uint64_t y = (*(struct profile_stack *const *)b)->owner.tag;

	return COMPARE(x, y);
}

void profile_sort_by_tag(struct profile *profile)
{
	if (profile->stacks.n > 1)
		qsort(profile->stacks.items, profile->stacks.n, sizeof(struct profile_stack *),
		      compare_tags);
}

size_t same_tag_until(const struct profile *profile, size_t first)
{
	size_t end = first;

	while (end < profile->stacks.n &&
	       profile->stacks.items[end]->owner.tag == profile->stacks.items[first]->owner.tag)
		end++;
	return end;
}
