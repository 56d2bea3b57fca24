#include "log/definitions.h"

#include <assert.h>

#define UNKNOWN_NAME "[unknown]"
#define LOST UINT32_MAX
#define LOST_FRAME ((struct frame){ .kind = FRAME_KIND_COUNT })

static void *fail(struct definition_decoder *defined, int error)
{
	if (!defined->error)
		defined->error = error;
	return NULL;
}

static uint32_t lose(struct definition_decoder *defined, int error)
{
	fail(defined, error);
	return LOST;
}

/* Adds an entry to one of the tables. False if that has failed. */
#define ADD(defined, table, ...)                                                \
	((table)->n >= SCOPE_ENTRIES_MAX      ? fail(defined, -EBADMSG) != NULL \
	 : array_push(table, __VA_ARGS__) < 0 ? fail(defined, -ENOMEM) != NULL  \
					      : true)

/* Fills a table up with entries whose definitions are lost. */
#define CATCH_UP(defined, table, column, ...)                        \
	do {                                                         \
		uint64_t count = cursor_varint(column);              \
		if (count < (table)->n || count > SCOPE_ENTRIES_MAX) \
			fail(defined, -EBADMSG);                     \
		while (!(defined)->error && (table)->n < count)      \
			(void)ADD(defined, table, __VA_ARGS__);      \
	} while (0)

static void drop_displaced(struct definition_decoder *defined)
{
	while (defined->displaced.n > 0)
		stack_unref(defined->displaced.items[--defined->displaced.n]);
}

void definition_decoder_done(struct definition_decoder *defined)
{
	struct pool *pool = defined->pool;

	for (size_t i = 0; i < defined->texts.n; i++)
		text_unref(defined->texts.items[i]);
	for (size_t i = 0; i < defined->files.n; i++)
		file_unref(defined->files.items[i]);
	for (size_t i = 0; i < defined->frames.n; i++)
		function_unref(defined->frames.items[i].function);
	for (size_t i = 0; i < ARRAY_SIZE(defined->recent); i++)
		stack_unref(defined->recent[i].stack);
	drop_displaced(defined);
	file_unref(defined->unknown);
	free(defined->displaced.items);
	free(defined->texts.items);
	free(defined->files.items);
	free(defined->frames.items);
	free(defined->nodes.items);
	idmap_done(&defined->callees);
	memset(defined, 0, sizeof(*defined));
	defined->pool = pool;
}

static void read_announcement(struct definition_decoder *defined, struct cursor *columns)
{
	struct cursor *in = &columns[COLUMN_DEFINITION];

	defined->pending = cursor_left(in) > 0 ? cursor_varint(in) : UINT64_MAX;
}

void definition_decoder_start_block(struct definition_decoder *defined, struct cursor *columns,
				    bool is_format_1)
{
	struct cursor *in = &columns[COLUMN_SCOPE];

	defined->error = 0;
	defined->is_format_1 = is_format_1;
	read_announcement(defined, columns);
	defined->last_file = defined->last_address = 0;
	CATCH_UP(defined, &defined->texts, in, NULL);
	CATCH_UP(defined, &defined->files, in, NULL);
	CATCH_UP(defined, &defined->frames, in, LOST_FRAME);
	CATCH_UP(defined, &defined->nodes, in, (struct stack_node){ LOST, LOST });
}

static struct file *unknown_file(struct definition_decoder *defined)
{
	if (!defined->unknown)
		defined->unknown = pool_file(defined->pool, UNKNOWN_NAME, strlen(UNKNOWN_NAME),
					     (struct file_id){ 0 });
	return defined->unknown ? defined->unknown : fail(defined, -ENOMEM);
}

