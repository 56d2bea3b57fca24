#include "log/definitions.h"

/* An entry, with its share of the tables and of what it keeps alive in the pool. */
#define ENTRY_WEIGHT 64
#define FILE_WEIGHT 256

void definition_encoder_done(struct definition_encoder *defined)
{
	for (size_t i = 0; i < defined->texts.n; i++)
		text_unref(defined->texts.items[i]);
	for (size_t i = 0; i < defined->files.n; i++)
		file_unref(defined->files.items[i]);
	for (size_t i = 0; i < defined->frames.n; i++)
		function_unref(defined->frames.items[i].frame.function);
	for (size_t i = 0; i < ARRAY_SIZE(defined->recent); i++)
		stack_unref(defined->recent[i].stack);
	free(defined->texts.items);
	free(defined->files.items);
	free(defined->frames.items);
	idmap_done(&defined->numbers);
	hashset_done(&defined->frame_numbers);
	idmap_done(&defined->ranks);
	idmap_done(&defined->nodes);
	memset(defined, 0, sizeof(*defined));
}

void definition_encoder_start_block(struct definition_encoder *defined, struct buffer *columns)
{
	buffer_put_varint(&columns[COLUMN_SCOPE], defined->texts.n);
	buffer_put_varint(&columns[COLUMN_SCOPE], defined->files.n);
	buffer_put_varint(&columns[COLUMN_SCOPE], defined->frames.n);
	buffer_put_varint(&columns[COLUMN_SCOPE], defined->nodes.n);
	defined->last_file = defined->last_address = defined->events_since = 0;
}

static void announce(struct definition_encoder *defined, struct buffer *columns,
		     enum definition_kind kind)
{
	buffer_put_varint(&columns[COLUMN_DEFINITION],
			  DEFINITION_KIND_COUNT * defined->events_since + kind);
	defined->events_since = 0;
}

/* Returns whether it was defined. */
static bool put_text(struct definition_encoder *defined, struct buffer *columns,
		     enum log_column column, struct text *text)
{
	uint64_t known = idmap_get_number(&defined->numbers, (uintptr_t)text);

	if (!text || known) {
		buffer_put_varint(&columns[column],
				  text ? REFERENCE_KNOWN + known - 1 : REFERENCE_NONE);
		return false;
	}
	if (idmap_put_number(&defined->numbers, (uintptr_t)text, defined->texts.n + 1) < 0 ||
	    array_push(&defined->texts, text) < 0) {
		columns[column].failed = true;
		return false;
	}
	text_ref(text);
	defined->weight += ENTRY_WEIGHT + text->size;
	buffer_put_varint(&columns[column], REFERENCE_NEW);
	buffer_put_varint(&columns[COLUMN_TEXT], text->size);
	buffer_append(&columns[COLUMN_TEXT], text->bytes, text->size);
	return true;
}

void definitions_put_text(struct definition_encoder *defined, struct buffer *columns,
			  enum log_column column, struct text *text)
{
	if (put_text(defined, columns, column, text))
		announce(defined, columns, DEFINITION_TEXT);
}

void definitions_put_object(struct buffer *columns, const struct object *object)
{
	struct buffer *out = &columns[COLUMN_OBJECT];

	buffer_append(out, object->hash, CONTENT_HASH_SIZE);
	buffer_put_byte(out, object->build_id_size);
	buffer_append(out, object->build_id, object->build_id_size);
	buffer_put_varint(out, object->replaced_at);
}

/* Returns whether it was defined. */
static bool put_file(struct definition_encoder *defined, struct buffer *columns,
		     enum log_column column, struct file *file, uint64_t *last_file)
{
	if (!file) {
		buffer_put_varint(&columns[column], REFERENCE_NONE);
		return false;
	}
	uint64_t known = idmap_get_number(&defined->numbers, (uintptr_t)file);
	if (known) {
		buffer_put_varint(&columns[column],
				  REFERENCE_KNOWN + zigzag(known - 1 - *last_file));
		*last_file = known - 1;
		return false;
	}
	*last_file = defined->files.n;
	if (idmap_put_number(&defined->numbers, (uintptr_t)file, defined->files.n + 1) < 0 ||
	    array_push(&defined->files, file) < 0) {
		columns[column].failed = true;
		return false;
	}
	file_ref(file);
	defined->weight += FILE_WEIGHT;
	buffer_put_varint(&columns[column], REFERENCE_NEW);

	struct buffer *out = &columns[COLUMN_FILE];
	put_text(defined, columns, COLUMN_FILE, file->path);
	buffer_put_varint(out, file->id.major);
	buffer_put_varint(out, file->id.minor);
	buffer_put_varint(out, file->id.inode);
	buffer_put_varint(out, file->id.version);
	buffer_put_byte(out, file->object != NULL);
	if (file->object)
		definitions_put_object(columns, file->object);
	return true;
}

void definitions_put_file(struct definition_encoder *defined, struct buffer *columns,
			  enum log_column column, struct file *file, uint64_t *last_file)
{
	if (put_file(defined, columns, column, file, last_file))
		announce(defined, columns, DEFINITION_FILE);
}

struct frame_key {
	const struct known_frame *frames;
	const struct frame *wanted;
};

static bool frame_matches(const void *item, const void *key)
{
	const struct frame_key *search = key;

	return frame_equals(&search->frames[(uintptr_t)item - 1].frame, search->wanted);
}

/* Returns its number plus 1, or 0. */
static uint32_t find_frame(const struct definition_encoder *defined, const struct frame *frame)
{
	return (uint32_t)(uintptr_t)hashset_find(
		&defined->frame_numbers, frame_hash(frame), frame_matches,
		&(struct frame_key){ defined->frames.items, frame });
}

