/* Checks every byte of the store. */
#pragma once

#include "base/error.h"

struct store_summary {
	size_t entries, damaged; /* @entries includes the damaged ones. */
	size_t newer;		 /* Entries in a later format, which were not checked. */
};

/* Told of each damaged entry: its path below the log directory, and what is wrong with it. */
typedef void (*store_damage_handler)(void *context, const char *path, const char *problem);

/* @dir is the log directory. Damage is no failure. @on_damage may be NULL. */
int store_verify(const char *dir, store_damage_handler on_damage, void *context,
		 struct store_summary *ret, struct mmapd_error *err);
