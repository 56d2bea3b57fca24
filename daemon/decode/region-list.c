/* A line is its distance from the last, its size, a byte of flags, and what those announce. */
#include "decode/region-list.h"

#include "base/cleanup.h"
#include "base/hashset.h"
#include "base/slice.h"
#include "decode/procfs.h"

enum {
	PERMS_MASK = 15,
	HAS_FILE = 16,
	HAS_NEW_NAME = 32,
	HAS_OLD_NAME = 64, /* Followed by where that name was first. */
};

void region_list_done(struct region_list *list)
{
	buffer_done(&list->bytes);
	idmap_done(&list->names);
}

static struct slice take_name(struct cursor *bytes)
{
	size_t size = cursor_varint(bytes);

	return (struct slice){ (const char *)cursor_take(bytes, size), size };
}

static struct slice name_at(const struct buffer *bytes, size_t position)
{
	struct cursor rest = cursor_over(bytes->data + position, bytes->size - position);

	return take_name(&rest);
}

/* Where the list has the name of @region already, or 0. */
static size_t find_name(const struct region_list *list, const struct region *region, uint64_t hash)
{
	size_t position = idmap_get_number(&list->names, hash);
	struct slice name = position ? name_at(&list->bytes, position) : (struct slice){ 0 };

	return name.bytes && name.size == region->name_size &&
			       memcmp(name.bytes, region->name, name.size) == 0
		       ? position
		       : 0;
}

int region_list_add(struct region_list *list, const struct region *region)
{
	struct buffer *bytes = &list->bytes;
	uint64_t hash = region->name_size ? hash_bytes(region->name, region->name_size, 0) : 0;
	size_t old_name = region->name_size ? find_name(list, region, hash) : 0;
	unsigned flags = region->perms |
			 (old_name	      ? HAS_OLD_NAME
			  : region->name_size ? HAS_NEW_NAME
					      : 0) |
			 (region_is_file(region) || region->offset ? HAS_FILE : 0);

	buffer_put_varint(bytes, region->start - list->last_end); /* It wraps if they overlap. */
	buffer_put_varint(bytes, region->end - region->start);
	buffer_put_byte(bytes, (uint8_t)flags);
	list->last_end = region->end;
	if (flags & HAS_FILE) {
		buffer_put_varint(bytes, region->offset);
		buffer_put_varint(bytes, region->major);
		buffer_put_varint(bytes, region->minor);
		buffer_put_varint(bytes, region->inode);
	}
	if (flags & HAS_OLD_NAME)
		buffer_put_varint(bytes, old_name);
	if (!(flags & HAS_NEW_NAME))
		return bytes->failed ? -ENOMEM : 0;

	size_t position = bytes->size;
	buffer_put_varint(bytes, region->name_size);
	buffer_append(bytes, region->name, region->name_size);
	list->has_line_break |= memchr(region->name, '\n', region->name_size) != NULL;
	return bytes->failed ? -ENOMEM : idmap_put_number(&list->names, hash, position);
}

int region_list_consume(struct region_list *list, struct buffer *text)
{
	_cleanup_(buffer_done) struct buffer scratch = { 0 };
	const uint8_t *last_break = text->size ? memrchr(text->data, '\n', text->size) : NULL;
	struct region region;
	int r;

	if (!last_break)
		return 0;
	size_t size = (size_t)(last_break - text->data) + 1;
	struct cursor lines = cursor_over(text->data, size);
	while ((r = maps_next(&lines, &scratch, &region)) > 0)
		if (region_list_add(list, &region) < 0)
			return -ENOMEM;
	text->size -= size;
	memmove(text->data, text->data + size, text->size);
	return r;
}

const struct region *region_reader_next(struct region_reader *reader)
{
	struct cursor *unread = &reader->unread;
	struct region *region = &reader->region;

	if (cursor_left(unread) == 0)
		return NULL;

	*region = (struct region){ .start = region->end + cursor_varint(unread), .name = "" };
	region->end = region->start + cursor_varint(unread);

	unsigned flags = cursor_byte(unread);
	region->perms = flags & PERMS_MASK;
	if (flags & HAS_FILE) {
		region->offset = cursor_varint(unread);
		region->major = (uint32_t)cursor_varint(unread);
		region->minor = (uint32_t)cursor_varint(unread);
		region->inode = cursor_varint(unread);
	}
	if (flags & (HAS_NEW_NAME | HAS_OLD_NAME)) {
		struct slice name = flags & HAS_NEW_NAME
					    ? take_name(unread)
					    : name_at(reader->bytes, cursor_varint(unread));

		region->name = name.bytes;
		region->name_size = (uint32_t)name.size;
	}
	return region;
}
