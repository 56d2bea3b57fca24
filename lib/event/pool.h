/*
 * The values that events share: texts, files, functions and stacks. A pool holds each distinct
 * value once, so within a pool equal means the same pointer. Values are counted references; the
 * last one frees the value. A pool and its values belong to one thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"

#define TEXT_SIZE_MAX 65535
#define STACK_DEPTH_MAX 1024
#define BUILD_ID_SIZE_MAX 64
#define CONTENT_HASH_SIZE 16

/* The path that the kernel gives anonymous MAP_HUGETLB memory. */
#define HUGE_PAGES_NAME "/anon_hugepage (deleted)"

struct pool;

struct pooled {
	struct pool *pool;
	uint64_t hash;
	size_t references;
};

/* Bytes chosen by an observed process: not necessarily UTF-8, but always followed by a NUL. */
struct text {
	struct pooled pooled;
	size_t size;
	char bytes[];
};

/* Which content a file had. The build id and the hash name its entry in the store. */
struct object {
	uint8_t hash[CONTENT_HASH_SIZE]; /* XXH3-128 of the whole file, in canonical order. */
	uint8_t build_id[BUILD_ID_SIZE_MAX];
	uint8_t build_id_size;
	uint64_t replaced_at; /* Wall time since which its path leads to other content, or 0. */
};

struct file_id {
	uint32_t major, minor;
	uint64_t inode;
	/* Tells apart the contents that one inode has had. 0 where that was not looked into. */
	uint64_t version;
};

/* What a mapping shows: a file, or with a zero id a label such as [heap] or [vdso]. */
struct file {
	struct pooled pooled;
	struct text *path;
	struct file_id id;
	/* The one part that changes: reading a file takes time, so its object event comes later. */
	struct object *object;
};

enum frame_kind {
	FRAME_FILE,	 /* @address is an offset in @file, or in [vdso]. */
	FRAME_ANONYMOUS, /* Virtual address, with no @file: generated code, or nothing known. */
	FRAME_KERNEL,	 /* Virtual address; @file is the kernel's symbol table, or NULL. */
	FRAME_INFERRED, /* In an anonymous copy of @file's code; distance from its first mapping. */
	FRAME_SYMBOLIC, /* In a runtime's @function. @address is a line of its source, or 0. */
	FRAME_KIND_COUNT,
};

/* In a symbolic frame's address, above the line: the function was inlined into the next frame's. */
#define FRAME_IS_INLINED (UINT64_C(1) << 32)

/* The runtime of generated code that is known only by a name from a perf map or a jitdump. */
#define RUNTIME_JIT "jit"

/* Frames that stand for CPU time without samples. They are functions of no runtime. */
#define UNSAMPLED_LABEL "[unsampled]"
#define EXITED_CHILDREN_LABEL "[exited children]"

/* Likewise: a frame where a caller may be missing, and the last of a stack that had no more room.
 */
#define UNKNOWN_CALLER_LABEL "[unknown]"
#define TOO_DEEP_LABEL "[too deep]"

/* The runtime of code that the kernel has generated, such as a BPF program. */
#define RUNTIME_KERNEL "kernel"

/* A function that a runtime has named, and that no symbol table knows. */
struct runtime_function {
	struct pooled pooled;
	struct text *runtime, *name;
	struct text *source; /* The path of its source file; empty if that is not known. */
};

/* A native address lies within the instruction: for a caller, it is the return address less one. */
struct frame {
	struct file *file;
	uint64_t address;
	enum frame_kind kind;
	struct runtime_function *function; /* NULL unless it is symbolic, and then @file is. */
};

static inline bool frame_equals(const struct frame *a, const struct frame *b)
{
	return a->address == b->address && a->file == b->file && a->kind == b->kind &&
	       a->function == b->function;
}

static inline bool frame_is_inlined(const struct frame *frame)
{
	return frame->kind == FRAME_SYMBOLIC && frame->address & FRAME_IS_INLINED;
}

bool frame_is_label(const struct frame *frame, const char *label);

/* Whether it is the kernel's own code, or code that the kernel has generated. */
bool frame_is_in_kernel(const struct frame *frame);

/* Equal frames hash alike. */
static inline uint64_t frame_hash(const struct frame *frame)
{
	return frame->address +
	       ((uintptr_t)frame->file ^ (uintptr_t)frame->function) * UINT64_C(0x9e3779b97f4a7c15);
}

struct stack {
	struct pooled pooled;
	bool truncated; /* It does not reach its root. */
	size_t depth;
	struct frame frames[]; /* Leaf first. */
};

/* Returns NULL when out of memory, as do the functions that return a new reference. */
struct pool *pool_new(void);

/* Values may outlive this call; the pool then goes with the last of them. */
void pool_release(struct pool *pool);

struct text *pool_text(struct pool *pool, const char *bytes, size_t size);
struct file *pool_file(struct pool *pool, const char *path, size_t path_size, struct file_id id);
struct runtime_function *pool_function(struct pool *pool, struct text *runtime, struct text *name,
				       struct text *source);
/* Of RUNTIME_JIT, in the pool of @name. */
struct runtime_function *pool_jit_function(struct text *name);
struct runtime_function *pool_label(struct pool *pool, const char *label);
struct stack *pool_stack(struct pool *pool, const struct frame *frames, size_t depth,
			 bool truncated);

/* All of these accept NULL. */
struct text *text_ref(struct text *text);
struct file *file_ref(struct file *file);
struct runtime_function *function_ref(struct runtime_function *function);
struct stack *stack_ref(struct stack *stack);
void text_unref(struct text *text);
void file_unref(struct file *file);
void function_unref(struct runtime_function *function);
void stack_unref(struct stack *stack);

DEFINE_CLEANUP(struct pool *, pool_release)
DEFINE_CLEANUP(struct text *, text_unref)
DEFINE_CLEANUP(struct file *, file_unref)
DEFINE_CLEANUP(struct runtime_function *, function_unref)
DEFINE_CLEANUP(struct stack *, stack_unref)

/* Makes *@slot a reference to @text, and drops the one that it held. */
void text_assign(struct text **slot, struct text *text);

/* Copies @object. Returns 0 or -ENOMEM. */
int file_set_object(struct file *file, const struct object *object);

/* Whether offsets mean something: false for NULL, which is anonymous memory, and for labels. */
static inline bool file_is_backed(const struct file *file)
{
	return file &&
	       (file->id.major || file->id.minor || file->id.inode || file->path->bytes[0] == '/');
}

/* Whether @file, which may be NULL, has exactly this path or label. */
bool file_is_named(const struct file *file, const char *name);

/* Whether both show the same pages: one inode under any name or version, or no file at all. */
bool file_same_backing(const struct file *a, const struct file *b);
