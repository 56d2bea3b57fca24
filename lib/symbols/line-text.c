#include "symbols/line-text.h"

#include <inttypes.h>
#include <stdlib.h>

static void put_field(struct buffer *text, const char *field, char end)
{
	for (size_t i = 0; field[i] && i < SYMBOL_NAME_MAX; i++)
		buffer_put_byte(text,
				field[i] == '\t' || field[i] == '\n' ? ' ' : (uint8_t)field[i]);
	buffer_put_byte(text, (uint8_t)end);
}

void line_text_put(struct buffer *text, struct source_line line)
{
	buffer_printf(text, "%" PRIu32 "\t", line.line);
	put_field(text, line.file, '\t');
	put_field(text, line.function, '\n');
}

size_t line_text_parse(char *text, struct source_line *ret)
{
	size_t n = 0;

	for (char *row; n < SOURCE_LINES_MAX && (row = strsep(&text, "\n")) && *row; n++) {
		ret[n].line = (uint32_t)strtoul(strsep(&row, "\t"), NULL, 10);
		ret[n].file = strsep(&row, "\t");
		ret[n].function = row;
		if (!row)
			return 0;
	}
	return n;
}
