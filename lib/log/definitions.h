/*
 * Definitions: texts, files, frames and stacks are written once in a scope of blocks, and events
 * refer to them by number.
 *
 * COLUMN_DEFINITION lists what is defined before which event. A reader makes those definitions
 * whether or not it knows the event, so skipping an event or a field leaves its tables right. In
 * format 1 there is no such list, and a definition is read where the first reference to it stands.
 *
 * Stacks are paths in a tree of frames, so a new one costs only what is new in it. A frame has few
 * callees, so a node names its frame by the rank among them. Each block says how many entries each
 * table had before it, so the loss of one block leaves the numbers in the others intact.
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
	REFERENCE_NEW,	 /* In an event, the next one made for it. In a definition, it is nested. */
	REFERENCE_KNOWN, /* Plus its number. */
};

/* COLUMN_DEFINITION holds one of these, plus their count times the events since the last one. */
enum definition_kind {
	DEFINITION_TEXT,
	DEFINITION_FILE,
	DEFINITION_STACK,
	DEFINITION_KIND_COUNT,
};

/* What a reader accepts before one event. */
#define EVENT_DEFINITIONS_MAX 256

/* The tree's first two nodes are the roots: of whole stacks, and of truncated ones. */
#define STACK_ROOTS 2

/* Stands for a frame's number, as the caller of what hangs from a root. */
#define NO_CALLER SCOPE_ENTRIES_MAX

/* In place of a reference: a new frame in the same file or function as the callee of the rank
 * before. */
#define CALLEE_NEAR REFERENCE_NONE

static inline uint64_t pair_key(uint32_t a, uint32_t b)
{
	return (uint64_t)b << 32 | (uint32_t)(a * UINT32_C(0x9e3779b1));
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
struct definition_encoder {
	ARRAY(struct text *) texts;
	ARRAY(struct file *) files;
	ARRAY(struct known_frame) frames;
	struct callees outermost;
	/* These four hold a rank or a number plus 1. */
	struct idmap ranks;   /* By caller and callee. */
	struct idmap numbers; /* Of texts and files, by their address. */
	struct hashset frame_numbers;
	struct idmap nodes; /* By parent and frame. */
	struct cached_stack recent[STACK_CACHE_SIZE / 32];
	size_t weight;			  /* Roughly the memory that all this holds on to. */
	uint64_t last_file, last_address; /* Of frames. */
	uint64_t events_since;		  /* The last definition, or the start of the block. */
};

/* Also begins another scope. */
void definition_encoder_done(struct definition_encoder *defined);
void definition_encoder_start_block(struct definition_encoder *defined, struct buffer *columns);

static inline void definition_encoder_end_event(struct definition_encoder *defined)
{
	defined->events_since++;
}

/*
 * These write a reference to @column, and define the value if it is new. Values may be NULL.
 * Running out of memory makes a column fail. A file is coded as a change from *@last_file.
 */
void definitions_put_text(struct definition_encoder *defined, struct buffer *columns,
			  enum log_column column, struct text *text);
void definitions_put_file(struct definition_encoder *defined, struct buffer *columns,
			  enum log_column column, struct file *file, uint64_t *last_file);
void definitions_put_stack(struct definition_encoder *defined, struct buffer *columns,
			   enum log_column column, struct stack *stack);
void definitions_put_object(struct buffer *columns, const struct object *object);

struct stack_node {
	uint32_t parent, frame; /* UINT32_MAX where a definition is lost. */
};

struct definition {
	enum definition_kind kind;
	uint32_t number;
};

/* It starts zeroed but for @pool. A NULL text or file is one whose definition is lost. */
struct definition_decoder {
	struct pool *pool;
	ARRAY(struct text *) texts;
	ARRAY(struct file *) files;
	ARRAY(struct frame) frames; /* Each holds a reference to its function. */
	ARRAY(struct stack_node) nodes;
	struct idmap callees; /* A frame plus 1, by caller and rank. */
	struct cached_stack recent[STACK_CACHE_SIZE];
	ARRAY(struct stack *) displaced; /* From @recent, and perhaps lent to the current event. */
	struct file *unknown;
	size_t text_size;
	uint64_t last_file, last_address; /* Of frames. */
	bool is_format_1;
	uint64_t pending; /* What is left of the entry of COLUMN_DEFINITION that was read last. */
	struct definition fresh[EVENT_DEFINITIONS_MAX]; /* Made for the current event. */
	size_t n_fresh, n_taken;
	int error; /* -EBADMSG or -ENOMEM, from the first failure in this block. */
};

/* Also begins another scope. */
void definition_decoder_done(struct definition_decoder *defined);
void definition_decoder_start_block(struct definition_decoder *defined, struct cursor *columns,
				    bool is_format_1);

/* Makes the definitions that stand before the next event. */
void definition_decoder_start_event(struct definition_decoder *defined, struct cursor *columns);

/* These lend their value: a stack until the next event, the others to the end of the scope. */
struct text *definitions_get_text(struct definition_decoder *defined, struct cursor *columns,
				  enum log_column column);
struct file *definitions_get_file(struct definition_decoder *defined, struct cursor *columns,
				  enum log_column column, uint64_t *last_file);
struct stack *definitions_get_stack(struct definition_decoder *defined, struct cursor *columns,
				    enum log_column column);
void definitions_get_object(struct cursor *columns, struct object *ret);
