#include "profile/profile.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"

void profile_done(struct profile *profile)
{
	char *comm;

	for (size_t i = 0; i < profile->functions.n; i++)
		free(profile->functions.items[i]);
	for (size_t i = 0; i < profile->stacks.n; i++)
		free(profile->stacks.items[i]);
	HASHSET_FOREACH(&profile->comms, comm)
		free(comm);
	free(profile->functions.items);
	free(profile->stacks.items);
	free(profile->unread.items);
	hashset_done(&profile->function_set);
	hashset_done(&profile->stack_set);
	hashset_done(&profile->comms);
	*profile = (struct profile){ 0 };
}

const char *profile_doubt_text(const struct profile *profile _unused_, unsigned doubt)
{
	switch ((enum profile_doubt)doubt) {
	case DOUBT_DUMPED_NAMES:
		return "a JVM's perf map names its code at one moment only, and the JVM may have "
		       "had other methods at those addresses before or after";
	case DOUBT_EXITED_CHILDREN:
		return "time that these processes used just before they exited may stand under "
		       "their parent, as " EXITED_CHILDREN_LABEL
		       "; mmapd samples it only with privilege";
	}
	return "";
}

static enum language language_of(const char *object)
{
	const char *end = object[0] == '[' ? strchr(object, ']') : NULL;

	return end ? language_named(object + 1, (size_t)(end - object - 1)) : LANGUAGE_COUNT;
}

bool profile_is_of_language(const char *object)
{
	return language_of(object) != LANGUAGE_COUNT;
}

void profile_put_module(const struct profile_function *function, struct buffer *text)
{
	const char *slash = strrchr(function->file, '/');

	buffer_puts(text, function->object);
	if (*function->file && profile_is_of_language(function->object))
		buffer_printf(text, " %s", slash ? slash + 1 : function->file);
}

struct function_key {
	const struct profile_function *like;
	const struct profile *profile;
};

static uint64_t function_hash(const struct profile *profile,
			      const struct profile_function *function)
{
	uint64_t seed = (profile->by_line ? function->line : 0) +
			((uint64_t)(function->tid ?: function->pid) << 32);
	const char *file = profile_is_of_language(function->object) ? basename(function->file) : "";

	seed += profile->by_site ? function->address : 0;
	seed = *file ? hash_bytes(file, strlen(file), seed) : seed;
	return hash_bytes(function->name, strlen(function->name),
			  hash_bytes(function->object, strlen(function->object), seed));
}

static bool function_matches(const void *item, const void *wanted)
{
	const struct function_key *key = wanted;
	const struct profile_function *a = item, *b = key->like;

	if (key->profile->by_site &&
	    (a->address != b->address || a->inlined != b->inlined ||
	     strcmp(a->path, b->path ?: "") != 0 || strcmp(a->build_id, b->build_id ?: "") != 0))
		return false;
	return strcmp(a->name, b->name) == 0 && strcmp(a->object, b->object) == 0 &&
	       a->pid == b->pid && a->tid == b->tid &&
	       (!key->profile->by_line || a->line == b->line) &&
	       ((!key->profile->by_line && !profile_is_of_language(a->object)) ||
		strcmp(a->file, b->file) == 0);
}

const struct profile_function *profile_find_function(const struct profile *profile,
						     const struct profile_function *like)
{
	return hashset_find(&profile->function_set, function_hash(profile, like), function_matches,
			    &(struct function_key){ like, profile });
}

struct successor_search {
	const struct profile *earlier;
	const struct profile_function *function, *best;
	size_t best_length;
};

/* Sees every function with the same hash, and so with the same last part of its path. */
static bool weigh_successor(const void *item, const void *key)
{
	struct successor_search *search = (struct successor_search *)key;
	const struct profile_function *candidate = item, *function = search->function;
	struct profile_function moved = *function;
	size_t a = strlen(candidate->file), b = strlen(function->file), length = 0;

	moved.file = candidate->file;
	if (!function_matches(candidate, &(struct function_key){ &moved, search->earlier }) ||
	    profile_find_function(search->earlier, candidate))
		return false;
	while (length < MIN(a, b) &&
	       candidate->file[a - length - 1] == function->file[b - length - 1])
		length++;
	if (length >= search->best_length)
		search->best = length > search->best_length ? candidate : NULL;
	search->best_length = MAX(search->best_length, length);
	return false;
}

const struct profile_function *profile_find_successor(const struct profile *profile,
						      const struct profile *earlier,
						      const struct profile_function *function)
{
	struct successor_search search = { earlier, function,
					   profile_find_function(profile, function) };

	if (!search.best && profile_is_of_language(function->object))
		hashset_find(&profile->function_set, function_hash(profile, function),
			     weigh_successor, &search);
	return search.best;
}

static const char *copy_into(char **room, const char *text)
{
	char *copy = *room;

	*room = stpcpy(copy, text) + 1;
	return copy;
}

