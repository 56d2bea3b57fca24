#include "log/names.h"

#define UNKNOWN_NAME "[unknown]"
#define LOST UINT32_MAX
#define LOST_FRAME ((struct frame){ .kind = FRAME_KIND_COUNT })

static void *fail(struct name_decoder *names, int error)
{
	if (!names->error)
		names->error = error;
	return NULL;
}

/* Adds an entry to one of the tables. False if that has failed. */
#define ADD(names, table, ...)                                                \
	((table)->n >= SCOPE_ENTRIES_MAX      ? fail(names, -EBADMSG) != NULL \
	 : array_push(table, __VA_ARGS__) < 0 ? fail(names, -ENOMEM) != NULL  \
					      : true)

/* Fills a table up with entries whose definitions are lost. */
#define CATCH_UP(names, table, column, ...)                          \
	do {                                                         \
		uint64_t count = cursor_varint(column);              \
		if (count < (table)->n || count > SCOPE_ENTRIES_MAX) \
			fail(names, -EBADMSG);                       \
		while (!(names)->error && (table)->n < count)        \
			(void)ADD(names, table, __VA_ARGS__);        \
	} while (0)

void name_decoder_done(struct name_decoder *names)
{
	struct pool *pool = names->pool;

	for (size_t i = 0; i < names->texts.n; i++)
		text_unref(names->texts.items[i]);
	for (size_t i = 0; i < names->files.n; i++)
		file_unref(names->files.items[i]);
	for (size_t i = 0; i < ARRAY_SIZE(names->recent); i++)
		stack_unref(names->recent[i].stack);
	file_unref(names->unknown);
	free(names->texts.items);
	free(names->files.items);
	free(names->frames.items);
	free(names->nodes.items);
	idmap_done(&names->callees);
	memset(names, 0, sizeof(*names));
	names->pool = pool;
}

void name_decoder_start_block(struct name_decoder *names, struct cursor *columns)
{
	struct cursor *in = &columns[COLUMN_SCOPE];

	names->error = 0;
	names->last_file = names->last_address = 0;
	CATCH_UP(names, &names->texts, in, NULL);
	CATCH_UP(names, &names->files, in, NULL);
	CATCH_UP(names, &names->frames, in, LOST_FRAME);
	CATCH_UP(names, &names->nodes, in, (struct stack_node){ LOST, LOST });
}

static struct file *unknown_file(struct name_decoder *names)
{
	if (!names->unknown)
		names->unknown = pool_file(names->pool, UNKNOWN_NAME, strlen(UNKNOWN_NAME),
					   (struct file_id){ 0 });
	return names->unknown ? names->unknown : fail(names, -ENOMEM);
}

static struct text *define_text(struct name_decoder *names, struct cursor *in)
{
	uint64_t size = cursor_varint(in);
	const uint8_t *bytes = cursor_take(in, size);

	if (in->failed || size > TEXT_SIZE_MAX || size > SCOPE_TEXT_SIZE_MAX - names->text_size)
		return fail(names, -EBADMSG);
	_cleanup_(text_unrefp) struct text *text =
		pool_text(names->pool, (const char *)bytes, size);
	if (!text)
		return fail(names, -ENOMEM);
	names->text_size += size;
	return ADD(names, &names->texts, text) ? take_ptr(&text) : NULL;
}

struct text *names_get_text(struct name_decoder *names, struct cursor *columns,
			    enum log_column column)
{
	uint64_t reference = cursor_varint(&columns[column]);

	if (reference == REFERENCE_NONE)
		return NULL;
	if (reference == REFERENCE_NEW)
		return define_text(names, &columns[COLUMN_TEXT]);
	if (reference - REFERENCE_KNOWN >= names->texts.n)
		return fail(names, -EBADMSG);

	struct text *text = names->texts.items[reference - REFERENCE_KNOWN];
	return text || !unknown_file(names) ? text : names->unknown->path;
}

void names_get_object(struct cursor *columns, struct object *ret)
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

static struct file *define_file(struct name_decoder *names, struct cursor *columns)
{
	struct cursor *in = &columns[COLUMN_FILE];
	const struct text *path = names_get_text(names, columns, COLUMN_FILE);
	struct object object;
	struct file_id id;

	id.major = (uint32_t)cursor_varint(in);
	id.minor = (uint32_t)cursor_varint(in);
	id.inode = cursor_varint(in);
	id.version = cursor_varint(in);
	bool has_object = cursor_byte(in);
	if (has_object)
		names_get_object(columns, &object);
	if (!path || in->failed || columns[COLUMN_OBJECT].failed)
		return fail(names, -EBADMSG);

	_cleanup_(file_unrefp) struct file *file =
		pool_file(names->pool, path->bytes, path->size, id);
	if (!file || (has_object && file_set_object(file, &object) < 0))
		return fail(names, -ENOMEM);
	names->last_file = names->files.n;
	return ADD(names, &names->files, file) ? take_ptr(&file) : NULL;
}

