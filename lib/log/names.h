/*
 * Texts, files and stacks are defined where a scope of blocks first uses them, and referred to by
 * number from then on. Stacks are paths in a tree of frames, so a new one costs only what is new
 * in it; and a frame has few callees, so a node's is told by its rank among them. Each block says
 * how many of each there were before it, so that the loss of one block leaves the numbers of the
 * others intact.
 */
#pragma once

#include "base/array.h"
#include "base/hashset.h"
#include "log/columns.h"

/* What a reader accepts in one scope. The writer begins another well before. */
#define SCOPE_ENTRIES_MAX 262144
#define SCOPE_TEXT_SIZE_MAX (32 * MIB)

#define STACK_CACHE_SIZE 2048

enum reference {
	REFERENCE_NONE,
	REFERENCE_NEW,	 /* Its definition comes next, and it gets the next number. */
	REFERENCE_KNOWN, /* Plus its number. */
};

/* The tree's first two nodes are the roots: of whole stacks, and of truncated ones. */
#define STACK_ROOTS 2

/* Stands for a frame's number, as the caller of what hangs from a root. */
#define NO_CALLER SCOPE_ENTRIES_MAX

/* In place of a reference: a new frame in the same file as the callee of the rank before. */
#define CALLEE_NEAR REFERENCE_NONE

static inline uint64_t pair_key(uint32_t a, uint32_t b)
{
	return (uint64_t)b << 32 | (uint32_t)(a * UINT32_C(0x9e3779b1));
}

/* An idmap holds a number as a pointer that is not NULL. */
static inline void *boxed(size_t number)
{
	return (void *)(uintptr_t)(number + 1); /* NOLINT(performance-no-int-to-ptr) */
}

static inline uint32_t unboxed(const void *box)
{
	return (uint32_t)((uintptr_t)box - 1);
}

struct cached_stack {
	struct stack *stack;
	uint32_t node;
};

struct callees {
	uint32_t n, newest;
};

struct known_frame {
	struct frame frame;
	struct callees callees;
};

/* It starts zeroed, and holds a reference to each value. */
struct name_encoder {
	ARRAY(struct text *) texts;
	ARRAY(struct file *) files;
	ARRAY(struct known_frame) frames;
	struct callees outermost;
	struct idmap ranks;   /* By caller and callee. */
	struct idmap numbers; /* Of texts and files, by their address. */
	struct hashset frame_numbers;
	struct idmap nodes; /* By parent and frame. */
	struct cached_stack recent[STACK_CACHE_SIZE / 32];
	size_t weight; /* Roughly the memory that all this holds on to. */
	uint64_t last_file, last_address;
};

/* Also begins another scope. */
void name_encoder_done(struct name_encoder *names);
void name_encoder_start_block(struct name_encoder *names, struct buffer *columns);

/* Values may be NULL. Running out of memory makes a column fail. */
void names_put_text(struct name_encoder *names, struct buffer *columns, enum log_column column,
		    struct text *text);
void names_put_file(struct name_encoder *names, struct buffer *columns, enum log_column column,
		    struct file *file);
void names_put_stack(struct name_encoder *names, struct buffer *columns, enum log_column column,
		     struct stack *stack);
void names_put_object(struct buffer *columns, const struct object *object);

struct stack_node {
	uint32_t parent, frame; /* UINT32_MAX where a definition is lost. */
};

/* It starts zeroed but for @pool. A NULL text or file is one whose definition is lost. */
struct name_decoder {
	struct pool *pool;
	ARRAY(struct text *) texts;
	ARRAY(struct file *) files;
	ARRAY(struct frame) frames;
	ARRAY(struct stack_node) nodes;
	struct idmap callees; /* By caller and rank. */
	struct cached_stack recent[STACK_CACHE_SIZE];
	struct file *unknown;
	size_t text_size;
	uint64_t last_file, last_address;
	int error; /* -EBADMSG or -ENOMEM, from the first failure in this block. */
};

/* Also begins another scope. */
void name_decoder_done(struct name_decoder *names);
void name_decoder_start_block(struct name_decoder *names, struct cursor *columns);

/* These lend their value: a stack until the next one, the others to the end of the scope. */
struct text *names_get_text(struct name_decoder *names, struct cursor *columns,
			    enum log_column column);
struct file *names_get_file(struct name_decoder *names, struct cursor *columns,
			    enum log_column column);
struct stack *names_get_stack(struct name_decoder *names, struct cursor *columns,
			      enum log_column column);
void names_get_object(struct cursor *columns, struct object *ret);
