#include "log/names.h"

/* An entry, with its share of the tables and of what it keeps alive in the pool. */
#define ENTRY_WEIGHT 64
#define FILE_WEIGHT 256

void name_encoder_done(struct name_encoder *names)
{
	for (size_t i = 0; i < names->texts.n; i++)
		text_unref(names->texts.items[i]);
	for (size_t i = 0; i < names->files.n; i++)
		file_unref(names->files.items[i]);
	for (size_t i = 0; i < ARRAY_SIZE(names->recent); i++)
		stack_unref(names->recent[i].stack);
	free(names->texts.items);
	free(names->files.items);
	free(names->frames.items);
	idmap_done(&names->numbers);
	hashset_done(&names->frame_numbers);
	idmap_done(&names->ranks);
	idmap_done(&names->nodes);
	memset(names, 0, sizeof(*names));
}

void name_encoder_start_block(struct name_encoder *names, struct buffer *columns)
{
	buffer_put_varint(&columns[COLUMN_SCOPE], names->texts.n);
	buffer_put_varint(&columns[COLUMN_SCOPE], names->files.n);
	buffer_put_varint(&columns[COLUMN_SCOPE], names->frames.n);
	buffer_put_varint(&columns[COLUMN_SCOPE], names->nodes.n);
	names->last_file = names->last_address = 0;
}

void names_put_text(struct name_encoder *names, struct buffer *columns, enum log_column column,
		    struct text *text)
{
	const void *known = idmap_get(&names->numbers, (uintptr_t)text);

	if (!text || known) {
		buffer_put_varint(&columns[column],
				  text ? REFERENCE_KNOWN + unboxed(known) : REFERENCE_NONE);
		return;
	}
	if (idmap_put(&names->numbers, (uintptr_t)text, boxed(names->texts.n)) < 0 ||
	    array_push(&names->texts, text) < 0) {
		columns[column].failed = true;
		return;
	}
	text_ref(text);
	names->weight += ENTRY_WEIGHT + text->size;
	buffer_put_varint(&columns[column], REFERENCE_NEW);
	buffer_put_varint(&columns[COLUMN_TEXT], text->size);
	buffer_append(&columns[COLUMN_TEXT], text->bytes, text->size);
}

void names_put_object(struct buffer *columns, const struct object *object)
{
	struct buffer *out = &columns[COLUMN_OBJECT];

	buffer_append(out, object->hash, CONTENT_HASH_SIZE);
	buffer_put_byte(out, object->build_id_size);
	buffer_append(out, object->build_id, object->build_id_size);
	buffer_put_varint(out, object->replaced_at);
}

void names_put_file(struct name_encoder *names, struct buffer *columns, enum log_column column,
		    struct file *file)
{
	if (!file) {
		buffer_put_varint(&columns[column], REFERENCE_NONE);
		return;
	}
	const void *known = idmap_get(&names->numbers, (uintptr_t)file);
	if (known) {
		buffer_put_varint(&columns[column],
				  REFERENCE_KNOWN + zigzag(unboxed(known) - names->last_file));
		names->last_file = unboxed(known);
		return;
	}
	names->last_file = names->files.n;
	if (idmap_put(&names->numbers, (uintptr_t)file, boxed(names->files.n)) < 0 ||
	    array_push(&names->files, file) < 0) {
		columns[column].failed = true;
		return;
	}
	file_ref(file);
	names->weight += FILE_WEIGHT;
	buffer_put_varint(&columns[column], REFERENCE_NEW);

	struct buffer *out = &columns[COLUMN_FILE];
	names_put_text(names, columns, COLUMN_FILE, file->path);
	buffer_put_varint(out, file->id.major);
	buffer_put_varint(out, file->id.minor);
	buffer_put_varint(out, file->id.inode);
	buffer_put_varint(out, file->id.version);
	buffer_put_byte(out, file->object != NULL);
	if (file->object)
		names_put_object(columns, file->object);
}

struct frame_key {
	const struct known_frame *frames;
	const struct frame *wanted;
};

static bool frame_matches(const void *item, const void *key)
{
	const struct frame_key *search = key;
	const struct frame *a = &search->frames[unboxed(item)].frame, *b = search->wanted;

	return a->address == b->address && a->file == b->file && a->kind == b->kind;
}

static uint64_t frame_hash(const struct frame *frame)
{
	return frame->address + (uintptr_t)frame->file * UINT64_C(0x9e3779b97f4a7c15) + frame->kind;
}

static const void *find_frame(const struct name_encoder *names, const struct frame *frame)
{
	return hashset_find(&names->frame_numbers, frame_hash(frame), frame_matches,
			    &(struct frame_key){ names->frames.items, frame });
}

