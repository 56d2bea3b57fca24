#include "track/dirty-ranges.h"

#include "base/cleanup.h"
#include "base/macro.h"

void dirty_clear(struct dirty_ranges *dirty)
{
	space_done(&dirty->space);
}

bool dirty_overlaps(const struct dirty_ranges *dirty, uint64_t start, uint64_t end)
{
	const struct mapping *range = space_next(&dirty->space, start);

	return range && range->start < end && start < end;
}

int dirty_add(struct dirty_ranges *dirty, uint64_t start, uint64_t end, uint64_t until)
{
	struct mapping range = { .start = start, .end = end, .born = until };

	DIRTY_FOREACH_IN(dirty, start, end, old)
		range.born = MAX(range.born, old->born);
	return space_map(&dirty->space, &range, false);
}

static int add_each(struct dirty_ranges *dirty, const struct space *ranges, uint64_t until)
{
	SPACE_FOREACH(ranges, range) {
		int r = dirty_add(dirty, range->start, range->end, MAX(until, range->born));
		if (r < 0)
			return r;
	}
	return 0;
}

int dirty_add_all(struct dirty_ranges *dirty, const struct dirty_ranges *other)
{
	if (dirty_any(dirty))
		return add_each(dirty, &other->space, 0);
	dirty->space = space_copy(&other->space);
	return 0;
}

int dirty_remove(struct dirty_ranges *dirty, uint64_t start, uint64_t end)
{
	return space_unmap(&dirty->space, start, end);
}

int dirty_renew(struct dirty_ranges *dirty, uint64_t until)
{
	_cleanup_(space_done) struct space before = space_copy(&dirty->space);

	return add_each(dirty, &before, until);
}

int dirty_remove_until(struct dirty_ranges *dirty, uint64_t time)
{
	_cleanup_(space_done) struct space before = dirty->space;

	dirty->space = (struct space){ 0 };
	SPACE_FOREACH(&before, range)
		if (range->born > time && space_map(&dirty->space, range, false) < 0)
			return -ENOMEM;
	return 0;
}
