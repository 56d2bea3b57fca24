/*
 * Where in the source an instruction comes from, as the store keeps it: a line of text for each
 * inlined call, innermost first, and a last one for the function that holds them all.
 */
#pragma once

#include "base/buffer.h"
#include "symbols/entry.h"

/* Of more, the innermost and the last are kept. */
#define SOURCE_LINES_MAX 100
#define LINE_TEXT_SIZE_MAX (SOURCE_LINES_MAX * (2 * SYMBOL_NAME_MAX + 16))

struct source_line {
	const char *function; /* As the compiler has it. Empty in the last, which a symbol names. */
	const char *file;     /* Empty if unknown. */
	uint32_t line;	      /* 0 if unknown. */
};

void line_text_put(struct buffer *text, struct source_line line);

/* Splits @text in place, into at most SOURCE_LINES_MAX. Returns how many; 0 if it is damaged. */
size_t line_text_parse(char *text, struct source_line *ret);
