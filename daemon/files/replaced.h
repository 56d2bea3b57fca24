/*
 * Notices when a cached file's path leads to different content. inotify tells of most changes at
 * once; the rest, such as a renamed directory, are found by checking the paths in turn, slowly.
 */
#pragma once

#include "files/file-cache.h"

/* The user's other programs need inotify watches too. */
#define REPLACED_WATCHES_MAX 2048

struct replacements {
	struct file_cache *cache;
	int watcher;
	size_t n_watches, n_checking;
	uint64_t next_check_at;
	bool is_finishing;
};

/* It borrows @cache. */
struct replacements replacements_start(struct file_cache *cache);
void replacements_done(struct replacements *replacements);

int replacements_step(struct replacements *replacements, const struct model *model);

/* Has every path checked once more. */
void replacements_finish(struct replacements *replacements);

void replacements_forget(struct replacements *replacements, struct file_entry *entry);
