#include "log/places.h"

/* Ranges further apart than this lie in different regions. */
#define REGION_REACH (16 * GIB)
#define HOLE_RANKS 16

enum relation {
	AT_DISTANCE,
	ENDS_AT_START,
	STARTS_AT_END,
	ENDS_AT_FLOOR,
	RELATION_COUNT,
};

enum {
	PLACE_ADDRESS,
	PLACE_SLOT,
	PLACE_HOLE,				/* Plus its rank among the holes that fit. */
	PLACE_ANCHOR = PLACE_HOLE + HOLE_RANKS, /* Plus RELATION_COUNT * anchor + relation. */
};

static uint64_t size_of(struct range range)
{
	return range.end - range.start;
}

void places_reset(struct places *places)
{
	for (size_t i = 0; i < PLACES_SPACES; i++)
		if (places->spaces[i].n_anchors) /* Leaves unused pages untouched. */
			places_forget(places, (uint32_t)i);
	places->n_slots = places->n_free_slots = places->last_slot = 0;
}

void places_forget(struct places *places, uint32_t pid)
{
	struct known_space *space = &places->spaces[pid % PLACES_SPACES];

	space->pid = pid;
	space->n_anchors = space->n_holes = 0;
}

static struct known_space *space_of(struct places *places, uint32_t pid)
{
	struct known_space *space = &places->spaces[pid % PLACES_SPACES];

	if (space->pid != pid)
		places_forget(places, pid);
	return space;
}

/* The most recent anchor within reach of @address, or n_anchors. */
static uint32_t find_anchor(const struct known_space *space, uint64_t address)
{
	uint32_t i = 0;

	while (i < space->n_anchors &&
	       address - space->anchors[i].last.start + REGION_REACH >= 2 * REGION_REACH)
		i++;
	return i;
}

static void move_anchor(struct known_space *space, struct range range)
{
	uint32_t i = find_anchor(space, range.start);
	uint64_t floor = range.start;

	if (i < space->n_anchors)
		floor = MIN(floor, space->anchors[i].floor);
	else if (i < PLACES_ANCHORS)
		space->n_anchors++;
	else
		i--;
	for (; i > 0; i--)
		space->anchors[i] = space->anchors[i - 1];
	space->anchors[0] = (struct anchor){ range, floor };
}

/* The first hole that starts at or below @address, or n_holes. */
static uint32_t find_hole(const struct known_space *space, uint64_t address)
{
	uint32_t low = 0;

	for (uint32_t n = space->n_holes; n > 0;) {
		uint32_t half = n / 2;
		bool above = space->holes[low + half].start > address;

		low += above ? n - half : 0;
		n = half;
	}
	return low;
}

/* Puts @n holes in the place of those from @first to before @last. The lowest may fall off. */
static void splice_holes(struct known_space *space, uint32_t first, uint32_t last,
			 const struct range *holes, uint32_t n)
{
	n = MIN(n, PLACES_HOLES - first);
	uint32_t kept = MIN(space->n_holes - last, PLACES_HOLES - first - n);

	if (first + n != last)
		memmove(space->holes + first + n, space->holes + last, kept * sizeof(*holes));
	for (uint32_t i = 0; i < n; i++)
		space->holes[first + i] = holes[i];
	space->n_holes = first + n + kept;
}

static void open_hole(struct known_space *space, struct range range)
{
	uint32_t first = find_hole(space, range.end), last = first;

	while (last < space->n_holes && space->holes[last].end >= range.start)
		last++;
	if (last > first) {
		range.end = MAX(range.end, space->holes[first].end);
		range.start = MIN(range.start, space->holes[last - 1].start);
	}
	splice_holes(space, first, last, &range, 1);
}

static void fill_hole(struct known_space *space, struct range range)
{
	uint32_t first = find_hole(space, range.end - 1), last = first, n = 0;
	struct range rest[2];

	while (last < space->n_holes && space->holes[last].end > range.start)
		last++;
	if (last == first)
		return;
	if (space->holes[first].end > range.end)
		rest[n++] = (struct range){ range.end, space->holes[first].end };
	if (space->holes[last - 1].start < range.start)
		rest[n++] = (struct range){ space->holes[last - 1].start, range.start };
	splice_holes(space, first, last, rest, n);
}

/* The next hole from @i on that has room for @size, or n_holes. */
static uint32_t next_fit(const struct known_space *space, uint32_t i, uint64_t size)
{
	while (i < space->n_holes && size_of(space->holes[i]) < size)
		i++;
	return i;
}

static uint16_t *slot_hint(struct places *places, uint64_t start)
{
	uint64_t hash = start * UINT64_C(0x9e3779b97f4a7c15) >> 40;

	return &places->slot_hints[hash % ARRAY_SIZE(places->slot_hints)];
}

/* Returns the slot that @range now has, or PLACES_SLOTS. */
static uint32_t learn(struct places *places, struct known_space *space, const struct event *event,
		      struct range range)
{
	move_anchor(space, range);
	if (range.start >= range.end)
		return PLACES_SLOTS;
	if (event->type != EVENT_MAP) {
		open_hole(space, range);
		return PLACES_SLOTS;
	}
	fill_hole(space, range);
	if (event->map.call == CALL_MPROTECT ||
	    (places->n_free_slots == 0 && places->n_slots == PLACES_SLOTS))
		return PLACES_SLOTS;

	uint32_t slot = places->n_free_slots > 0 ? places->free_slots[--places->n_free_slots]
						 : places->n_slots++;
	places->slots[slot] = range;
	return slot;
}

static void free_slot(struct places *places, uint32_t slot)
{
	places->slots[slot] = (struct range){ 0 };
	places->free_slots[places->n_free_slots++] = (uint16_t)slot;
	places->last_slot = slot;
}