/* Each define_*() returns the new number, or LOST if it has failed. */
static uint32_t define_text(struct definition_decoder *defined, struct cursor *columns)
{
	struct cursor *in = &columns[COLUMN_TEXT];
	uint64_t size = cursor_varint(in);
	const uint8_t *bytes = cursor_take(in, size);

	if (in->failed || size > TEXT_SIZE_MAX || size > SCOPE_TEXT_SIZE_MAX - defined->text_size)
		return lose(defined, -EBADMSG);
	struct text *text = pool_text(defined->pool, (const char *)bytes, size);
	if (!text || !ADD(defined, &defined->texts, text)) {
		text_unref(text);
		return lose(defined, -ENOMEM);
	}
	defined->text_size += size;
	return (uint32_t)defined->texts.n - 1;
}

static struct text *text_by_number(struct definition_decoder *defined, uint64_t number)
{
	if (number >= defined->texts.n)
		return fail(defined, -EBADMSG);

	struct text *text = defined->texts.items[number];
	return text || !unknown_file(defined) ? text : defined->unknown->path;
}

static struct text *get_nested_text(struct definition_decoder *defined, struct cursor *columns,
				    enum log_column column)
{
	uint64_t reference = cursor_varint(&columns[column]);

	if (reference == REFERENCE_NONE)
		return NULL;
	return text_by_number(defined, reference == REFERENCE_NEW ? define_text(defined, columns)
								  : reference - REFERENCE_KNOWN);
}

void definitions_get_object(struct cursor *columns, struct object *ret)
{
	struct cursor *in = &columns[COLUMN_OBJECT];

	*ret = (struct object){ 0 };
	cursor_copy(in, ret->hash, CONTENT_HASH_SIZE);
	uint8_t size = cursor_byte(in);
	if (size > BUILD_ID_SIZE_MAX) {
		cursor_fail(in);
		return;
	}
	ret->build_id_size = size;
	cursor_copy(in, ret->build_id, size);
	ret->replaced_at = cursor_varint(in);
}

static uint32_t define_file(struct definition_decoder *defined, struct cursor *columns)
{
	struct cursor *in = &columns[COLUMN_FILE];
	const struct text *path = get_nested_text(defined, columns, COLUMN_FILE);
	struct object object;
	struct file_id id;

	id.major = (uint32_t)cursor_varint(in);
	id.minor = (uint32_t)cursor_varint(in);
	id.inode = cursor_varint(in);
	id.version = cursor_varint(in);
	bool has_object = cursor_byte(in);
	if (has_object)
		definitions_get_object(columns, &object);
	if (!path || in->failed || columns[COLUMN_OBJECT].failed)
		return lose(defined, -EBADMSG);

	struct file *file = pool_file(defined->pool, path->bytes, path->size, id);
	if (!file || (has_object && file_set_object(file, &object) < 0) ||
	    !ADD(defined, &defined->files, file)) {
		file_unref(file);
		return lose(defined, -ENOMEM);
	}
	return (uint32_t)defined->files.n - 1;
}

static struct file *file_by_number(struct definition_decoder *defined, uint64_t number)
{
	if (number >= defined->files.n)
		return fail(defined, -EBADMSG);
	return defined->files.items[number] ?: unknown_file(defined);
}

static struct file *get_nested_file(struct definition_decoder *defined, struct cursor *columns,
				    enum log_column column)
{
	uint64_t reference = cursor_varint(&columns[column]);

	if (reference == REFERENCE_NONE)
		return NULL;
	if (reference == REFERENCE_NEW)
		defined->last_file = define_file(defined, columns);
	else
		defined->last_file += unzigzag(reference - REFERENCE_KNOWN);
	return file_by_number(defined, defined->last_file);
}

static uint32_t find_callee(const struct definition_decoder *defined, uint32_t caller,
			    uint64_t rank)
{
	uint64_t known = idmap_get_number(&defined->callees, pair_key(caller, (uint32_t)rank));

	return known ? (uint32_t)known - 1 : LOST;
}

/* The caller gets a reference to its function. */
static struct frame get_symbolic_frame(struct definition_decoder *defined, struct cursor *columns)
{
	struct text *runtime = get_nested_text(defined, columns, COLUMN_FRAME);
	struct text *name = get_nested_text(defined, columns, COLUMN_FRAME);
	struct text *source = get_nested_text(defined, columns, COLUMN_FRAME);
	struct frame frame = { .address = cursor_varint(&columns[COLUMN_FRAME_ADDRESS]),
			       .kind = FRAME_SYMBOLIC };

