#include "log/places.h"

/* Ranges further apart than this lie in different regions. */
#define REGION_REACH (16 * GIB)
/* Many processes can have one address, and so one chain. */
#define CHAIN_STEPS_MAX 16

enum relation {
	AT_DISTANCE,
	ENDS_AT_START,
	STARTS_AT_END,
	ENDS_AT_FLOOR,
	ENDS_AT_END,
	ENDS_AT_CEILING,
	RELATION_COUNT,
};

enum {
	PLACE_ADDRESS,
	PLACE_SLOT,
	PLACE_BELOW_SLOT,
	PLACE_ANCHOR, /* Plus RELATION_COUNT * anchor + relation. */
};

void places_reset(struct places *places)
{
	for (size_t i = 0; i < PLACES_SPACES; i++)
		places->spaces[i].n_anchors = 0;
	memset(places->chains, 0, sizeof(places->chains));
	places->n_slots = places->n_free_slots = places->last_slot = 0;
}

void places_forget(struct places *places, uint32_t pid)
{
	struct known_space *space = &places->spaces[pid % PLACES_SPACES];

	space->pid = pid;
	space->n_anchors = 0;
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

/* @i is what find_anchor() says of the range's start. */
static inline void move_anchor(struct known_space *space, uint32_t i, struct range range)
{
	struct anchor moved = { range, range.start, range.end };

	if (i < space->n_anchors) {
		moved.floor = MIN(moved.floor, space->anchors[i].floor);
		moved.ceiling = MAX(moved.ceiling, space->anchors[i].ceiling);
	} else if (i < PLACES_ANCHORS) {
		space->n_anchors++;
	} else {
		i--;
	}
	for (; i > 0; i--)
		space->anchors[i] = space->anchors[i - 1];
	space->anchors[0] = moved;
}

/* Returns whether @range got a slot, which is then the last one. */
static inline bool take_slot(struct places *places, const struct event *event, struct range range)
{
	if (event->type != EVENT_MAP || event->map.call == CALL_MPROTECT || range.end == 0 ||
	    (places->n_free_slots == 0 && places->n_slots == PLACES_SLOTS))
		return false;

	places->last_slot = places->n_free_slots > 0 ? places->free_slots[--places->n_free_slots]
						     : places->n_slots++;
	places->slots[places->last_slot] = range;
	return true;
}

static void free_slot(struct places *places, uint32_t slot)
{
	places->slots[slot] = (struct range){ 0 };
	places->free_slots[places->n_free_slots++] = (uint16_t)slot;
	places->last_slot = slot;
}

static inline uint16_t *chain_of(struct places *places, uint64_t start)
{
	return &places->chains[(start * UINT64_C(0x9e3779b97f4a7c15) >> 40) % PLACES_CHAINS];
}

/* The link to the newest slot whose range starts at @start; or NULL. */
static inline uint16_t *find_link(struct places *places, uint64_t start)
{
	uint16_t *link = chain_of(places, start);

	for (unsigned steps = 0; *link && steps < CHAIN_STEPS_MAX; steps++) {
		if (places->slots[*link - 1].start == start)
			return link;
		link = &places->links[*link - 1];
	}
	return NULL;
}

/* Counts @n slots back from the last, and around. Doing that twice gives @n again. */
static inline uint32_t count_back(const struct places *places, uint32_t n)
{
	return places->last_slot - n + (n > places->last_slot ? places->n_slots : 0);
}

static inline void put_slot(const struct places *places, struct buffer *columns, uint32_t slot)
{
	uint32_t steps = count_back(places, slot);

	buffer_put_byte(&columns[COLUMN_SLOT_LOW], (uint8_t)steps);
	buffer_put_byte(&columns[COLUMN_SLOT_HIGH], (uint8_t)(steps >> 8));
}

static inline enum relation relate(const struct anchor *anchor, struct range range)
{
	if (range.end == anchor->floor)
		return ENDS_AT_FLOOR;
	if (range.end == anchor->last.start)
		return ENDS_AT_START;
	if (range.end == anchor->last.end)
		return ENDS_AT_END;
	if (range.end == anchor->ceiling)
		return ENDS_AT_CEILING;
	return range.start == anchor->last.end ? STARTS_AT_END : AT_DISTANCE;
}

/* Codes a range that is not that of a slot. Returns its place. */
static inline unsigned put_position(struct places *places, const struct known_space *space,
				    uint32_t i, struct buffer *columns, struct range range)
{
	const struct anchor *anchor = i < space->n_anchors ? &space->anchors[i] : NULL;
	enum relation relation = anchor ? relate(anchor, range) : AT_DISTANCE;
	const uint16_t *above = relation == AT_DISTANCE ? find_link(places, range.end) : NULL;

	buffer_put_varint(&columns[COLUMN_SIZE], to_pages(range.end - range.start));
	if (above) {
		put_slot(places, columns, *above - 1);
		return PLACE_BELOW_SLOT;
	}
	if (!anchor) {
		buffer_put_varint(&columns[COLUMN_ADDRESS], to_pages(range.start));
		return PLACE_ADDRESS;
	}
	if (relation == AT_DISTANCE)
		buffer_put_varint(&columns[COLUMN_DISTANCE],
				  to_signed_pages(range.start - anchor->last.start));
	return PLACE_ANCHOR + RELATION_COUNT * i + relation;
}

void places_put(struct places *places, struct buffer *columns, const struct event *event,
		struct range range)
{
	struct known_space *space = space_of(places, event->pid);
	bool is_map = event->type == EVENT_MAP;
	uint32_t anchor = find_anchor(space, range.start);
	uint16_t *link = is_map ? NULL : find_link(places, range.start);
	unsigned place = PLACE_SLOT;

	if (link && places->slots[*link - 1].end == range.end) {
		put_slot(places, columns, *link - 1);
		free_slot(places, *link - 1);
		*link = places->links[*link - 1];
	} else {
		place = put_position(places, space, anchor, columns, range);
	}
	buffer_put_byte(&columns[is_map ? COLUMN_MAP_PLACE : COLUMN_UNMAP_PLACE], (uint8_t)place);
	move_anchor(space, anchor, range);
	if (take_slot(places, event, range)) {
		link = chain_of(places, range.start);
		places->links[places->last_slot] = *link;
		*link = (uint16_t)(places->last_slot + 1);
	}
}

/* Each of these three returns false if the place does not exist. */
static bool get_slot(const struct places *places, struct cursor *columns, uint32_t *ret)
{
	uint32_t steps = cursor_byte(&columns[COLUMN_SLOT_LOW]) |
			 (uint32_t)cursor_byte(&columns[COLUMN_SLOT_HIGH]) << 8;

	*ret = count_back(places, steps);
	return steps < places->n_slots && places->slots[*ret].end != 0;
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
	case ENDS_AT_END:
		*ret = anchor->last.end - size;
		break;
	case ENDS_AT_CEILING:
		*ret = anchor->ceiling - size;
		break;
	default:
		*ret = anchor->last.start +
		       from_signed_pages(cursor_varint(&columns[COLUMN_DISTANCE]));
	}
	return true;
}

