/* The files that have an object's source lines, and the reading of them in a confined process. */
#pragma once

#include "symbols/confined.h"
#include "symbols/debug-file.h"
#include "symbols/line-text.h"

/* What a reader may allocate under mmapd.service, whose MemoryMax= it shares. */
#define LINE_READER_MEMORY (256 * MIB)
#define LINE_READER_SECONDS 120

/* It starts zeroed, and is open if @file is. */
struct line_source {
	struct debug_file file;
	int shared_fd;	  /* The file into which dwz has moved common parts; or -1. */
	bool is_separate; /* @file is a debug file, and not the object itself. */
};

void line_source_done(struct line_source *source);

/* @file is at @path. It needs no more than a build id, if the object itself is out of reach. */
bool line_source_open(const struct elf_file *file, const char *path,
		      const struct debug_finder *finder, struct line_source *ret);

/* Link-time addresses, in rising order, and an answer for each. */
struct line_batch {
	const uint64_t *addresses;
	size_t n;
	char **texts; /* See line-text.h. NULL until it is known, and empty if there is nothing. */
};

/* Fills in new strings. -EBADMSG: the source is damaged, or beyond the limits. */
int line_source_read(const struct line_source *source, struct confinement *confinement,
		     const struct line_batch *batch);

void line_batch_free_texts(const struct line_batch *batch);

/* These two run in the confined process. Each fills in those texts that it knows and are NULL. */
int go_lines_read(const struct elf_file *file, const struct line_batch *batch);
int dwarf_lines_read(int fd, int shared_fd, const struct line_batch *batch);

static inline int compare_u64(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}