/* Each of these three returns the place, or PLACE_ADDRESS if it has none to offer. */
static unsigned put_slot(struct places *places, struct buffer *columns, struct range range)
{
	uint32_t slot = *slot_hint(places, range.start);

	if (slot >= places->n_slots || range.end == 0 || places->slots[slot].start != range.start ||
	    places->slots[slot].end != range.end)
		return PLACE_ADDRESS;

	uint32_t step = (slot + places->n_slots - places->last_slot) % places->n_slots;
	buffer_put_byte(&columns[COLUMN_SLOT_LOW], (uint8_t)step);
	buffer_put_byte(&columns[COLUMN_SLOT_HIGH], (uint8_t)(step >> 8));
	free_slot(places, slot);
	return PLACE_SLOT;
}

static unsigned put_hole(const struct known_space *space, struct range range)
{
	for (uint32_t rank = 0, i = 0; rank < HOLE_RANKS; rank++, i++) {
		i = next_fit(space, i, size_of(range));
		if (i == space->n_holes || space->holes[i].end < range.end)
			break;
		if (space->holes[i].end == range.end)
			return PLACE_HOLE + rank;
	}
	return PLACE_ADDRESS;
}

static unsigned put_anchor(const struct known_space *space, struct buffer *columns,
			   struct range range)
{
	uint32_t i = find_anchor(space, range.start);
	if (i == space->n_anchors)
		return PLACE_ADDRESS;

	const struct anchor *anchor = &space->anchors[i];
	unsigned place = PLACE_ANCHOR + RELATION_COUNT * i;
	if (range.end == anchor->floor)
		return place + ENDS_AT_FLOOR;
	if (range.end == anchor->last.start)
		return place + ENDS_AT_START;
	if (range.start == anchor->last.end)
		return place + STARTS_AT_END;
	buffer_put_varint(&columns[COLUMN_DISTANCE],
			  to_signed_pages(range.start - anchor->last.start));
	return place + AT_DISTANCE;
}

void places_put(struct places *places, struct buffer *columns, const struct event *event,
		struct range range)
{
	struct known_space *space = space_of(places, event->pid);
	bool is_map = event->type == EVENT_MAP;
	unsigned place = is_map ? put_hole(space, range) : put_slot(places, columns, range);

	if (place == PLACE_ADDRESS)
		place = put_anchor(space, columns, range);
	if (place == PLACE_ADDRESS)
		buffer_put_varint(&columns[COLUMN_ADDRESS], to_pages(range.start));
	if (place != PLACE_SLOT)
		buffer_put_varint(&columns[COLUMN_SIZE], to_pages(size_of(range)));
	buffer_put_byte(&columns[is_map ? COLUMN_MAP_PLACE : COLUMN_UNMAP_PLACE], (uint8_t)place);

	uint32_t slot = learn(places, space, event, range);
	if (slot < PLACES_SLOTS)
		*slot_hint(places, range.start) = (uint16_t)slot;
}

/* Each of these three returns false if the place does not exist. */
static bool get_slot(struct places *places, struct cursor *columns, struct range *ret)
{
	uint32_t step = cursor_byte(&columns[COLUMN_SLOT_LOW]) |
			(uint32_t)cursor_byte(&columns[COLUMN_SLOT_HIGH]) << 8;
	if (step >= places->n_slots)
		return false;

	uint32_t slot = (places->last_slot + step) % places->n_slots;
	*ret = places->slots[slot];
	if (ret->end == 0)
		return false;
	free_slot(places, slot);
	return true;
}

static bool get_hole(const struct known_space *space, unsigned rank, uint64_t size, uint64_t *ret)
{
	uint32_t i = next_fit(space, 0, size);

	for (; rank > 0 && i < space->n_holes; rank--)
		i = next_fit(space, i + 1, size);
	if (i == space->n_holes)
		return false;
	*ret = space->holes[i].end - size;
	return true;
}

static bool get_anchor(const struct known_space *space, struct cursor *columns, unsigned code,
		       uint64_t size, uint64_t *ret)
{
	if (code / RELATION_COUNT >= space->n_anchors)
		return false;

	const struct anchor *anchor = &space->anchors[code / RELATION_COUNT];
	switch (code % RELATION_COUNT) {
	case ENDS_AT_START:
		*ret = anchor->last.start - size;
		break;
	case STARTS_AT_END:
		*ret = anchor->last.end;
		break;
	case ENDS_AT_FLOOR:
		*ret = anchor->floor - size;
		break;
	default:
		*ret = anchor->last.start +
		       from_signed_pages(cursor_varint(&columns[COLUMN_DISTANCE]));
	}
	return true;
}

struct range places_get(struct places *places, struct cursor *columns, const struct event *event)
{
	struct known_space *space = space_of(places, event->pid);
	struct cursor *codes =
		&columns[event->type == EVENT_MAP ? COLUMN_MAP_PLACE : COLUMN_UNMAP_PLACE];
	unsigned place = cursor_byte(codes);
	struct range range = { 0 };
	bool found = true;

	if (place == PLACE_SLOT) {
		found = get_slot(places, columns, &range);
	} else {
		uint64_t size = from_pages(cursor_varint(&columns[COLUMN_SIZE]));

		if (place == PLACE_ADDRESS)
			range.start = from_pages(cursor_varint(&columns[COLUMN_ADDRESS]));
		else if (place < PLACE_ANCHOR)
			found = get_hole(space, place - PLACE_HOLE, size, &range.start);
		else
			found = get_anchor(space, columns, place - PLACE_ANCHOR, size,
					   &range.start);
		range.end = range.start + size;
	}
	if (!found)
		cursor_fail(codes);
	learn(places, space, event, range);
	return range;
}
