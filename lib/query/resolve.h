/* What an address held: at a moment, last before it, or ever. */
#pragma once

#include "query/moment.h"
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
	struct file
		*image; /* The code of the loaded program or library that it is part of, or NULL. */
	uint64_t image_start;
	struct file *function; /* Its path names the generated function at the address; or NULL. */
	uint64_t function_start;

	uint64_t mapped_at, unmapped_at; /* Wall time. */
	uint64_t unmapped_since; /* For DEPARTURE_UNSEEN, when it was last known to be there. */
	uint64_t vacant_for;	 /* From @unmapped_at to the moment asked about. */
	uint32_t unmapped_by;	 /* A tid, or 0. */
	uint8_t departure, unmap_call;
	bool certain;
};

/* Zeroed, but for @address. */
struct resolution {
	uint64_t address;
	bool mapped;   /* Then its last occupant is still there. */
	bool searched; /* If it has no occupant, it had none before either. */
	bool certain;
	ARRAY(struct occupant) occupants; /* Oldest first. */
};

struct resolver {
	const char *dir;
	struct moment *moment;
	uint64_t since; /* Wall time before which nothing is searched; 0 for the process's start. */
	bool history;	/* Every occupant, not just the last. */
	void (*tell)(void *context,
		     double fraction); /* As for replay_set_progress(). May be NULL. */
	void *tell_context;
	struct resolution *resolutions;
	size_t n;
	struct coverage
		coverage; /* Of all the answers. Set by resolver_run(); without a list of gaps. */
};

/* It seeks if every address is mapped. For the others it reads back until it finds an occupant. */
int resolver_run(struct resolver *resolver, struct mmapd_error *err);
void resolution_done(struct resolution *resolution);

/* As symbolizer_lookup(). */
int occupant_symbol(const struct occupant *occupant, uint64_t address,
		    struct symbolizer *symbolizer, struct symbol *ret);

/* The content that it showed, or NULL. */
const struct object *occupant_object(const struct occupant *occupant);
