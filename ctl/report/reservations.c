#include "report/reservations.h"

#include <string.h>

/* Beyond this, a process keeps only the last one of each page. */
#define CHAINED_MAX 100000

void reservations_done(struct reservations *reservations)
{
	free(reservations->all.items);
	space_done(&reservations->pages);
	*reservations = (struct reservations){ 0 };
}

static const struct reservation *numbered(const struct reservations *reservations, uint32_t number)
{
	return number ? &reservations->all.items[number - 1] : NULL;
}

const struct reservation *reservation_last(const struct reservations *reservations,
					   uint64_t address)
{
	const struct mapping *pages = space_find(&reservations->pages, address);

	return numbered(reservations, pages ? pages->tid : 0);
}

const struct reservation *reservation_before(const struct reservations *reservations,
					     const struct reservation *later)
{
	return numbered(reservations, later->before);
}

/* Ends the reservation of @pages. Those that end alike in one slice share one. */
static int end_reservation(struct reservations *reservations, struct mapping *pages, uint16_t end)
{
	size_t n = reservations->all.n;
	const struct reservation ended = { (uint16_t)pages->born, end,
					   n < CHAINED_MAX ? pages->tid : 0 };

	if (ended.first >= end)
		return 0;
	if ((n == 0 || memcmp(&reservations->all.items[n - 1], &ended, sizeof(ended)) != 0) &&
	    array_push(&reservations->all, ended) < 0)
		return -ENOMEM;
	pages->tid = (uint32_t)reservations->all.n;
	return 0;
}

static int turn(struct reservations *reservations, uint64_t start, uint64_t end, bool opens,
		uint16_t next_slice)
{
	for (uint64_t at = start; at < end;) {
		const struct mapping *known = space_next(&reservations->pages, at);
		struct mapping pages = { at, end };

		if (known && known->start <= at)
			pages = mapping_clip(known, at, end);
		else if (known)
			pages.end = MIN(end, known->start);
		if (opens && end_reservation(reservations, &pages, next_slice) < 0)
			return -ENOMEM;
		/* What is reserved next, by a new mapping too, is so only from now on. */
		pages.born = next_slice;
		if (space_map(&reservations->pages, &pages, false) < 0)
			return -ENOMEM;
		at = pages.end;
	}
	return 0;
}

int reservations_take(struct reservations *reservations, const struct space *space,
		      const struct event *event, uint16_t next_slice)
{
	const struct mapping change = mapping_of_event(event);

	SPACE_FOREACH_IN(space, change.start, change.end, old)
		if (mapping_is_reserved(old) != mapping_is_reserved(&change) &&
		    turn(reservations, MAX(old->start, change.start), MIN(old->end, change.end),
			 mapping_is_reserved(old), next_slice) < 0)
			return -ENOMEM;
	return 0;
}
