#include "report/map-sites.h"

#include <assert.h>
#include <string.h>

#define WITH_STACK_MAX 30000
#define WITH_NAME_MAX 60000
#define FRAMES_MAX 600000
#define DEPTH_MAX 96

struct map_site {
	struct stack *stack;
	struct text *name;
	uint32_t pid; /* If the stack has generated code, whose names are the process's own. */
	bool nameless;
	uint32_t number;
	const struct profile_stack *named;
};

void map_sites_done(struct map_sites *sites)
{
	for (size_t i = 0; i < sites->all.n; i++) {
		stack_unref(sites->all.items[i]->stack);
		text_unref(sites->all.items[i]->name);
		free(sites->all.items[i]);
	}
	free(sites->all.items);
	hashset_done(&sites->set);
	collector_free(sites->collector);
	profile_done(&sites->named);
}

static uint64_t hash_site(const struct map_site *site)
{
	const uint64_t key[] = { (uintptr_t)site->stack, (uintptr_t)site->name, site->pid };

	return hash_bytes(key, sizeof(key), 0);
}

static bool same_site(const void *item, const void *key)
{
	const struct map_site *a = item, *b = key;

	return a->stack == b->stack && a->name == b->name && a->pid == b->pid &&
	       a->nameless == b->nameless;
}

static int add(struct map_sites *sites, const struct process *process, const struct map_site *like)
{
	struct map_site *site = malloc(sizeof(*site));

	if (!site || array_push(&sites->all, site) < 0) {
		free(site);
		return -ENOMEM;
	}
	*site = *like;
	stack_ref(site->stack);
	text_ref(site->name);
	if (hashset_add(&sites->set, hash_site(site), site) < 0)
		return -ENOMEM;
	if (!site->stack)
		return 0;

	sites->frames += site->stack->depth;
	if (!sites->collector)
		sites->collector = collector_new(PROFILE_UNTYPED, OWNER_THREAD_NAME);
	if (!sites->collector)
		return -ENOMEM;
	return collector_add(sites->collector, process, 0, site->stack, 0, 0, site->number);
}

int map_sites_find(struct map_sites *sites, const struct process *process,
		   const struct mapping *mapping, uint32_t *ret)
{
	struct map_site key = {
		.stack = mapping->stack,
		.name = mapping->file ? mapping->file->path : NULL,
		.pid = mapping->stack && process->memory->jit.n_mappings ? process->pid : 0,
		.number = (uint32_t)sites->all.n,
	};

	for (;;) {
		const struct map_site *known =
			hashset_find(&sites->set, hash_site(&key), same_site, &key);

		*ret = known ? known->number : key.number;
		if (known)
			return 0;
		if (key.stack && (sites->all.n >= WITH_STACK_MAX || sites->frames >= FRAMES_MAX))
			key = (struct map_site){ .name = key.name, .number = key.number };
		else if (key.name && sites->all.n >= WITH_NAME_MAX)
			key = (struct map_site){ .nameless = true, .number = key.number };
		else
			return add(sites, process, &key);
		sites->overflowed = true;
	}
}

static int add_named(const struct map_sites *sites, const struct map_site *site,
		     struct profile *mapped)
{
	const char *name = site->nameless ? "[other]" : "[anon]";
	size_t depth = site->named ? site->named->depth : 0, n = 1;
	uint32_t functions[1 + DEPTH_MAX + 1];
	int r = profile_add_function(mapped, site->name ? site->name->bytes : name, "",
				     &functions[0]);

	for (size_t i = 0; r == 0 && i < MIN(depth, DEPTH_MAX); i++) {
		const struct profile_function *function =
			sites->named.functions.items[site->named->functions[i]];

		r = profile_add_function(mapped, function->name, function->object, &functions[n++]);
	}
	if (r == 0 && depth > DEPTH_MAX)
		r = profile_add_function(mapped, PROFILE_TRUNCATED, "", &functions[n++]);
	if (r < 0)
		return r;

	/* No report_tag() is as large as this, so the stack stays one of its own. */
	struct profile_owner owner = { .tag = UINT64_MAX - site->number };
	return profile_add_stack(mapped, owner, functions, n, 0, 0);
}

int map_sites_name(struct map_sites *sites, struct symbolizer *symbolizer, struct profile *mapped)
{
	int r = sites->collector ? collector_finish(sites->collector, symbolizer, &sites->named)
				 : 0;

	assert(mapped->stacks.n == 0); /* A site's number is to be its index there. */
	for (size_t i = 0; r == 0 && i < sites->named.stacks.n; i++) {
		const struct profile_stack *stack = sites->named.stacks.items[i];

		sites->all.items[stack->owner.tag]->named = stack;
	}
	for (size_t i = 0; r == 0 && i < sites->all.n; i++)
		r = add_named(sites, sites->all.items[i], mapped);
	return r;
}
