#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "export/formats.h"

struct line {
	size_t position;
	uint64_t value;
};

/* The format has no way to quote a semicolon. */
static void put_name(struct buffer *text, const char *name)
{
	size_t start = text->size;

	if (!*name)
		name = "[unknown]";
	buffer_put_escaped(text, name, strlen(name));
	for (size_t i = start; i < text->size; i++)
		if (text->data[i] == ';')
			text->data[i] = ':';
}

static int compare_lines(const void *first, const void *second, void *text)
{
	const struct line *a = first, *b = second;

	return strcmp((const char *)text + a->position, (const char *)text + b->position);
}

int folded_write(const struct profile *profile, FILE *file)
{
	bool shows_count = profile_values_of(profile->type)->shows_count;
	size_t n = profile->stacks.n;
	_cleanup_(buffer_done) struct buffer text = { 0 };
	_cleanup_free_ struct line *lines = calloc(n + 1, sizeof(*lines));
	if (!lines)
		return -ENOMEM;

	for (size_t i = 0; i < n; i++) {
		const struct profile_stack *stack = profile->stacks.items[i];

		lines[i] = (struct line){ text.size, shows_count ? stack->count : stack->weight };
		put_name(&text, stack->owner.comm);
		for (size_t level = stack->depth; level-- > 0;) {
			buffer_put_byte(&text, ';');
			put_name(&text, profile->functions.items[stack->functions[level]]->name);
		}
		buffer_put_byte(&text, '\0');
	}
	if (text.failed)
		return -ENOMEM;

	qsort_r(lines, n, sizeof(*lines), compare_lines, text.data);
	for (size_t i = 0; i < n; i++) {
		if (i + 1 < n && compare_lines(&lines[i], &lines[i + 1], text.data) == 0)
			lines[i + 1].value += lines[i].value;
		else if (fprintf(file, "%s %" PRIu64 "\n", text.data + lines[i].position,
				 lines[i].value) < 0)
			return -errno;
	}
	return 0;
}
