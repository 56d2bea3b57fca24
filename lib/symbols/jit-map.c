#include "symbols/jit-map.h"

#include "base/macro.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool is_blank(uint8_t byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r';
}

static void skip_blanks(struct cursor *line)
{
	while (line->at < line->end && is_blank(*line->at))
		line->at++;
}

static int hex_digit(uint8_t byte)
{
	if (byte >= '0' && byte <= '9')
		return byte - '0';
	byte |= 0x20;
	return byte >= 'a' && byte <= 'f' ? byte - 'a' + 10 : -1;
}

/* A number, with or without 0x, and the blanks behind it. */
static bool take_number(struct cursor *line, uint64_t *ret)
{
	if (cursor_left(line) > 2 && line->at[0] == '0' && (line->at[1] | 0x20) == 'x')
		line->at += 2;

	const uint8_t *first = line->at;
	uint64_t value = 0;
	for (int digit; line->at < line->end && (digit = hex_digit(*line->at)) >= 0; line->at++) {
		if (value >> 60)
			return false;
		value = value << 4 | (uint64_t)digit;
	}
	if (line->at == first || line->at == line->end || !is_blank(*line->at))
		return false;
	skip_blanks(line);
	*ret = value;
	return true;
}

static bool parse_line(struct cursor line, struct jit_function *ret)
{
	size_t mark_size = strlen(BYTE_ORDER_MARK);
	uint64_t start, size;

	if (cursor_left(&line) >= mark_size && memcmp(line.at, BYTE_ORDER_MARK, mark_size) == 0)
		line.at += mark_size;
	skip_blanks(&line);
	while (line.end > line.at && is_blank(line.end[-1]))
		line.end--;
	if (!take_number(&line, &start) || !take_number(&line, &size) || size == 0 ||
	    size > JIT_FUNCTION_SIZE_MAX || size > UINT64_MAX - start ||
	    memchr(line.at, '\0', cursor_left(&line)))
		return false;

	*ret = (struct jit_function){
		.start = start,
		.end = start + size,
		.name = (const char *)line.at,
		.name_size = MIN(cursor_left(&line), JIT_NAME_MAX),
	};
	return true;
}

bool jit_map_next(struct cursor *text, struct jit_function *ret)
{
	while (cursor_left(text) > 0) {
		const uint8_t *feed = memchr(text->at, '\n', cursor_left(text));
		if (!feed)
			break;

		struct cursor line = { .at = text->at, .end = feed };
		text->at = feed + 1;
		if (parse_line(line, ret))
			return true;
	}
	return false;
}
