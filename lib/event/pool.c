#include "event/pool.h"

#include <assert.h>
#include <string.h>

#include "base/hashset.h"

struct pool {
	struct hashset texts, files, functions, stacks;
	size_t references; /* One for its owner, and one for each value. */
};

struct pool *pool_new(void)
{
	struct pool *pool = calloc(1, sizeof(*pool));

	if (pool)
		pool->references = 1;
	return pool;
}

void pool_release(struct pool *pool)
{
	if (!pool || --pool->references > 0)
		return;
	hashset_done(&pool->texts);
	hashset_done(&pool->files);
	hashset_done(&pool->functions);
	hashset_done(&pool->stacks);
	free(pool);
}

static void *value_new(struct pool *pool, struct hashset *set, uint64_t hash, size_t size)
{
	struct pooled *value = calloc(1, size);

	if (!value || hashset_add(set, hash, value) < 0) {
		free(value);
		return NULL;
	}
	*value = (struct pooled){ .pool = pool, .hash = hash, .references = 1 };
	pool->references++;
	return value;
}

static void *value_ref(void *value)
{
	if (value)
		((struct pooled *)value)->references++;
	return value;
}

static void value_free(struct pooled *value, struct hashset *set)
{
	hashset_remove(set, value->hash, value);
	pool_release(value->pool);
	free(value);
}

struct text_key {
	const char *bytes;
	size_t size;
};

static bool text_matches(const void *item, const void *key)
{
	const struct text *text = item;
	const struct text_key *wanted = key;

	return text->size == wanted->size && memcmp(text->bytes, wanted->bytes, text->size) == 0;
}

struct text *pool_text(struct pool *pool, const char *bytes, size_t size)
{
	struct text_key key = { size ? bytes : "", size < TEXT_SIZE_MAX ? size : TEXT_SIZE_MAX };
	uint64_t hash = hash_bytes(key.bytes, key.size, 0);

	struct text *text = hashset_find(&pool->texts, hash, text_matches, &key);
	if (text)
		return text_ref(text);
	text = value_new(pool, &pool->texts, hash, sizeof(*text) + key.size + 1);
	if (!text)
		return NULL;
	text->size = key.size;
	memcpy(text->bytes, key.bytes, key.size);
	return text;
}

struct text *text_ref(struct text *text)
{
	return value_ref(text);
}

void text_unref(struct text *text)
{
	if (text && --text->pooled.references == 0)
		value_free(&text->pooled, &text->pooled.pool->texts);
}

void text_assign(struct text **slot, struct text *text)
{
	struct text *old = *slot;

	*slot = text_ref(text);
	text_unref(old);
}

static bool file_matches(const void *item, const void *key)
{
	const struct file *a = item, *b = key;

	return a->path == b->path && memcmp(&a->id, &b->id, sizeof(a->id)) == 0;
}

struct file *pool_file(struct pool *pool, const char *path, size_t path_size, struct file_id id)
{
	_cleanup_(text_unrefp) struct text *text = pool_text(pool, path, path_size);
	if (!text)
		return NULL;

	struct file key = { .path = text, .id = id };
	uint64_t hash = hash_bytes(&id, sizeof(id), text->pooled.hash);
	struct file *file = hashset_find(&pool->files, hash, file_matches, &key);
	if (file)
		return file_ref(file);
	file = value_new(pool, &pool->files, hash, sizeof(*file));
	if (!file)
		return NULL;
	file->path = take_ptr(&text);
	file->id = id;
	return file;
}

struct file *file_ref(struct file *file)
{
	return value_ref(file);
}

void file_unref(struct file *file)
{
	if (!file || --file->pooled.references > 0)
		return;
	text_unref(file->path);
	free(file->object);
	value_free(&file->pooled, &file->pooled.pool->files);
}

int file_set_object(struct file *file, const struct object *object)
{
	if (!file->object)
		file->object = malloc(sizeof(*file->object));
	if (!file->object)
		return -ENOMEM;
	*file->object = *object;
	return 0;
}

bool file_is_named(const struct file *file, const char *name)
{
	return file && strcmp(file->path->bytes, name) == 0;
}

bool file_same_backing(const struct file *a, const struct file *b)
{
	if (!file_is_backed(a) || !file_is_backed(b))
		return file_is_backed(a) == file_is_backed(b);
	return a->id.major == b->id.major && a->id.minor == b->id.minor &&
	       a->id.inode == b->id.inode;
}