	if (!runtime || !name || !source) {
		fail(defined, -EBADMSG);
		return LOST_FRAME;
	}
	frame.function = pool_function(defined->pool, runtime, name, source);
	if (!frame.function) {
		fail(defined, -ENOMEM);
		return LOST_FRAME;
	}
	return frame;
}

/* A kind from a newer log is coded as the native ones are, and is read as a lost frame. */
static struct frame get_new_frame(struct definition_decoder *defined, struct cursor *columns)
{
	uint8_t kind = cursor_byte(&columns[COLUMN_FRAME]);

	if (kind == FRAME_SYMBOLIC)
		return get_symbolic_frame(defined, columns);
	defined->last_address += unzigzag(cursor_varint(&columns[COLUMN_FRAME_ADDRESS]));
	return (struct frame){ get_nested_file(defined, columns, COLUMN_FRAME),
			       defined->last_address, MIN(kind, FRAME_KIND_COUNT) };
}

/* Returns its number. @sibling is the callee of the rank before. */
static uint32_t get_frame(struct definition_decoder *defined, struct cursor *columns,
			  uint32_t sibling)
{
	uint64_t reference = cursor_varint(&columns[COLUMN_CALLEE]);
	struct frame frame;

	if (reference == CALLEE_NEAR) {
		frame = sibling == LOST ? LOST_FRAME : defined->frames.items[sibling];
		frame.address += unzigzag(cursor_varint(&columns[COLUMN_CALLEE_DISTANCE]));
		function_ref(frame.function);
	} else if (reference == REFERENCE_NEW) {
		frame = get_new_frame(defined, columns);
	} else if (reference - REFERENCE_KNOWN < defined->frames.n) {
		return (uint32_t)(reference - REFERENCE_KNOWN);
	} else {
		return lose(defined, -EBADMSG);
	}
	if (ADD(defined, &defined->frames, frame))
		return (uint32_t)defined->frames.n - 1;
	function_unref(frame.function);
	return LOST;
}

static uint32_t get_callee(struct definition_decoder *defined, struct cursor *columns,
			   uint32_t caller)
{
	uint64_t code = cursor_varint(&columns[COLUMN_NODE]), rank = code / 2;

	if (code % 2 == 0)
		return find_callee(defined, caller, rank);

	uint32_t frame = get_frame(defined, columns, find_callee(defined, caller, rank - 1));
	if (caller != LOST && frame != LOST &&
	    idmap_put_number(&defined->callees, pair_key(caller, (uint32_t)rank), frame + 1) < 0)
		fail(defined, -ENOMEM);
	return frame;
}

/* A stack has the number of the node of its leaf. */
static uint32_t define_stack(struct definition_decoder *defined, struct cursor *columns)
{
	uint64_t node = cursor_varint(&columns[COLUMN_BRANCH]);
	uint64_t length = cursor_varint(&columns[COLUMN_BRANCH]);

	if (node >= STACK_ROOTS + defined->nodes.n || length > STACK_DEPTH_MAX)
		fail(defined, -EBADMSG);
	for (; length > 0 && !defined->error; length--) {
		uint32_t caller = node < STACK_ROOTS
					  ? NO_CALLER
					  : defined->nodes.items[node - STACK_ROOTS].frame;
		struct stack_node child = { (uint32_t)node, get_callee(defined, columns, caller) };

		node = STACK_ROOTS + defined->nodes.n;
		(void)ADD(defined, &defined->nodes, child);
	}
	return defined->error ? LOST : (uint32_t)node;
}

static struct stack *build_stack(struct definition_decoder *defined, uint32_t node)
{
	struct frame frames[STACK_DEPTH_MAX];
	size_t depth = 0;

