/*
 * Names for the frames and addresses of a log, from the store beside it. A name comes only from the
 * very content that was mapped, and only from a symbol that covers the address: where there is
 * none, the answer is the object and an offset. Use each symbolizer from one thread at a time.
 *
 * A file's object event can follow its first use, so symbolize after reading, not on the way.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "event/pool.h"
#include "symbols/line-source.h"

/* Tables beyond this much memory are dropped, least recently used first. One always stays. */
#define SYMBOLIZER_CACHE_SIZE (256 * MIB)

struct symbolizer;

/* The strings are the observed program's text, and are lent until the next call. */
struct symbol {
	const char *name; /* Demangled, without parameters; NULL if no symbol covers it. */
	uint64_t offset;  /* From the symbol's start; 0 without one. */
	uint64_t
		unnamed_offset; /* Without one: from the start of the function, if that is known. */
	const char *object;	/* The last part of the path, "[vdso]", "[kernel]" or "[anon]". */
	bool inferred; /* From FRAME_INFERRED: the code is taken to be a copy of the file's. */
};

/* A log without a store is no error: nothing has a name then. Fails if @dir cannot be opened. */
int symbolizer_open(const char *dir, struct symbolizer **ret, struct mmapd_error *err);

/* Accepts NULL. */
void symbolizer_free(struct symbolizer *symbolizer);
DEFINE_CLEANUP(struct symbolizer *, symbolizer_free)

/* Instead of SYMBOLIZER_CACHE_SIZE. */
void symbolizer_set_cache_size(struct symbolizer *symbolizer, size_t bytes);

/*
 * Fills *@ret, whether or not a symbol is known. Returns 0 or -ENOMEM.
 *
 * A symbolic frame's object is its runtime, such as "[jit]". An anonymous frame has no name here:
 * the caller asks the model what code was there at the time, and passes that as a symbolic frame.
 */
int symbolizer_lookup(struct symbolizer *symbolizer, const struct frame *frame, struct symbol *ret);

/*
 * For code and data alike: the symbol at @distance bytes from the start of @file's lowest mapping,
 * which shows its first PT_LOAD. Unlike a file offset, that also reaches .bss, and tells apart two
 * segments that share a page of the file. @file is the versioned one, of the executable mapping.
 */
int symbolizer_lookup_image(struct symbolizer *symbolizer, const struct file *file,
			    uint64_t distance, struct symbol *ret);

/*
 * Appends the name that every output shows for @frame: "parse_header", "parse_header [inferred]",
 * "libfoo.so+0x1a20", which is where the function starts, or "[kernel]+0xffffffff81000000". Returns
 * 0 or -ENOMEM.
 */
int symbolizer_display_name(struct symbolizer *symbolizer, const struct frame *frame,
			    struct buffer *name);

/*
 * A further source for objects that have a build id: of symbols, if their entry is missing or lacks
 * a full symbol table, and of lines that the store lacks. Those are parsed within @memory.
 */
void symbolizer_set_finder(struct symbolizer *symbolizer, const struct debug_finder *finder,
			   uint64_t memory);

/* From then on, inlined calls are left out. */
void symbolizer_omit_inlines(struct symbolizer *symbolizer);
bool symbolizer_omits_inlines(const struct symbolizer *symbolizer);

/* Loads the lines of @n frames that have the same file. Returns 0 or -ENOMEM. */
int symbolizer_prepare_lines(struct symbolizer *symbolizer, const struct frame *const *frames,
			     size_t n);

/*
 * After that: lends where @frame is in the source until the next call, as in line-text.h, but with
 * the functions as they are shown. Returns how many there are, or -ENOMEM.
 */
int symbolizer_lines(struct symbolizer *symbolizer, const struct frame *frame,
		     struct source_line ret[SOURCE_LINES_MAX]);

#define BUILD_ID_HEX_SIZE (2 * BUILD_ID_SIZE_MAX + 1)

/* Returns @hex, filled in lower case; or NULL if @object is NULL or has no build id. */
const char *object_build_id_hex(const struct object *object, char hex[BUILD_ID_HEX_SIZE]);
