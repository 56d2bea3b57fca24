/* A line is its distance from the last, its size, a byte of flags, and what those announce. */
#include "decode/region-list.h"

#include "base/cleanup.h"
#include "decode/procfs.h"

enum {
	PERMS_MASK = 15,
	HAS_FILE = 16,
	HAS_NEW_NAME = 32,
	HAS_LAST_NAME = 64,
};

void region_list_done(struct region_list *list)
{
	buffer_done(&list->bytes);
}

static unsigned name_flag(const struct region_list *list, const struct region *region)
{
	if (region->name_size == 0)
		return 0;
	if (region->name_size == list->last_name_size &&
	    memcmp(list->bytes.data + list->last_name_at, region->name, region->name_size) == 0)
		return HAS_LAST_NAME;
	return HAS_NEW_NAME;
}

int region_list_add(struct region_list *list, const struct region *region)
{
	struct buffer *bytes = &list->bytes;
	unsigned flags = region->perms | name_flag(list, region) |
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
	if (flags & HAS_NEW_NAME) {
		buffer_put_varint(bytes, region->name_size);
		list->last_name_at = bytes->size;
		buffer_append(bytes, region->name, region->name_size);
		list->last_name_size = bytes->failed ? 0 : region->name_size;
	}
	return bytes->failed ? -ENOMEM : 0;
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
	if (flags & HAS_NEW_NAME) {
		reader->last_name_size = (uint32_t)cursor_varint(unread);
		reader->last_name = (const char *)cursor_take(unread, reader->last_name_size);
	}
	if (flags & (HAS_NEW_NAME | HAS_LAST_NAME)) {
		region->name = reader->last_name;
		region->name_size = reader->last_name_size;
	}
	return region;
}
