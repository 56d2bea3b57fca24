#include "log/range-coder.h"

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

void range_coder_reset(struct range_coder *ranges)
{
	for (size_t i = 0; i < RANGE_SPACES; i++)
		ranges->spaces[i].n_anchors = 0;
	memset(ranges->chains, 0, sizeof(ranges->chains));
	ranges->n_slots = ranges->n_free_slots = ranges->last_slot = 0;
}

void range_coder_forget(struct range_coder *ranges, uint32_t pid)
{
	struct known_space *space = &ranges->spaces[pid % RANGE_SPACES];

	space->pid = pid;
	space->n_anchors = 0;
}

static struct known_space *space_of(struct range_coder *ranges, uint32_t pid)
{
	struct known_space *space = &ranges->spaces[pid % RANGE_SPACES];

	if (space->pid != pid)
		range_coder_forget(ranges, pid);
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
	} else if (i < RANGE_ANCHORS) {
		space->n_anchors++;
	} else {
		i--;
	}
	for (; i > 0; i--)
		space->anchors[i] = space->anchors[i - 1];
	space->anchors[0] = moved;
}

/* Returns whether @range got a slot, which is then the last one. */
static inline bool take_slot(struct range_coder *ranges, const struct event *event,
			     struct range range)
{
	if (event->type != EVENT_MAP || event->map.call == CALL_MPROTECT || range.end == 0 ||
	    (ranges->n_free_slots == 0 && ranges->n_slots == RANGE_SLOTS))
		return false;

	ranges->last_slot = ranges->n_free_slots > 0 ? ranges->free_slots[--ranges->n_free_slots]
						     : ranges->n_slots++;
	ranges->slots[ranges->last_slot] = range;
	return true;
}

static void free_slot(struct range_coder *ranges, uint32_t slot)
{
	ranges->slots[slot] = (struct range){ 0 };
	ranges->free_slots[ranges->n_free_slots++] = (uint16_t)slot;
	ranges->last_slot = slot;
}

static inline uint16_t *chain_of(struct range_coder *ranges, uint64_t start)
{
	return &ranges->chains[(start * UINT64_C(0x9e3779b97f4a7c15) >> 40) % RANGE_CHAINS];
}

/* The link to the newest slot whose range starts at @start; or NULL. */
static inline uint16_t *find_link(struct range_coder *ranges, uint64_t start)
{
	uint16_t *link = chain_of(ranges, start);

	for (unsigned steps = 0; *link && steps < CHAIN_STEPS_MAX; steps++) {
		if (ranges->slots[*link - 1].start == start)
			return link;
		link = &ranges->links[*link - 1];
	}
	return NULL;
}

/* Counts @n slots back from the last, and around. Doing that twice gives @n again. */
static inline uint32_t count_back(const struct range_coder *ranges, uint32_t n)
{
	return ranges->last_slot - n + (n > ranges->last_slot ? ranges->n_slots : 0);
}

static inline void put_slot(const struct range_coder *ranges, struct buffer *columns, uint32_t slot)
{
	uint32_t steps = count_back(ranges, slot);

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
static inline unsigned put_position(struct range_coder *ranges, const struct known_space *space,
				    uint32_t i, struct buffer *columns, struct range range)
{
	const struct anchor *anchor = i < space->n_anchors ? &space->anchors[i] : NULL;
	enum relation relation = anchor ? relate(anchor, range) : AT_DISTANCE;
	const uint16_t *above = relation == AT_DISTANCE ? find_link(ranges, range.end) : NULL;

	buffer_put_varint(&columns[COLUMN_SIZE], to_pages(range.end - range.start));
	if (above) {
		put_slot(ranges, columns, *above - 1);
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

void range_coder_put(struct range_coder *ranges, struct buffer *columns, const struct event *event,
		     struct range range)
{
	struct known_space *space = space_of(ranges, event->pid);
	bool is_map = event->type == EVENT_MAP;
	uint32_t anchor = find_anchor(space, range.start);
	uint16_t *link = is_map ? NULL : find_link(ranges, range.start);
	unsigned place = PLACE_SLOT;

	if (link && ranges->slots[*link - 1].end == range.end) {
		put_slot(ranges, columns, *link - 1);
		free_slot(ranges, *link - 1);
		*link = ranges->links[*link - 1];
	} else {
		place = put_position(ranges, space, anchor, columns, range);
	}
	buffer_put_byte(&columns[is_map ? COLUMN_MAP_PLACE : COLUMN_UNMAP_PLACE], (uint8_t)place);
	move_anchor(space, anchor, range);
	if (take_slot(ranges, event, range)) {
		link = chain_of(ranges, range.start);
		ranges->links[ranges->last_slot] = *link;
		*link = (uint16_t)(ranges->last_slot + 1);
	}
}

/* Each of these three returns false if the place does not exist. */
static bool get_slot(const struct range_coder *ranges, struct cursor *columns, uint32_t *ret)
{
	uint32_t steps = cursor_byte(&columns[COLUMN_SLOT_LOW]) |
			 (uint32_t)cursor_byte(&columns[COLUMN_SLOT_HIGH]) << 8;

	*ret = count_back(ranges, steps);
	return steps < ranges->n_slots && ranges->slots[*ret].end != 0;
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

static bool get_range(struct range_coder *ranges, const struct known_space *space,
		      struct cursor *columns, unsigned place, struct range *ret)
{
	uint32_t slot = 0;

	if ((place == PLACE_SLOT || place == PLACE_BELOW_SLOT) && !get_slot(ranges, columns, &slot))
		return false;
	if (place == PLACE_SLOT) {
		*ret = ranges->slots[slot];
		free_slot(ranges, slot);
		return true;
	}

	uint64_t size = from_pages(cursor_varint(&columns[COLUMN_SIZE]));
	if (place == PLACE_ADDRESS)
		ret->start = from_pages(cursor_varint(&columns[COLUMN_ADDRESS]));
	else if (place == PLACE_BELOW_SLOT)
		ret->start = ranges->slots[slot].start - size;
	else if (!get_anchor(space, columns, place - PLACE_ANCHOR, size, &ret->start))
		return false;
	ret->end = ret->start + size;
	return true;
}

struct range range_coder_get(struct range_coder *ranges, struct cursor *columns,
			     const struct event *event)
{
	struct known_space *space = space_of(ranges, event->pid);
	struct cursor *codes =
		&columns[event->type == EVENT_MAP ? COLUMN_MAP_PLACE : COLUMN_UNMAP_PLACE];
	struct range range = { 0 };

	if (!get_range(ranges, space, columns, cursor_byte(codes), &range))
		cursor_fail(codes);
	move_anchor(space, find_anchor(space, range.start), range);
	take_slot(ranges, event, range);
	return range;
}
