/*
 * The tables that all profiles of one OTLP request share. An entry is packed as it is added, and
 * held once. Running out of memory sets @packed.failed, and the indexes are then of no use.
 */
#pragma once

#include "base/slice.h"
#include "profile/profile.h"

#define OTLP_TABLE_COUNT 7

/* It starts zeroed. */
struct otlp_dictionary {
	struct buffer packed; /* A ProfilesDictionary. */
	struct hashset entries;
	int32_t sizes[OTLP_TABLE_COUNT];
	struct buffer scratch;
};

/* Empties it, for another request. */
void otlp_dictionary_done(struct otlp_dictionary *dictionary);

/* Each returns the index in its table. Texts may have any bytes. */
int32_t otlp_add_string(struct otlp_dictionary *dictionary, const char *text);
int32_t otlp_add_attribute(struct otlp_dictionary *dictionary, const char *key, const char *value);

/* @profile is by site. */
int32_t otlp_add_stack(struct otlp_dictionary *dictionary, const struct profile *profile,
		       const struct profile_stack *stack);
