#include "fleet/labels.h"

#include <ctype.h>

#include "cli/message.h"
#include "cli/options.h"

#define LABEL_KEY_MAX 128

/* As Prometheus and Pyroscope have it, to whom names that start with two underscores belong. */
static bool is_label(const char *label)
{
	size_t size = label_key_size(label);

	if (size == 0 || size > LABEL_KEY_MAX || label[size] != '=' ||
	    isdigit((unsigned char)label[0]) || strncmp(label, "__", 2) == 0)
		return false;
	for (size_t i = 0; i < size; i++)
		if (label[i] != '_' && !(isascii(label[i]) && isalnum((unsigned char)label[i])))
			return false;
	return strlen(label + size + 1) <= LABEL_VALUE_MAX;
}

static int compare_labels(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool labels_have_key(const struct labels *labels, const char *key)
{
	size_t size = label_key_size(key);

	for (size_t i = 0; i < labels->n; i++)
		if (strncmp(labels->items[i], key, size) == 0 && labels->items[i][size] == '=')
			return true;
	return false;
}

int option_labels(const struct invocation *invocation, const char *name, struct labels *ret)
{
	const char *label;

	ret->n = 0;
	for (size_t position = 0; (label = option_next(invocation, name, &position));) {
		if (!is_label(label))
			return usage_error(
				invocation,
				"--%s '%s' is not KEY=VALUE, with a KEY of letters, digits and _ that starts with a letter, and a VALUE of at most %d bytes",
				name, label, LABEL_VALUE_MAX);
		if (ret->n == LABELS_MAX)
			return usage_error(invocation, "--%s can be given at most %d times", name,
					   LABELS_MAX);
		if (labels_have_key(ret, label))
			return usage_error(invocation, "--%s gives %.*s twice", name,
					   (int)label_key_size(label), label);
		ret->items[ret->n++] = label;
	}
	qsort(ret->items, ret->n, sizeof(ret->items[0]), compare_labels);
	return 0;
}