static bool get_range(struct places *places, const struct known_space *space,
		      struct cursor *columns, unsigned place, struct range *ret)
{
	uint32_t slot = 0;

	if ((place == PLACE_SLOT || place == PLACE_BELOW_SLOT) && !get_slot(places, columns, &slot))
		return false;
	if (place == PLACE_SLOT) {
		*ret = places->slots[slot];
		free_slot(places, slot);
		return true;
	}

	uint64_t size = from_pages(cursor_varint(&columns[COLUMN_SIZE]));
	if (place == PLACE_ADDRESS)
		ret->start = from_pages(cursor_varint(&columns[COLUMN_ADDRESS]));
	else if (place == PLACE_BELOW_SLOT)
		ret->start = places->slots[slot].start - size;
	else if (!get_anchor(space, columns, place - PLACE_ANCHOR, size, &ret->start))
		return false;
	ret->end = ret->start + size;
	return true;
}

struct range places_get(struct places *places, struct cursor *columns, const struct event *event)
{
	struct known_space *space = space_of(places, event->pid);
	struct cursor *codes =
		&columns[event->type == EVENT_MAP ? COLUMN_MAP_PLACE : COLUMN_UNMAP_PLACE];
	struct range range = { 0 };

	if (!get_range(places, space, columns, cursor_byte(codes), &range))
		cursor_fail(codes);
	move_anchor(space, find_anchor(space, range.start), range);
	take_slot(places, event, range);
	return range;
}
