/* What was at an address, with all that it takes to name it after the mapping has gone. */
#pragma once

#include "model/model.h"
#include "symbols/symbolizer.h"

/* Why an occupant left the address. */
enum departure {
	DEPARTURE_NONE,
	DEPARTURE_UNMAPPED,
	DEPARTURE_REPLACED,
	DEPARTURE_MOVED,
	DEPARTURE_EXEC,
	DEPARTURE_UNSEEN, /* It was found to be gone, by polling or after a gap. */
};

/* One stay of a mapping at an address, as it was last. It holds references to its files. */
struct occupant {
	struct mapping mapping;
	struct file *image; /* The code of the program or library that it is part of, or NULL. */
	uint64_t image_start;
	struct runtime_function *function; /* The generated function at the address, or NULL. */
	uint64_t function_start;

	uint64_t mapped_at, unmapped_at; /* Wall time. */
	uint64_t unmapped_since; /* For DEPARTURE_UNSEEN, when it was last known to be there. */
	uint64_t vacant_for;	 /* From @unmapped_at to the moment asked about. */
	uint32_t unmapped_by;	 /* A tid, or 0. */
	uint8_t departure, unmap_call;
	bool certain;
};

void occupant_done(struct occupant *occupant);

/* Brings @occupant up to date with what @memory shows at @address, if it shows anything. */
void occupant_capture(struct occupant *occupant, const struct memory *memory, uint64_t address);

/* As symbolizer_lookup(). */
int occupant_symbol(const struct occupant *occupant, uint64_t address,
		    struct symbolizer *symbolizer, struct symbol *ret);

/* The content that it showed, or NULL. */
const struct object *occupant_object(const struct occupant *occupant);