struct file *names_get_file(struct name_decoder *names, struct cursor *columns,
			    enum log_column column)
{
	uint64_t reference = cursor_varint(&columns[column]);

	if (reference == REFERENCE_NONE)
		return NULL;
	if (reference == REFERENCE_NEW)
		return define_file(names, columns);
	names->last_file += unzigzag(reference - REFERENCE_KNOWN);
	if (names->last_file >= names->files.n)
		return fail(names, -EBADMSG);

	struct file *file = names->files.items[names->last_file];
	return file ? file : unknown_file(names);
}

static uint32_t find_callee(const struct name_decoder *names, uint32_t caller, uint64_t rank)
{
	const void *known = idmap_get(&names->callees, pair_key(caller, (uint32_t)rank));

	return known ? unboxed(known) : LOST;
}

/* Returns its number. @sibling is the callee of the rank before. */
static uint32_t get_frame(struct name_decoder *names, struct cursor *columns, uint32_t sibling)
{
	uint64_t reference = cursor_varint(&columns[COLUMN_CALLEE]);
	struct frame frame;

	if (reference == CALLEE_NEAR) {
		frame = sibling == LOST ? LOST_FRAME : names->frames.items[sibling];
		frame.address += unzigzag(cursor_varint(&columns[COLUMN_CALLEE_DISTANCE]));
	} else if (reference == REFERENCE_NEW) {
		uint8_t kind = cursor_byte(&columns[COLUMN_FRAME]);

		names->last_address += unzigzag(cursor_varint(&columns[COLUMN_FRAME_ADDRESS]));
		frame = (struct frame){ names_get_file(names, columns, COLUMN_FRAME),
					names->last_address, MIN(kind, FRAME_KIND_COUNT) };
	} else if (reference - REFERENCE_KNOWN < names->frames.n) {
		return (uint32_t)(reference - REFERENCE_KNOWN);
	} else {
		fail(names, -EBADMSG);
		return LOST;
	}
	return ADD(names, &names->frames, frame) ? (uint32_t)names->frames.n - 1 : LOST;
}

static uint32_t get_callee(struct name_decoder *names, struct cursor *columns, uint32_t caller)
{
	uint64_t code = cursor_varint(&columns[COLUMN_NODE]), rank = code / 2;

	if (code % 2 == 0)
		return find_callee(names, caller, rank);

	uint32_t frame = get_frame(names, columns, find_callee(names, caller, rank - 1));
	if (caller != LOST && frame != LOST &&
	    idmap_put(&names->callees, pair_key(caller, (uint32_t)rank), boxed(frame)) < 0)
		fail(names, -ENOMEM);
	return frame;
}

/* Returns the node of its leaf. */
static uint64_t define_path(struct name_decoder *names, struct cursor *columns)
{
	uint64_t node = cursor_varint(&columns[COLUMN_BRANCH]);
	uint64_t length = cursor_varint(&columns[COLUMN_BRANCH]);

	if (node >= STACK_ROOTS + names->nodes.n || length > STACK_DEPTH_MAX)
		fail(names, -EBADMSG);
	for (; length > 0 && !names->error; length--) {
		uint32_t caller = node < STACK_ROOTS ? NO_CALLER
						     : names->nodes.items[node - STACK_ROOTS].frame;
		struct stack_node child = { (uint32_t)node, get_callee(names, columns, caller) };

		node = STACK_ROOTS + names->nodes.n;
		(void)ADD(names, &names->nodes, child);
	}
	return node;
}

static struct stack *build_stack(struct name_decoder *names, uint32_t node)
{
	struct frame frames[STACK_DEPTH_MAX];
	size_t depth = 0;

	while (node >= STACK_ROOTS && node != LOST && depth < STACK_DEPTH_MAX) {
		struct stack_node step = names->nodes.items[node - STACK_ROOTS];

		if (step.frame != LOST && names->frames.items[step.frame].kind < FRAME_KIND_COUNT)
			frames[depth++] = names->frames.items[step.frame];
		else
			frames[depth++] = (struct frame){ unknown_file(names), 0, FRAME_FILE };
		node = step.parent;
	}
	struct stack *stack = pool_stack(names->pool, frames, depth, node != 0);
	return stack ? stack : fail(names, -ENOMEM);
}

struct stack *names_get_stack(struct name_decoder *names, struct cursor *columns,
			      enum log_column column)
{
	uint64_t reference = cursor_varint(&columns[column]);
	if (reference == REFERENCE_NONE)
		return NULL;

	uint64_t node = reference == REFERENCE_NEW ? define_path(names, columns)
						   : reference - REFERENCE_KNOWN;
	if (names->error || node >= STACK_ROOTS + names->nodes.n)
		return fail(names, -EBADMSG);

	struct cached_stack *recent = &names->recent[node % ARRAY_SIZE(names->recent)];
	if (!recent->stack || recent->node != node) {
		stack_unref(recent->stack);
		*recent =
			(struct cached_stack){ build_stack(names, (uint32_t)node), (uint32_t)node };
	}
	return recent->stack;
}