static bool function_matches(const void *item, const void *key)
{
	const struct runtime_function *a = item, *b = key;

	return a->runtime == b->runtime && a->name == b->name && a->source == b->source;
}

struct runtime_function *pool_function(struct pool *pool, struct text *runtime, struct text *name,
				       struct text *source)
{
	struct runtime_function key = { .runtime = runtime, .name = name, .source = source };
	uint64_t hash = name->pooled.hash + 3 * source->pooled.hash + 5 * runtime->pooled.hash;

	struct runtime_function *function =
		hashset_find(&pool->functions, hash, function_matches, &key);
	if (function)
		return function_ref(function);
	function = value_new(pool, &pool->functions, hash, sizeof(*function));
	if (!function)
		return NULL;
	function->runtime = text_ref(runtime);
	function->name = text_ref(name);
	function->source = text_ref(source);
	return function;
}

struct runtime_function *pool_jit_function(struct text *name)
{
	struct pool *pool = name->pooled.pool;
	_cleanup_(text_unrefp) struct text *runtime =
		pool_text(pool, RUNTIME_JIT, strlen(RUNTIME_JIT));
	_cleanup_(text_unrefp) struct text *source = pool_text(pool, "", 0);

	return runtime && source ? pool_function(pool, runtime, name, source) : NULL;
}

struct runtime_function *function_ref(struct runtime_function *function)
{
	return value_ref(function);
}

void function_unref(struct runtime_function *function)
{
	if (!function || --function->pooled.references > 0)
		return;
	text_unref(function->runtime);
	text_unref(function->name);
	text_unref(function->source);
	value_free(&function->pooled, &function->pooled.pool->functions);
}

struct frames_key {
	const struct frame *frames;
	size_t depth;
	bool truncated;
};

static bool stack_matches(const void *item, const void *key)
{
	const struct stack *stack = item;
	const struct frames_key *wanted = key;

	if (stack->depth != wanted->depth || stack->truncated != wanted->truncated)
		return false;
	for (size_t i = 0; i < stack->depth; i++)
		if (!frame_equals(&stack->frames[i], &wanted->frames[i]))
			return false;
	return true;
}

struct runtime_function *pool_label(struct pool *pool, const char *label)
{
	_cleanup_(text_unrefp) struct text *name = pool_text(pool, label, strlen(label));
	_cleanup_(text_unrefp) struct text *none = pool_text(pool, "", 0);

	return name && none ? pool_function(pool, none, name, none) : NULL;
}

struct stack *pool_stack(struct pool *pool, const struct frame *frames, size_t depth,
			 bool truncated)
{
	struct frames_key key = { frames, depth, truncated };
	uint64_t hash = truncated;

	for (size_t i = 0; i < depth; i++) {
		hash = (hash ^ frame_hash(&frames[i])) * UINT64_C(0x9e3779b97f4a7c15);
		hash ^= hash >> 29;
	}
	struct stack *stack = hashset_find(&pool->stacks, hash, stack_matches, &key);
	if (stack)
		return stack_ref(stack);
	stack = value_new(pool, &pool->stacks, hash, sizeof(*stack) + depth * sizeof(*frames));
	if (!stack)
		return NULL;
	stack->truncated = truncated;
	stack->depth = depth;
	for (size_t i = 0; i < depth; i++) {
		assert((frames[i].kind == FRAME_SYMBOLIC) == (frames[i].function != NULL));
		stack->frames[i] = frames[i];
		file_ref(frames[i].file);
		function_ref(frames[i].function);
	}
	return stack;
}

struct stack *stack_ref(struct stack *stack)
{
	return value_ref(stack);
}

void stack_unref(struct stack *stack)
{
	if (!stack || --stack->pooled.references > 0)
		return;
	for (size_t i = 0; i < stack->depth; i++) {
		file_unref(stack->frames[i].file);
		function_unref(stack->frames[i].function);
	}
	value_free(&stack->pooled, &stack->pooled.pool->stacks);
}

bool frame_is_label(const struct frame *frame, const char *label)
{
	return frame->function && !frame->function->runtime->size &&
	       strcmp(frame->function->name->bytes, label) == 0;
}

bool frame_is_in_kernel(const struct frame *frame)
{
	return frame->kind == FRAME_KERNEL ||
	       (frame->function && strcmp(frame->function->runtime->bytes, RUNTIME_KERNEL) == 0);
}
