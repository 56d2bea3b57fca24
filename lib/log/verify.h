/* What a log amounts to, and whether every byte of its segments is sound. */
#pragma once

#include "log/reader.h"

struct log_summary {
	uint64_t bytes;	      /* Segments and store. */
	uint64_t store_bytes; /* The store's part of that. */
	uint64_t segments;
	uint64_t events;     /* Gaps included, checkpoints not. */
	uint64_t gaps, lost; /* As recorded: damage is not among them. */
	uint64_t damaged;    /* Places; log_reader_summary() knows only those that it came by. */
	bool open_ended;     /* The newest segment has no seal: it is being written, or was cut. */
};

/* From seals and block headers. Decodes no events, and leaves the reader where it is. */
int log_reader_summary(struct log_reader *reader, struct log_summary *ret, struct mmapd_error *err);

struct log_damage {
	char file[32];	       /* The segment's name within the directory. */
	uint64_t offset, size; /* The size is 0 where bytes are missing. */
	const char *reason;    /* Static text: "a block fails its checksum". */
};

struct log_damage_sink {
	void (*take)(void *context, const struct log_damage *damage);
	void *context;
};

/*
 * Checks and decodes every block of every segment, but not the store. Damage is no error: it goes
 * to @sink, and is counted in *@ret, whose other counts are of what is sound. Errors are those of
 * log_reader_open().
 */
int log_verify(const char *dir, struct log_damage_sink sink, struct log_summary *ret,
	       struct mmapd_error *err);
