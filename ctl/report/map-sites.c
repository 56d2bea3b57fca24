#include "report/map-sites.h"

#define WITH_STACK_MAX 30000
#define WITH_NAME_MAX 50000
#define FRAMES_MAX 1000000
#define LARGE_SIZE (4 * MIB)

struct map_site {
	struct site_key key;
	uint32_t pid; /* If the stack may have generated code, whose names are the process's own. */
	uint32_t number;
};

void map_sites_done(struct map_sites *sites)
{
	for (size_t i = 0; i < sites->all.n; i++) {
		stack_unref(sites->all.items[i]->key.stack);
		file_unref(sites->all.items[i]->key.file);
		free(sites->all.items[i]);
	}
	free(sites->all.items);
	hashset_done(&sites->set);
	collector_free(sites->collector);
}

static const struct text *name_of(const struct map_site *site)
{
	return site->key.file ? site->key.file->path : NULL;
}

static uint64_t sort_of(const struct map_site *site)
{
	const struct site_key *key = &site->key;

	return (uint64_t)site->pid << 32 | key->shape << 3 | key->is_block << 2 |
	       key->is_reserved << 1 | key->is_missed;
}

static uint64_t hash_site(const struct map_site *site)
{
	const uint64_t key[] = { (uintptr_t)site->key.stack, (uintptr_t)name_of(site),
				 sort_of(site) };

	return hash_bytes(key, sizeof(key), 0);
}

static bool same_site(const void *item, const void *key)
{
	const struct map_site *a = item, *b = key;

	return a->key.stack == b->key.stack && name_of(a) == name_of(b) && sort_of(a) == sort_of(b);
}

static struct map_site *add(struct map_sites *sites, const struct map_site *like)
{
	struct map_site *site = malloc(sizeof(*site));

	if (!site || array_push(&sites->all, site) < 0) {
		free(site);
		return NULL;
	}
	*site = *like;
	stack_ref(site->key.stack);
	file_ref(site->key.file);
	return site;
}

int map_sites_start(struct map_sites *sites)
{
	sites->collector = collector_new(PROFILE_UNTYPED, OWNER_THREAD_NAME);
	return sites->collector && add(sites, &(struct map_site){ .number = SITE_OTHER }) ? 0
											  : -ENOMEM;
}

static int add_findable(struct map_sites *sites, const struct process *process,
			const struct map_site *like)
{
	struct map_site *site = add(sites, like);

	if (!site || hashset_add(&sites->set, hash_site(site), site) < 0)
		return -ENOMEM;
	if (!site->key.stack)
		return 0;
	sites->frames += site->key.stack->depth;
	return collector_add(sites->collector, process, 0, site->key.stack, 0, 0, site->number);
}

int map_sites_find(struct map_sites *sites, const struct process *process,
		   const struct site_key *key, uint32_t *ret)
{
	struct map_site like = { *key, .number = (uint32_t)sites->all.n };
	size_t percent = key->size >= LARGE_SIZE ? 100 : 80;

	if (key->stack && key->stack->depth == 0)
		like.key.stack = NULL;
	for (;;) {
		like.pid = like.key.stack && process->memory->jit.n_mappings ? process->pid : 0;
		const struct map_site *known =
			hashset_find(&sites->set, hash_site(&like), same_site, &like);

		*ret = known ? known->number : like.number;
		if (known)
			return 0;
		if (like.key.stack ? sites->all.n < WITH_STACK_MAX / 100 * percent &&
					     sites->frames < FRAMES_MAX / 100 * percent
				   : sites->all.n < WITH_NAME_MAX / 100 * percent)
			return add_findable(sites, process, &like);

		sites->overflowed = true;
		if (!like.key.stack) {
			*ret = SITE_OTHER;
			return 0;
		}
		like.key.stack = NULL;
	}
}

static void describe(struct report *report, const struct map_site *site, struct report_site *shown)
{
	const struct site_key *key = &site->key;

	if (site->number == SITE_OTHER)
		shown->name = "[other]";
	else if (key->is_block)
		shown->name = "[allocations]";
	else
		shown->name =
			key->file ? report_keep(report, "%s", key->file->path->bytes) : "[anon]";
	shown->is_reserved = key->is_reserved;
	shown->is_missed = key->is_missed;

	for (int is_followed = 0; is_followed <= 1 && site->number != SITE_OTHER; is_followed++) {
		struct growth_row row = { .stack = shown->stack,
					  .file = key->file,
					  .kind = key->is_block ? GROWTH_ALLOCATIONS
								: GROWTH_MAPPING,
					  .shape = key->shape };

		growth_find_pool(&row, &report->site_names, is_followed);
		shown->roles[is_followed] = (struct site_role){ row.pool, growth_hosting_of(&row) };
	}
}

int map_sites_finish(struct map_sites *sites, struct symbolizer *symbolizer, struct report *report)
{
	const struct profile *names = &report->site_names;
	int r = collector_finish(sites->collector, symbolizer, &report->site_names);

	while (r == 0 && report->sites.n < sites->all.n)
		r = array_push(&report->sites, (struct report_site){ 0 });
	for (size_t i = 0; r == 0 && i < names->stacks.n; i++)
		report->sites.items[names->stacks.items[i]->owner.tag].stack =
			names->stacks.items[i];
	for (size_t i = 0; r == 0 && i < sites->all.n; i++)
		describe(report, sites->all.items[i], &report->sites.items[i]);
	if (r < 0 || !sites->overflowed)
		return r;
	return array_push(&report->notes,
			  "Aggregated: mappings came from so many stacks that the later ones are "
			  "shown by name only. mmapctl growth has them all.");
}
