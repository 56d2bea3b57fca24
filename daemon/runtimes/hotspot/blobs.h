/*
 * The code cache. It consists of heaps, which hold blobs: nmethods, which are compiled methods, and
 * stubs. Each heap's segment map leads from any address to the start of its blob.
 */
#pragma once

#include "runtimes/hotspot/jvm.h"

enum hotspot_blob_kind {
	HOTSPOT_BLOB_METHOD,
	HOTSPOT_BLOB_NATIVE_WRAPPER, /* The nmethod of a native method. */
	HOTSPOT_BLOB_ADAPTER,	     /* It has no frame, and jumps on to a Java method. */
	HOTSPOT_BLOB_CONTINUATION,   /* It puts a virtual thread's frames back on the stack. */
	HOTSPOT_BLOB_UPCALL,	     /* Native code calls it, and it has a frame. */
	HOTSPOT_BLOB_HELPER,	     /* Native code calls it, and it has no frame. */
	HOTSPOT_BLOB_STUB,
};

/* None of it changes while the code can run. It has no padding. */
struct hotspot_blob_header {
	uint64_t start, name;
	uint32_t size;
	uint32_t frame_size; /* In bytes, with the return address. 0 if it has no fixed size. */
	uint32_t code, frame_complete, code_end; /* From @start. */

	/* Only an nmethod has the rest. */
	uint32_t stubs, deopt_handlers[2]; /* From @start. */
	uint32_t original_pc;		   /* From the stack pointer of a deoptimized frame. */
	uint32_t compile_id;
	uint64_t method;
	uint64_t metadata, pcs, scopes;
	uint64_t metadata_size, pcs_size, scopes_size;
};

struct hotspot_blob {
	struct hotspot_lifetime lifetime;
	uint64_t first_read_at;
	struct hotspot_blob_header header;
	enum hotspot_blob_kind kind;
	uint32_t size;		    /* Of this, with its sites. */
	struct hotspot_site *sites; /* A list, which this owns. */
	char name[];		    /* A stub's. */
};

/* A method, at a bytecode. */
struct hotspot_scope {
	uint64_t method;
	uint32_t bytecode_index;
};

/* What an nmethod's debug information says about the code from just after @after up to @pc. */
struct hotspot_site {
	struct hotspot_site *next;
	uint32_t after, pc;	       /* From the start of the code. */
	uint32_t n_scopes;	       /* 0 if it says nothing. */
	struct hotspot_scope scopes[]; /* Each is inlined into the next. */
};

/* Returns 0 or -EPROTO. */
int hotspot_code_heaps_read(struct hotspot_jvm *jvm);

bool hotspot_is_in_code_cache(const struct hotspot_jvm *jvm, uint64_t address);

/* Lends the blob that has @pc in its code, until the next call; or NULL. */
struct hotspot_blob *hotspot_blob_at(struct hotspot_jvm *jvm, uint64_t pc);

/* Whether @address is in the stub that C2's code calls to deoptimize itself. It ends no loan. */
bool hotspot_is_uncommon_trap(struct hotspot_jvm *jvm, uint64_t address);

/* If not, another one may have been at its address at the stack's time. */
bool hotspot_blob_is_certain(const struct hotspot_jvm *jvm, const struct hotspot_blob *blob);

void hotspot_blobs_trim(struct hotspot_jvm *jvm);
void hotspot_blobs_free(struct hotspot_jvm *jvm);
