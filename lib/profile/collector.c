#include "profile/collector.h"

#include <assert.h>
#include <search.h>
#include <string.h>

#include "profile/namer.h"

/* A place in generated code. Its name can come after its samples. */
struct jit_site {
	uint64_t start, end; /* One byte, but for a search key. */
	struct runtime_function *name;
	bool is_from_dump;
};

/* The sites of one pid that wait for a name, as a search tree. */
struct unnamed_sites {
	void *root;
};

/* Compared as bytes, together with the sites that follow it. */
struct raw_stack_key {
	struct stack *stack;
	struct text *comm;
	uint32_t pid, tid;
	uint64_t tag;
	size_t n_sites; /* One for each FRAME_ANONYMOUS, in order. */
};

struct bucket {
	uint64_t count, weight;
	struct raw_stack_key key;
	struct jit_site *sites[];
};

struct collector {
	enum profile_type type;
	enum owner_grain grain;
	ARRAY(struct bucket *) buckets;
	struct hashset bucket_set;
	struct bucket *probe; /* With room for the deepest stack. */
	ARRAY(struct jit_site *) sites;
	struct idmap named;   /* Sites, by the address of their name plus @is_from_dump. */
	struct idmap waiting; /* By pid. */
	unsigned doubts;
	struct unread_runtimes unread;
	bool saw_selected_exit, passed_over_children;
};

struct collector *collector_new(enum profile_type type, enum owner_grain grain)
{
	_cleanup_free_ struct collector *collector = calloc(1, sizeof(*collector));
	if (!collector)
		return NULL;

	collector->type = type;
	collector->grain = grain;
	collector->probe =
		malloc(sizeof(struct bucket) + STACK_DEPTH_MAX * sizeof(struct jit_site *));
	return collector->probe ? take_ptr(&collector) : NULL;
}

static void keep_site(void *site _unused_)
{
}

static void unnamed_sites_free(struct unnamed_sites *waiting)
{
	if (waiting)
		tdestroy(waiting->root, keep_site);
	free(waiting);
}

static void stop_waiting(struct collector *collector)
{
	struct unnamed_sites *waiting;

	IDMAP_FOREACH(&collector->waiting, waiting)
		unnamed_sites_free(waiting);
	idmap_done(&collector->waiting);
}

static void forget(struct collector *collector)
{
	stop_waiting(collector);
	for (size_t i = 0; i < collector->buckets.n; i++) {
		stack_unref(collector->buckets.items[i]->key.stack);
		text_unref(collector->buckets.items[i]->key.comm);
		free(collector->buckets.items[i]);
	}
	for (size_t i = 0; i < collector->sites.n; i++) {
		function_unref(collector->sites.items[i]->name);
		free(collector->sites.items[i]);
	}
	collector->buckets.n = collector->sites.n = collector->unread.n = 0;
	collector->unread.weight = 0;
	hashset_done(&collector->bucket_set);
	idmap_done(&collector->named);
}

void collector_free(struct collector *collector)
{
	if (!collector)
		return;
	forget(collector);
	free(collector->buckets.items);
	free(collector->sites.items);
	free(collector->unread.items);
	free(collector->probe);
	free(collector);
}

size_t collector_size(const struct collector *collector)
{
	return collector->buckets.n;
}

/* Ranges that overlap are equal. */
static int compare_sites(const void *first, const void *second)
{
	const struct jit_site *a = first, *b = second;

	return (a->start >= b->end) - (a->end <= b->start);
}

static struct jit_site *site_new(struct collector *collector, uint64_t address,
				 struct runtime_function *name)
{
	_cleanup_free_ struct jit_site *site = malloc(sizeof(*site));
	if (!site || array_push(&collector->sites, site) < 0)
		return NULL;

	*site = (struct jit_site){ address, address + 1, function_ref(name) };
	return take_ptr(&site);
}

static struct jit_site *named_site(struct collector *collector, struct runtime_function *name,
				   bool is_from_dump)
{
	uintptr_t key = (uintptr_t)name + is_from_dump;
	struct jit_site *site = idmap_get(&collector->named, key);
	if (site)
		return site;

	site = site_new(collector, 0, name);
	if (!site || idmap_put(&collector->named, key, site) < 0)
		return NULL;
	site->is_from_dump = is_from_dump;
	return site;
}

static struct jit_site *waiting_site(struct collector *collector, uint32_t pid, uint64_t address)
{
	struct unnamed_sites *waiting = idmap_get(&collector->waiting, pid);
	if (!waiting) {
		waiting = calloc(1, sizeof(*waiting));
		if (!waiting || idmap_put(&collector->waiting, pid, waiting) < 0) {
			free(waiting);
			return NULL;
		}
	}

