/* The operator's labels, each as "KEY=VALUE". */
#pragma once

#include <string.h>

#include "cli/command.h"

/* With those that the shipper adds, this stays within Pyroscope's 30. */
#define LABELS_MAX 20
#define LABEL_VALUE_MAX 1024

struct labels {
	const char *items[LABELS_MAX]; /* Sorted. */
	size_t n;
};

/* Takes each value of an option. Says what is wrong, and returns the exit status. */
int option_labels(const struct invocation *invocation, const char *name, struct labels *ret);

/* @key may also be a whole label. */
bool labels_have_key(const struct labels *labels, const char *key);

static inline size_t label_key_size(const char *label)
{
	return strcspn(label, "=");
}
