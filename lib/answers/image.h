/* Which loaded program or library a mapping is part of. Only its code has a known content. */
#pragma once

#include "model/space.h"

struct load_span {
	struct file *code; /* Borrowed from the space; NULL if the mapping is part of none. */
	uint64_t start;	   /* Of its lowest mapping. */
};

/* Anonymous memory right behind an image's data is taken for its .bss. */
struct load_span image_of(const struct space *space, const struct mapping *mapping);