	struct jit_site **found =
		tfind(&(struct jit_site){ address, address + 1 }, &waiting->root, compare_sites);
	if (found)
		return *found;
	struct jit_site *site = site_new(collector, address, NULL);
	return site && tsearch(site, &waiting->root, compare_sites) ? site : NULL;
}

static struct jit_site *site_at(struct collector *collector, const struct process *process,
				uint64_t address)
{
	if (!process || address == UINT64_MAX)
		return named_site(collector, NULL, false);

	const struct mapping *code = space_find(&process->memory->jit, address);
	if (!code)
		return waiting_site(collector, process->pid, address);
	if (code->uncertain)
		collector->doubts |= DOUBT_DUMPED_NAMES;
	return named_site(collector, jit_function_of(code), code->uncertain);
}

/* The sites in a range stop waiting. With a @name, which they take, returns 0 or -ENOMEM. */
static int settle(struct collector *collector, uint32_t pid, uint64_t start, uint64_t end,
		  const struct event_jit *name)
{
	struct unnamed_sites *waiting = idmap_get(&collector->waiting, pid);
	struct jit_site range = { start, end }, **found;

	while (waiting && start < end && (found = tfind(&range, &waiting->root, compare_sites))) {
		struct jit_site *site = *found;

		tdelete(site, &waiting->root, compare_sites);
		if (!name)
			continue;
		site->name = pool_jit_function(name->name);
		site->is_from_dump = name->is_from_dump;
		if (name->is_from_dump)
			collector->doubts |= DOUBT_DUMPED_NAMES;
		if (!site->name)
			return -ENOMEM;
	}
	return 0;
}

static size_t key_size(const struct bucket *bucket)
{
	return sizeof(bucket->key) + bucket->key.n_sites * sizeof(struct jit_site *);
}

static const void *key_bytes(const struct bucket *bucket)
{
	return (const char *)bucket + offsetof(struct bucket, key);
}

static bool bucket_matches(const void *item, const void *key)
{
	return key_size(item) == key_size(key) &&
	       memcmp(key_bytes(item), key_bytes(key), key_size(key)) == 0;
}

static struct bucket *keep_bucket(struct collector *collector, const struct bucket *probe)
{
	uint64_t hash = hash_bytes(key_bytes(probe), key_size(probe), 0);
	struct bucket *found = hashset_find(&collector->bucket_set, hash, bucket_matches, probe);
	if (found)
		return found;

	size_t size = offsetof(struct bucket, key) + key_size(probe);
	_cleanup_free_ struct bucket *bucket = malloc(size);
	if (!bucket || array_reserve(&collector->buckets, collector->buckets.n + 1) < 0 ||
	    hashset_add(&collector->bucket_set, hash, bucket) < 0)
		return NULL;
	memcpy(bucket, probe, size);
	stack_ref(bucket->key.stack);
	text_ref(bucket->key.comm);
	collector->buckets.items[collector->buckets.n++] = bucket;
	return take_ptr(&bucket);
}

int collector_add(struct collector *collector, const struct process *process, uint32_t tid,
		  struct stack *stack, uint64_t count, uint64_t weight, uint64_t tag)
{
	struct bucket *probe = collector->probe;

	*probe = (struct bucket){ .key = { .stack = stack, .tag = tag } };
	if (process) {
		const struct thread *thread = idmap_get(&process->threads, tid);

		probe->key.comm = collector->grain != OWNER_PROCESS && thread && thread->comm
					  ? thread->comm
					  : process->comm;
		probe->key.pid = collector->grain == OWNER_THREAD_NAME ? 0 : process->pid;
		probe->key.tid = collector->grain != OWNER_THREAD ? 0 : tid ?: process->pid;
	}
	for (size_t i = 0; stack && i < MIN(stack->depth, STACK_DEPTH_MAX); i++) {
		if (stack->frames[i].kind != FRAME_ANONYMOUS)
			continue;
		struct jit_site *site = site_at(collector, process, stack->frames[i].address);
		if (!site)
			return -ENOMEM;
		probe->sites[probe->key.n_sites++] = site;
	}

	struct bucket *bucket = keep_bucket(collector, probe);
	if (!bucket)
		return -ENOMEM;
	bucket->count += count;
	bucket->weight += weight;
	return process ? unread_note(&collector->unread, process, stack, weight) : 0;
}

bool stack_is_of_exited_children(const struct stack *stack)
{
	return stack && stack->depth == 2 &&
	       frame_is_label(&stack->frames[1], EXITED_CHILDREN_LABEL);
}

