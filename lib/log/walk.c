#include "log/walk.h"

/* A step of this file's own: nothing to tell, go on. */
#define WALK_ON (WALK_VACUUMED + 1)

void walk_init(struct block_walk *walk, const struct log_directory *directory)
{
	*walk = (struct block_walk){ .directory = directory, .segment = SEGMENT_CLOSED };
}

void walk_done(struct block_walk *walk)
{
	segment_close(&walk->segment);
}

void walk_seek(struct block_walk *walk, struct log_position position)
{
	walk_done(walk);
	walk_init(walk, walk->directory);
	walk->next = position;
}

struct log_damage damage_at(struct log_position position, uint64_t size, const char *reason)
{
	struct log_damage damage = { .offset = position.offset, .size = size, .reason = reason };
	struct segment_name name = segment_name(position.segment);

	_Static_assert(sizeof(damage.file) == sizeof(name.text), "a name must fit");
	memcpy(damage.file, name.text, sizeof(damage.file));
	return damage;
}

/*
 * Opens the first segment from @wanted on. Returns 1, or 0 if there is none. *@ret_older says
 * whether one before @wanted is left: retention goes by age, so then it removed nothing later.
 */
static int open_from(const struct block_walk *walk, uint64_t wanted, struct segment *ret,
		     bool *ret_older, struct mmapd_error *err)
{
	_cleanup_(sequence_list_done) sequence_list list = { 0 };

	int r = segment_open(ret, walk->directory, wanted, err);
	if (r != -ENOENT)
		return r < 0 ? r : 1;
	r = log_directory_list(walk->directory, &list, err);
	if (r < 0 || list.n == 0 || list.items[list.n - 1] < wanted)
		return r;

	/* A listing can show a new file, and miss one that came just before it. */
	r = segment_open(ret, walk->directory, wanted, err);
	for (size_t i = 0; i < list.n && r == -ENOENT; i++)
		if (list.items[i] > wanted)
			r = segment_open(ret, walk->directory, list.items[i], err);
	if (r < 0)
		return r == -ENOENT ? 0 : r;

	/* Asked afresh, since retention may have gone on since the listing. */
	r = log_directory_list(walk->directory, &list, err);
	if (r < 0) {
		segment_close(ret);
		return r;
	}
	*ret_older = list.n > 0 && list.items[0] < wanted;
	return 1;
}

/* Goes on in @segment, which it takes. @wanted is where the walk should have gone on. */
static int enter(struct block_walk *walk, struct segment *segment, struct log_position wanted,
		 bool has_older, struct log_damage *ret_damage)
{
	walk_seek(walk, wanted);
	walk->segment = *segment;
	*segment = SEGMENT_CLOSED;
	if (walk->segment.sequence == wanted.segment)
		return WALK_ON;

	walk->next = (struct log_position){ walk->segment.sequence, 0 };
	if (wanted.segment == 0)
		return WALK_ON;
	*ret_damage = damage_at(wanted, 0,
				walk->segment.sequence - wanted.segment == 1
					? "the segment is missing"
					: "the segment is missing, as is at least the next");
	return has_older ? WALK_DAMAGE : WALK_VACUUMED;
}

static int open_due(struct block_walk *walk, struct log_damage *ret_damage, struct mmapd_error *err)
{
	struct segment segment;
	bool has_older = false;

	int r = open_from(walk, walk->next.segment, &segment, &has_older, err);
	if (r <= 0)
		return r < 0 ? r : WALK_END;
	return enter(walk, &segment, walk->next, has_older, ret_damage);
}

static int pass_header(struct block_walk *walk, struct log_damage *ret_damage)
{
	*ret_damage = damage_at(walk->next, MIN(walk->segment.size, SEGMENT_HEADER_SIZE),
				"the header is damaged, or the file is no segment");
	walk->next.offset = SEGMENT_HEADER_SIZE;
	return walk->segment.header_state == PARSE_DAMAGED ? WALK_BLEMISH : WALK_ON;
}

/* Returns WALK_END where the whole blocks of this segment end, for now. */
static int read_block(struct block_walk *walk, struct block *ret_block,
		      struct log_damage *ret_damage, struct mmapd_error *err)
{
	struct log_position at = walk->next;

	int r = segment_block(&walk->segment, at.offset, ret_block, err);
	if (r < 0 || r == PARSE_SHORT)
		return r < 0 ? r : WALK_END;
	if (r == PARSE_SOUND) {
		walk->next.offset = block_end(ret_block);
		walk->finished = ret_block->kind == BLOCK_SEAL;
		walk->in_damage = false;
		return WALK_BLOCK;
	}
	r = segment_skip_damage(&walk->segment, &walk->next.offset, err);
	if (r < 0)
		return r;
	walk->in_damage = true;
	*ret_damage =
		damage_at(at, walk->next.offset - at.offset,
			  segment_was_renamed(&walk->segment)
				  ? "the segment was written under another name, and needs it back"
				  : "a block's header is damaged");
	return WALK_DAMAGE;
}

static int leave_segment(struct block_walk *walk, struct block *ret_block,
			 struct log_damage *ret_damage, struct mmapd_error *err)
{
	_cleanup_(segment_close) struct segment later = SEGMENT_CLOSED;
	struct log_position wanted = { walk->next.segment + 1, 0 };
	bool has_older = false;

	if (walk->finished && !walk->in_damage && walk->next.offset < walk->segment.size) {
		*ret_damage = damage_at(walk->next, walk->segment.size - walk->next.offset,
					"bytes follow the seal");
		walk->in_damage = true;
		return WALK_BLEMISH;
	}
	int r = open_from(walk, wanted.segment, &later, &has_older, err);
	if (r <= 0)
		return r < 0 ? r : WALK_END;
	if (walk->finished)
		return enter(walk, &later, wanted, has_older, ret_damage);

	/* The writer may have finished this segment since it was last read. */
	r = read_block(walk, ret_block, ret_damage, err);
	if (r != WALK_END)
		return r;
	bool abandoned =
		later.header.previous_end && later.header.previous_end <= walk->next.offset;
	if (abandoned || walk->in_damage || later.sequence != wanted.segment)
		return enter(walk, &later, wanted, has_older, ret_damage);

	*ret_damage = damage_at(walk->next, 0, "the segment is cut short");
	walk->finished = walk->in_damage = true;
	return WALK_DAMAGE;
}

int walk_next(struct block_walk *walk, struct block *ret_block, struct log_damage *ret_damage,
	      struct mmapd_error *err)
{
	int r;

	do {
		if (walk->segment.fd < 0) {
			r = open_due(walk, ret_damage, err);
		} else if (walk->next.offset == 0) {
			r = pass_header(walk, ret_damage);
		} else {
			r = walk->finished ? WALK_END
					   : read_block(walk, ret_block, ret_damage, err);
			if (r == WALK_END)
				r = leave_segment(walk, ret_block, ret_damage, err);
		}
	} while (r == WALK_ON);
	return r;
}