	assert(node < STACK_ROOTS + defined->nodes.n);
	while (node >= STACK_ROOTS && node != LOST && depth < STACK_DEPTH_MAX) {
		struct stack_node step = defined->nodes.items[node - STACK_ROOTS];

		if (step.frame != LOST && defined->frames.items[step.frame].kind < FRAME_KIND_COUNT)
			frames[depth++] = defined->frames.items[step.frame];
		else
			frames[depth++] = (struct frame){ unknown_file(defined), 0, FRAME_FILE };
		node = step.parent;
	}
	struct stack *stack = pool_stack(defined->pool, frames, depth, node != 0);
	return stack ? stack : fail(defined, -ENOMEM);
}

static uint32_t define(struct definition_decoder *defined, struct cursor *columns,
		       enum definition_kind kind)
{
	if (kind == DEFINITION_TEXT)
		return define_text(defined, columns);
	return kind == DEFINITION_FILE ? define_file(defined, columns)
				       : define_stack(defined, columns);
}

void definition_decoder_start_event(struct definition_decoder *defined, struct cursor *columns)
{
	drop_displaced(defined);
	defined->n_fresh = defined->n_taken = 0;
	while (defined->pending < DEFINITION_KIND_COUNT && !defined->error) {
		enum definition_kind kind = defined->pending;

		if (defined->n_fresh == EVENT_DEFINITIONS_MAX) {
			fail(defined, -EBADMSG);
			return;
		}
		defined->fresh[defined->n_fresh++] =
			(struct definition){ kind, define(defined, columns, kind) };
		read_announcement(defined, columns);
	}
	defined->pending -= DEFINITION_KIND_COUNT;
}

/* The number that an event means by REFERENCE_NEW, or LOST. */
static uint32_t take_fresh(struct definition_decoder *defined, struct cursor *columns,
			   enum definition_kind kind)
{
	if (defined->is_format_1)
		return define(defined, columns, kind);
	if (defined->n_taken == defined->n_fresh || defined->fresh[defined->n_taken].kind != kind)
		return lose(defined, -EBADMSG);
	return defined->fresh[defined->n_taken++].number;
}

struct text *definitions_get_text(struct definition_decoder *defined, struct cursor *columns,
				  enum log_column column)
{
	uint64_t reference = cursor_varint(&columns[column]);

	if (reference == REFERENCE_NONE)
		return NULL;
	return text_by_number(defined, reference == REFERENCE_NEW
					       ? take_fresh(defined, columns, DEFINITION_TEXT)
					       : reference - REFERENCE_KNOWN);
}

struct file *definitions_get_file(struct definition_decoder *defined, struct cursor *columns,
				  enum log_column column, uint64_t *last_file)
{
	/* There, events and frames code their files against each other's. */
	if (defined->is_format_1)
		return get_nested_file(defined, columns, column);

	uint64_t reference = cursor_varint(&columns[column]);
	if (reference == REFERENCE_NONE)
		return NULL;
	if (reference == REFERENCE_NEW)
		*last_file = take_fresh(defined, columns, DEFINITION_FILE);
	else
		*last_file += unzigzag(reference - REFERENCE_KNOWN);
	return file_by_number(defined, *last_file);
}

struct stack *definitions_get_stack(struct definition_decoder *defined, struct cursor *columns,
				    enum log_column column)
{
	uint64_t reference = cursor_varint(&columns[column]);
	if (reference == REFERENCE_NONE)
		return NULL;

	uint64_t node = reference == REFERENCE_NEW ? take_fresh(defined, columns, DEFINITION_STACK)
						   : reference - REFERENCE_KNOWN;
	if (defined->error || node >= STACK_ROOTS + defined->nodes.n)
		return fail(defined, -EBADMSG);

	struct cached_stack *recent = &defined->recent[node % ARRAY_SIZE(defined->recent)];
	if (recent->stack && recent->node == node)
		return recent->stack;
	if (recent->stack && array_push(&defined->displaced, recent->stack) < 0)
		return fail(defined, -ENOMEM);
	*recent = (struct cached_stack){ build_stack(defined, (uint32_t)node), (uint32_t)node };
	return recent->stack;
}
