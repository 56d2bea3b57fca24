/* What perf needs to know of the running kernel in order to name its frames, and no other's. */
#pragma once

#include "base/cursor.h"
#include "event/event.h"

struct running_kernel {
	uint64_t text;	      /* The address of _text. */
	struct object object; /* Only its build id, if that can be read. */
};

/* False unless @boot is the running one, and its addresses are open to this user. */
bool running_kernel_describe(const uint8_t boot[BOOT_ID_SIZE], struct running_kernel *ret);

/* Gives @object the build id among these ELF notes, if there is one. */
void kernel_notes_parse(struct cursor notes, struct object *object);
