/* What a log amounts to, and where it is damaged. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct log_summary {
	uint64_t bytes;	      /* Segments and store. */
	uint64_t store_bytes; /* The store's part of that. */
	uint64_t segments;
	uint64_t events;     /* Gaps included, checkpoints not. */
	uint64_t gaps, lost; /* As recorded: damage is not among them. */
	uint64_t damaged;    /* Places; log_reader_summary() knows only those that it came by. */
	bool open_ended;     /* The newest segment has no seal: it is being written, or was cut. */
};

struct log_damage {
	char file[32];	       /* The segment's name within the directory. */
	uint64_t offset, size; /* The size is 0 where bytes are missing. */
	const char *reason;    /* Static text: "a block fails its checksum". */
};