/* @sibling is the callee of the rank before, or NULL. */
static void define_frame(struct name_encoder *names, struct buffer *columns,
			 const struct frame *frame, const struct frame *sibling)
{
	size_t number = names->frames.n;

	if (sibling && sibling->file == frame->file && sibling->kind == frame->kind) {
		buffer_put_varint(&columns[COLUMN_CALLEE], CALLEE_NEAR);
		buffer_put_varint(&columns[COLUMN_CALLEE_DISTANCE],
				  zigzag(frame->address - sibling->address));
	} else {
		buffer_put_varint(&columns[COLUMN_CALLEE], REFERENCE_NEW);
		buffer_put_byte(&columns[COLUMN_FRAME], (uint8_t)frame->kind);
		names_put_file(names, columns, COLUMN_FRAME, frame->file);
		buffer_put_varint(&columns[COLUMN_FRAME_ADDRESS],
				  zigzag(frame->address - names->last_address));
		names->last_address = frame->address;
	}
	if (array_push(&names->frames, (struct known_frame){ *frame }) < 0 ||
	    hashset_add(&names->frame_numbers, frame_hash(frame), boxed(number)) < 0)
		columns[COLUMN_NODE].failed = true;
	names->weight += ENTRY_WEIGHT;
}

/* Returns its number, unless COLUMN_NODE fails. */
static uint32_t put_callee(struct name_encoder *names, struct buffer *columns, uint32_t caller,
			   const struct frame *frame)
{
	const void *known = find_frame(names, frame);
	const void *rank =
		known ? idmap_get(&names->ranks, pair_key(caller, unboxed(known))) : NULL;

	if (rank) {
		buffer_put_varint(&columns[COLUMN_NODE], 2 * (uint64_t)unboxed(rank));
		return unboxed(known);
	}
	struct callees *callees =
		caller == NO_CALLER ? &names->outermost : &names->frames.items[caller].callees;
	struct callees before = *callees;
	uint32_t number = known ? unboxed(known) : (uint32_t)names->frames.n;

	*callees = (struct callees){ before.n + 1, number };
	buffer_put_varint(&columns[COLUMN_NODE], 2 * (uint64_t)before.n + 1);
	if (known)
		buffer_put_varint(&columns[COLUMN_CALLEE], REFERENCE_KNOWN + number);
	else
		define_frame(names, columns, frame,
			     before.n ? &names->frames.items[before.newest].frame : NULL);
	if (idmap_insert(&names->ranks, pair_key(caller, number), boxed(before.n)) < 0)
		columns[COLUMN_NODE].failed = true;
	names->weight += ENTRY_WEIGHT / 2;
	return number;
}

/* Returns the node of its leaf. */
static uint32_t put_path(struct name_encoder *names, struct buffer *columns, enum log_column column,
			 const struct stack *stack)
{
	uint32_t node = stack->truncated, caller = NO_CALLER;
	size_t left = stack->depth;

	for (; left > 0; left--) {
		const void *frame = find_frame(names, &stack->frames[left - 1]);
		const void *child =
			frame ? idmap_get(&names->nodes, pair_key(node, unboxed(frame))) : NULL;

		if (!child)
			break;
		node = unboxed(child);
		caller = unboxed(frame);
	}
	buffer_put_varint(&columns[column], left > 0 ? REFERENCE_NEW : REFERENCE_KNOWN + node);
	if (left == 0)
		return node;

	buffer_put_varint(&columns[COLUMN_BRANCH], node);
	buffer_put_varint(&columns[COLUMN_BRANCH], left);
	for (; left > 0 && !columns[COLUMN_NODE].failed; left--) {
		caller = put_callee(names, columns, caller, &stack->frames[left - 1]);
		uint64_t key = pair_key(node, caller);

		node = (uint32_t)(STACK_ROOTS + names->nodes.n);
		if (idmap_insert(&names->nodes, key, boxed(node)) < 0)
			columns[COLUMN_NODE].failed = true;
		names->weight += ENTRY_WEIGHT / 2;
	}
	return node;
}

void names_put_stack(struct name_encoder *names, struct buffer *columns, enum log_column column,
		     struct stack *stack)
{
	if (!stack) {
		buffer_put_varint(&columns[column], REFERENCE_NONE);
		return;
	}
	struct cached_stack *recent =
		&names->recent[stack->pooled.hash % ARRAY_SIZE(names->recent)];
	if (recent->stack == stack) {
		buffer_put_varint(&columns[column], REFERENCE_KNOWN + recent->node);
		return;
	}
	stack_unref(recent->stack);
	*recent =
		(struct cached_stack){ stack_ref(stack), put_path(names, columns, column, stack) };
}
