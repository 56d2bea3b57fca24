#include "symbols/demangle.h"

#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "symbols/entry.h"

/* A short name can stand for an exponentially long one. */
#define DEMANGLED_SIZE_MAX (16 * KIB)

struct demangling {
	struct buffer *buffer;
	size_t limit;
	jmp_buf give_up;
};

typedef int (*demangler)(const char *, int, demangle_callbackref, void *);

static void take_piece(const char *piece, size_t size, void *context)
{
	struct demangling *demangling = context;

	buffer_append(demangling->buffer, piece, size);
	/* There is no other way to stop libiberty, which keeps its state on the stack. */
	if (demangling->buffer->failed || demangling->buffer->size > demangling->limit)
		longjmp(demangling->give_up, 1);
}

static bool try_demangler(struct buffer *buffer, const char *name, demangler demangle, int options)
{
	const size_t before = buffer->size;
	struct demangling demangling = { .buffer = buffer, .limit = before + DEMANGLED_SIZE_MAX };

	if (setjmp(demangling.give_up) == 0) {
		if (demangle(name, options, take_piece, &demangling) && buffer->size > before)
			return true;
	}
	buffer->size = before;
	return false;
}

void buffer_put_demangled(struct buffer *buffer, const char *link_name)
{
	size_t size = strcspn(link_name, "@");
	char name[SYMBOL_NAME_MAX + 1];

	if (link_name[0] == '_' && size < sizeof(name)) {
		memcpy(name, link_name, size);
		name[size] = '\0';
		/*
		 * Rust's older names are valid C++ too, so Rust goes first. The recursion limit for
		 * C++ would refuse every name above 1024 bytes; SYMBOL_NAME_MAX serves instead.
		 */
		if (try_demangler(buffer, name, rust_demangle_callback, DMGL_NO_OPTS) ||
		    try_demangler(buffer, name, cplus_demangle_v3_callback, DMGL_NO_RECURSE_LIMIT))
			link_name += size;
	}
	buffer_puts(buffer, link_name);
}