int profile_add_like(struct profile *profile, const struct profile_function *like, uint32_t *ret)
{
	const struct profile_function *found = profile_find_function(profile, like);
	if (found) {
		*ret = found->index;
		profile->functions.items[*ret]->inlined &= like->inlined;
		return 0;
	}

	const char *path = profile->by_site && like->path ? like->path : "",
		   *build_id = profile->by_site && like->build_id ? like->build_id : "";
	_cleanup_free_ struct profile_function *function =
		malloc(sizeof(*function) + strlen(like->name) + strlen(like->object) +
		       strlen(like->file) + strlen(path) + strlen(build_id) + 5);
	if (!function || array_reserve(&profile->functions, profile->functions.n + 1) < 0)
		return -ENOMEM;

	char *room = (char *)(function + 1);
	*function = *like;
	function->name = copy_into(&room, like->name);
	function->object = copy_into(&room, like->object);
	function->file = copy_into(&room, like->file);
	function->path = copy_into(&room, path);
	function->build_id = copy_into(&room, build_id);
	function->line = profile->by_line ? like->line : 0;
	function->index = (uint32_t)profile->functions.n;
	if (hashset_add(&profile->function_set, function_hash(profile, function), function) < 0)
		return -ENOMEM;
	*ret = function->index;
	profile->functions.items[profile->functions.n++] = take_ptr(&function);
	return 0;
}

const char *profile_runtime_of(const char *object)
{
	static const char *const runtimes[][2] = {
		{ "[" RUNTIME_KERNEL "]", RUNTIME_KERNEL },
		{ "[" RUNTIME_JIT "]", RUNTIME_JIT },
		{ "[anon]", RUNTIME_JIT },
		{ "", NULL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
		if (strcmp(object, runtimes[i][0]) == 0)
			return runtimes[i][1];
	return profile_is_of_language(object) ? language_name(language_of(object)) : "native";
}

static bool string_matches(const void *item, const void *key)
{
	return strcmp(item, key) == 0;
}

static const char *keep_comm(struct profile *profile, const char *comm)
{
	uint64_t hash = hash_bytes(comm, strlen(comm), 0);
	const char *found = hashset_find(&profile->comms, hash, string_matches, comm);
	if (found)
		return found;

	_cleanup_free_ char *copy = strdup(comm);
	return copy && hashset_add(&profile->comms, hash, copy) == 0 ? take_ptr(&copy) : NULL;
}

struct stack_key {
	struct profile_owner owner;
	const uint32_t *functions;
	size_t depth;
};

static bool stack_matches(const void *item, const void *key)
{
	const struct profile_stack *stack = item;
	const struct stack_key *wanted = key;

	return stack->owner.comm == wanted->owner.comm && stack->owner.pid == wanted->owner.pid &&
	       stack->owner.tid == wanted->owner.tid && stack->owner.tag == wanted->owner.tag &&
	       stack->depth == wanted->depth &&
	       (stack->depth == 0 ||
		memcmp(stack->functions, wanted->functions, stack->depth * sizeof(uint32_t)) == 0);
}

static struct profile_stack *keep_stack(struct profile *profile, const struct stack_key *key)
{
	const uint64_t owner[] = { (uintptr_t)key->owner.comm, key->owner.pid, key->owner.tid,
				   key->owner.tag };
	size_t size = key->depth * sizeof(uint32_t);
	uint64_t hash = hash_bytes(key->functions, size, hash_bytes(owner, sizeof(owner), 0));

	struct profile_stack *found = hashset_find(&profile->stack_set, hash, stack_matches, key);
	if (found)
		return found;

	for (size_t i = 0; i < key->depth; i++)
		assert(key->functions[i] < profile->functions.n);

	_cleanup_free_ struct profile_stack *stack = malloc(sizeof(*stack) + size);
	if (!stack || array_reserve(&profile->stacks, profile->stacks.n + 1) < 0 ||
	    hashset_add(&profile->stack_set, hash, stack) < 0)
		return NULL;
	*stack = (struct profile_stack){ .owner = key->owner, .depth = key->depth };
	if (size > 0)
		memcpy(stack->functions, key->functions, size);
	profile->stacks.items[profile->stacks.n++] = stack;
	return take_ptr(&stack);
}

int profile_add_stack(struct profile *profile, struct profile_owner owner,
		      const uint32_t *functions, size_t depth, uint64_t count, uint64_t weight)
{
	owner.comm = keep_comm(profile, owner.comm ? owner.comm : "");
	if (!owner.comm)
		return -ENOMEM;

	struct profile_stack *stack =
		keep_stack(profile, &(struct stack_key){ owner, functions, depth });
	if (!stack)
		return -ENOMEM;
	stack->count += count;
	stack->weight += weight;
	profile->count += count;
	profile->weight += weight;
	return 0;
}

int profile_copy_stack(struct profile *profile, struct profile_owner owner,
		       const struct profile *names, const struct profile_stack *stack,
		       uint64_t count, uint64_t weight)
{
	uint32_t functions[STACK_DEPTH_MAX + 1];
	size_t depth = MIN(stack->depth, ARRAY_SIZE(functions));

	for (size_t i = 0; i < depth; i++)
		if (profile_add_like(profile, names->functions.items[stack->functions[i]],
				     &functions[i]) < 0)
			return -ENOMEM;
	return profile_add_stack(profile, owner, functions, depth, count, weight);
}

int profile_add_label(struct profile *profile, struct profile_owner owner, const char *label,
		      uint64_t count, uint64_t weight)
{
	uint32_t function;

	return profile_add_function(profile, label, "", &function)
		       ?: profile_add_stack(profile, owner, &function, 1, count, weight);
}

size_t profile_stack_names(const struct profile *profile, const struct profile_stack *stack,
			   const char **names)
{
	size_t depth = stack ? MIN(stack->depth, STACK_DEPTH_MAX + 1) : 0;

	for (size_t i = 0; i < depth; i++)
		names[i] = profile->functions.items[stack->functions[i]]->name;
	return depth;
}
