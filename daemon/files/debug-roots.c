#include "files/debug-roots.h"

/* It starts zeroed but for the first two. */
struct root_search {
	const struct worker *worker;
	const struct file_locator *locator;
	size_t n_tried;
	uint32_t root;
	struct debug_finder finder;
};

static int open_in_root(void *context, const char *path)
{
	const struct root_search *search = context;

	if (worker_is_stopping(search->worker))
		return -ECANCELED;
	return broker_open_elf(search->worker->channel, search->root, path);
}

static bool next_root(struct root_search *search)
{
	const uint32_t roots[] = { 0, search->locator->mapping.tid,
				   search->locator->users->oldest };

	search->finder = (struct debug_finder){ open_in_root, .context = search };
	while (search->n_tried < ARRAY_SIZE(roots)) {
		size_t i = search->n_tried++;

		search->root = roots[i];
		if (i == 0 || (roots[i] && roots[i] != roots[i - 1]))
			return true;
	}
	return false;
}

bool debug_roots_find_file(const struct worker *worker, const struct file_locator *locator,
			   const struct elf_file *file, struct debug_file *ret)
{
	for (struct root_search search = { worker, locator }; next_root(&search);)
		if (debug_file_find(file, locator->file->path->bytes, &search.finder, ret))
			return true;
	return false;
}

bool debug_roots_find_lines(const struct worker *worker, const struct file_locator *locator,
			    const struct elf_file *file, struct line_source *ret)
{
	for (struct root_search search = { worker, locator }; next_root(&search);)
		if (line_source_open(file, locator->file->path->bytes, &search.finder, ret))
			return true;
	return false;
}