/* @sibling is the callee of the rank before, or NULL. */
static void define_frame(struct definition_encoder *defined, struct buffer *columns,
			 const struct frame *frame, const struct frame *sibling)
{
	size_t number = defined->frames.n;

	if (sibling && sibling->file == frame->file && sibling->kind == frame->kind &&
	    sibling->function == frame->function) {
		buffer_put_varint(&columns[COLUMN_CALLEE], CALLEE_NEAR);
		buffer_put_varint(&columns[COLUMN_CALLEE_DISTANCE],
				  zigzag(frame->address - sibling->address));
	} else if (frame->kind == FRAME_SYMBOLIC) {
		buffer_put_varint(&columns[COLUMN_CALLEE], REFERENCE_NEW);
		buffer_put_byte(&columns[COLUMN_FRAME], FRAME_SYMBOLIC);
		put_text(defined, columns, COLUMN_FRAME, frame->function->runtime);
		put_text(defined, columns, COLUMN_FRAME, frame->function->name);
		put_text(defined, columns, COLUMN_FRAME, frame->function->source);
		buffer_put_varint(&columns[COLUMN_FRAME_ADDRESS], frame->address);
	} else {
		buffer_put_varint(&columns[COLUMN_CALLEE], REFERENCE_NEW);
		buffer_put_byte(&columns[COLUMN_FRAME], (uint8_t)frame->kind);
		put_file(defined, columns, COLUMN_FRAME, frame->file, &defined->last_file);
		buffer_put_varint(&columns[COLUMN_FRAME_ADDRESS],
				  zigzag(frame->address - defined->last_address));
		defined->last_address = frame->address;
	}
	if (array_push(&defined->frames, (struct known_frame){ *frame }) < 0) {
		columns[COLUMN_NODE].failed = true;
		return;
	}
	function_ref(frame->function);
	if (hashset_add(&defined->frame_numbers, frame_hash(frame), idmap_box(number + 1)) < 0)
		columns[COLUMN_NODE].failed = true;
	defined->weight += ENTRY_WEIGHT;
}

/* Returns its number, unless COLUMN_NODE fails. */
static uint32_t put_callee(struct definition_encoder *defined, struct buffer *columns,
			   uint32_t caller, const struct frame *frame)
{
	uint32_t known = find_frame(defined, frame);
	uint64_t rank = known ? idmap_get_number(&defined->ranks, pair_key(caller, known - 1)) : 0;

	if (rank) {
		buffer_put_varint(&columns[COLUMN_NODE], 2 * (rank - 1));
		return known - 1;
	}
	struct callees *callees =
		caller == NO_CALLER ? &defined->outermost : &defined->frames.items[caller].callees;
	struct callees before = *callees;
	uint32_t number = known ? known - 1 : (uint32_t)defined->frames.n;

	*callees = (struct callees){ before.n + 1, number };
	buffer_put_varint(&columns[COLUMN_NODE], 2 * (uint64_t)before.n + 1);
	if (known)
		buffer_put_varint(&columns[COLUMN_CALLEE], REFERENCE_KNOWN + number);
	else
		define_frame(defined, columns, frame,
			     before.n ? &defined->frames.items[before.newest].frame : NULL);
	if (idmap_insert(&defined->ranks, pair_key(caller, number), idmap_box(before.n + 1)) < 0)
		columns[COLUMN_NODE].failed = true;
	defined->weight += ENTRY_WEIGHT / 2;
	return number;
}

/* Returns the node of its leaf. */
static uint32_t put_path(struct definition_encoder *defined, struct buffer *columns,
			 enum log_column column, const struct stack *stack)
{
	uint32_t node = stack->truncated, caller = NO_CALLER;
	size_t left = stack->depth;

	for (; left > 0; left--) {
		uint32_t frame = find_frame(defined, &stack->frames[left - 1]);
		uint64_t child =
			frame ? idmap_get_number(&defined->nodes, pair_key(node, frame - 1)) : 0;

		if (!child)
			break;
		node = (uint32_t)child - 1;
		caller = frame - 1;
	}
	buffer_put_varint(&columns[column], left > 0 ? REFERENCE_NEW : REFERENCE_KNOWN + node);
	if (left == 0)
		return node;

	announce(defined, columns, DEFINITION_STACK);
	buffer_put_varint(&columns[COLUMN_BRANCH], node);
	buffer_put_varint(&columns[COLUMN_BRANCH], left);
	for (; left > 0 && !columns[COLUMN_NODE].failed; left--) {
		caller = put_callee(defined, columns, caller, &stack->frames[left - 1]);
		uint64_t key = pair_key(node, caller);

		node = (uint32_t)(STACK_ROOTS + defined->nodes.n);
		if (idmap_insert(&defined->nodes, key, idmap_box(node + 1)) < 0)
			columns[COLUMN_NODE].failed = true;
		defined->weight += ENTRY_WEIGHT / 2;
	}
	return node;
}

void definitions_put_stack(struct definition_encoder *defined, struct buffer *columns,
			   enum log_column column, struct stack *stack)
{
	if (!stack) {
		buffer_put_varint(&columns[column], REFERENCE_NONE);
		return;
	}
	struct cached_stack *recent =
		&defined->recent[stack->pooled.hash % ARRAY_SIZE(defined->recent)];
	if (recent->stack == stack) {
		buffer_put_varint(&columns[column], REFERENCE_KNOWN + recent->node);
		return;
	}
	stack_unref(recent->stack);
	*recent = (struct cached_stack){ stack_ref(stack),
					 put_path(defined, columns, column, stack) };
}