int collector_take(struct collector *collector, const struct replay *replay,
		   const struct event *event, uint64_t tag)
{
	const struct model *model = replay_model(replay);

	switch (event->type) {
	case EVENT_SAMPLE: {
		const struct process *process = model_process(model, event->pid);

		if (collector->type != PROFILE_CPU)
			return 0;
		if (!replay_selects(replay, process)) {
			collector->passed_over_children |=
				stack_is_of_exited_children(event->sample.stack);
			return 0;
		}
		return collector_add(collector, process, event->tid, event->sample.stack, 1,
				     event->sample.weight, tag);
	}
	/* A name may follow an exit, but it is not that of code which has since been replaced. */
	case EVENT_JIT:
		if (!event->jit.name || event->jit.name->size == 0)
			return 0;
		return settle(collector, event->pid, event->jit.start, event->jit.end,
			      event->jit.replaces ? NULL : &event->jit);
	case EVENT_EXIT:
		collector->saw_selected_exit |=
			replay_selects(replay, model_ending_process(model, event));
		return 0;
	case EVENT_MAP:
		if (event->map.call != CALL_MMAP)
			return 0;
		return settle(collector, event->pid, event->map.start, event->map.end, NULL);
	case EVENT_FORK:
	case EVENT_EXEC:
		if (event->type == EVENT_EXEC || event->fork.kind != FORK_THREAD)
			unnamed_sites_free(idmap_remove(&collector->waiting, event->pid));
		return 0;
	default:
		if (model_is_new_boot(model, event))
			stop_waiting(collector);
		return 0;
	}
}

void collector_visit_dumped(const struct collector *collector,
			    void (*visit)(void *context, uint64_t tag), void *context)
{
	for (size_t i = 0; i < collector->buckets.n; i++) {
		const struct bucket *bucket = collector->buckets.items[i];

		for (size_t site = 0; site < bucket->key.n_sites; site++)
			if (bucket->sites[site]->is_from_dump)
				visit(context, bucket->key.tag);
	}
}

/* Fills @frames with those of @bucket, with generated code by its name. Returns how many. */
static size_t frames_of(const struct bucket *bucket, struct frame frames[STACK_DEPTH_MAX])
{
	const struct stack *stack = bucket->key.stack;
	size_t depth = stack ? MIN(stack->depth, STACK_DEPTH_MAX) : 0, n_sites = 0;

	for (size_t i = 0; i < depth; i++) {
		struct runtime_function *function = stack->frames[i].kind == FRAME_ANONYMOUS
							    ? bucket->sites[n_sites++]->name
							    : NULL;

		frames[i] = function
				    ? (struct frame){ .kind = FRAME_SYMBOLIC, .function = function }
				    : stack->frames[i];
	}
	assert(n_sites == bucket->key.n_sites);
	return depth - (depth > 0 && frame_is_label(&frames[depth - 1], TOO_DEEP_LABEL));
}

static int name_bucket(struct namer *namer, const struct bucket *bucket)
{
	const struct stack *stack = bucket->key.stack;
	struct frame frames[STACK_DEPTH_MAX];
	uint32_t functions[STACK_DEPTH_MAX + 1];
	size_t n_frames = frames_of(bucket, frames);
	size_t depth = namer_expand(namer, frames, n_frames, functions);

	if ((depth == 0 || stack->truncated) &&
	    profile_add_function(namer->profile, PROFILE_TRUNCATED, "", &functions[depth++]) < 0)
		return -ENOMEM;
	if (stack && n_frames < stack->depth)
		namer->profile->too_deep_weight += bucket->weight;

	struct profile_owner owner = {
		.comm = bucket->key.comm ? bucket->key.comm->bytes : NULL,
		.pid = bucket->key.pid,
		.tid = bucket->key.tid,
		.tag = bucket->key.tag,
	};
	return profile_add_stack(namer->profile, owner, functions, depth, bucket->count,
				 bucket->weight);
}

static int name_frames(struct namer *namer, const struct collector *collector)
{
	struct frame frames[STACK_DEPTH_MAX];

	for (size_t i = 0; i < collector->buckets.n; i++)
		if (namer_add(namer, frames, frames_of(collector->buckets.items[i], frames)) < 0)
			return -ENOMEM;
	return namer_look_up(namer);
}

int collector_finish(struct collector *collector, struct symbolizer *symbolizer,
		     struct profile *profile)
{
	_cleanup_(namer_done) struct namer namer = { symbolizer, profile };

	assert(profile->type == PROFILE_UNTYPED || profile->type == collector->type);
	profile->type = collector->type;
	profile->doubts |= collector->doubts;
	if (collector->saw_selected_exit && collector->passed_over_children)
		profile->doubts |= DOUBT_EXITED_CHILDREN;

	int r = name_frames(&namer, collector);
	r = r ?: unread_merge(&profile->unread, &collector->unread);
	for (size_t i = 0; i < collector->buckets.n && r == 0; i++)
		r = name_bucket(&namer, collector->buckets.items[i]);
	forget(collector);
	return r;
}
