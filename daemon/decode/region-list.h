/*
 * The lines of a maps file, packed. A process can have 60,000, which wait in memory for their turn
 * among the records. An anonymous one takes about 5 bytes here, against 50 as text.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/idmap.h"
#include "decode/region.h"

/* It starts zeroed. */
struct region_list {
	struct buffer bytes;
	uint64_t last_end;
	struct idmap names;  /* By its hash, where a name is in @bytes. Each is there once. */
	bool has_line_break; /* In a name. */
};

void region_list_done(struct region_list *list);

/* Returns 0 or -ENOMEM. */
int region_list_add(struct region_list *list, const struct region *region);

/* Takes the complete lines off the text of a maps file. Returns 0, -EBADMSG or -ENOMEM. */
int region_list_consume(struct region_list *list, struct buffer *text);

struct region_reader {
	const struct buffer *bytes;
	struct cursor unread;
	struct region region; /* Its name lies in the list. */
};

static inline struct region_reader region_list_read(const struct region_list *list)
{
	return (struct region_reader){ &list->bytes,
				       cursor_over(list->bytes.data, list->bytes.size) };
}

/* Lends the next line until the next call; NULL at the end. */
const struct region *region_reader_next(struct region_reader *reader);
