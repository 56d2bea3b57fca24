#include "heap/attacher.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/hashset.h"
#include "heap/preview.h"

static void allocator_free(struct allocator *allocator)
{
	if (!allocator)
		return;
	closep(&allocator->fd);
	free(allocator->sites);
	free(allocator);
}
DEFINE_CLEANUP(struct allocator *, allocator_free)

void attacher_done(struct attacher *attacher)
{
	struct allocator *allocator;

	IDMAP_FOREACH(&attacher->allocators, allocator)
		allocator_free(allocator);
	idmap_done(&attacher->allocators);
}

static int search_file(struct attacher *attacher, const struct content *content, uint64_t key,
		       const struct allocator **ret)
{
	_cleanup_(allocator_freep) struct allocator *allocator = malloc(sizeof(*allocator));
	if (!allocator)
		return -ENOMEM;

	*allocator = (struct allocator){ -1, malloc(sizeof(struct heap_sites)) };
	if (!allocator->sites ||
	    allocator_find_sites(&content->elf, &attacher->costs, allocator->sites) < 0)
		return -ENOMEM;
	if (allocator->sites->n == 0)
		free(take_ptr(&allocator->sites));
	else if ((allocator->fd = fcntl(content->fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return -errno;
	if (idmap_put(&attacher->allocators, key, allocator) < 0)
		return -ENOMEM;
	*ret = take_ptr(&allocator);
	return 0;
}

static int probe(const struct worker *worker, const struct allocator *allocator,
		 struct probe_set *set)
{
	for (size_t i = 0; i < set->n_files; i++)
		if (set->files[i] == allocator)
			return 0;
	if (!allocator->sites)
		return 0;
	if (set->n_files == PROBED_FILES_MAX)
		return -E2BIG;

	struct heap_sites sites = *allocator->sites;
	sites.period = set->period;
	for (uint32_t i = 0; i < sites.n; i++) {
		sites.cookies[i].file = set->n_files % PROBED_FILES_MAX;
		sites.cookies[i].site = (uint8_t)i;
		sites.cookies[i].follower = set->follower;
	}
	int r = broker_attach_heap(worker->channel, set->pid, allocator->fd, &sites);
	if (r == 0)
		set->files[set->n_files++] = allocator;
	return r;
}

/* A probe belongs to an inode, so a copy of the file is another allocator. */
static int probe_content(struct attacher *attacher, const struct worker *worker,
			 const struct content *content, struct probe_set *set)
{
	struct stat status;

	if (!content->version)
		return 0;
	if (fstat(content->fd, &status) < 0)
		return -errno;

	const uint64_t facts[] = { status.st_dev, status.st_ino, content->changed_at,
				   content->size };
	uint64_t key = hash_bytes(facts, sizeof(facts), 0);
	const struct allocator *allocator = idmap_get(&attacher->allocators, key);
	int r = allocator ? 0 : search_file(attacher, content, key, &allocator);
	return r != 0 ? r : probe(worker, allocator, set);
}

int attacher_probe_mapping(struct attacher *attacher, const struct worker *worker,
			   const struct file_locator *locator, struct probe_set *set)
{
	_cleanup_(content_done) struct content content = { 0 };

	/* What cannot be opened is no longer mapped, or is no program. */
	return content_open(worker, locator, &content) < 0
		       ? 0
		       : probe_content(attacher, worker, &content, set);
}

int attacher_probe_like(const struct worker *worker, const struct probe_set *parent,
			struct probe_set *set)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < parent->n_files; i++)
		r = probe(worker, parent->files[i], set);
	return r;
}

struct command_probing {
	struct attacher *attacher;
	const struct worker *worker;
	struct probe_set *set;
};

static int probe_previewed(void *context, int fd)
{
	const struct command_probing *probing = context;
	_cleanup_(content_done) struct content content = { 0 };

	if (content_adopt(fcntl(fd, F_DUPFD_CLOEXEC, 0), 0, &content) < 0)
		return 0;
	return probe_content(probing->attacher, probing->worker, &content, probing->set);
}

int attacher_probe_command(struct attacher *attacher, const struct worker *worker,
			   char *const *argv, const char *directory, struct probe_set *set)
{
	return preview_command(worker->channel, argv, directory, probe_previewed,
			       &(struct command_probing){ attacher, worker, set });
}
