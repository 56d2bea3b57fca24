/*
 * What a language's module provides. All that it reads may have been forged by the observed
 * process.
 *
 * A worker of the recorder recognizes a runtime by its file. From then on, its BPF code reads what
 * would be gone a moment later, along with each stack. What lasts is read by a reader: a confined
 * process that has the memory of that one observed process, and nothing else.
 */
#pragma once

#include "bpf/captures.h"
#include "event/event.h"
#include "runtimes/image.h"
#include "runtimes/walk.h"

/* It starts zeroed. */
struct runtime_build {
	char version[32];	  /* Empty if it is not known. */
	enum runtime_state state; /* RUNTIME_READ, or why this build cannot be. */
	bool needs_bpf;
	struct raw_runtime capture;    /* Its kind is CAPTURE_NONE if BPF has nothing to read. */
	uint64_t loop_start, loop_end; /* Of an interpreter's main function, as linked. */
};

struct runtime {
	const char *name;

	/* Whether @image, which is a file's and not relocated, is of this runtime. */
	bool (*recognize)(const struct image *image, struct runtime_build *ret);

	/*
	 * The rest run in a reader, or are NULL. @image is the same file in the process, and
	 * outlives the state. Returns 0; -EAGAIN while the runtime is starting; -EPROTO if its
	 * structures are not as expected; or -ENOMEM.
	 */
	int (*open)(const struct image *image, void **ret_state);
	void (*walk)(void *state, const struct walk_question *question, struct walk_answer *answer);
	void (*close)(void *state);

	/* Its captures have names, so it is opened even if the memory is gone and @image empty. */
	bool outlives_process;
};

extern const struct runtime runtime_python, runtime_java, runtime_node;
