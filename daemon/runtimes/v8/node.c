/* Node.js, whose JavaScript runs in V8. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtimes/runtime.h"
#include "runtimes/v8/frames.h"

#ifdef __x86_64__
#define IS_READ_ON_THIS_MACHINE true
#else
#define IS_READ_ON_THIS_MACHINE false
#endif

static bool recognize_node(const struct image *image, struct runtime_build *ret)
{
	struct v8_release release;
	struct v8_layout layout;

	if (!v8_release_read(image, &release))
		return false;
	if (release.major > 0)
		snprintf(ret->version, sizeof(ret->version), "V8 %u.%u.%u", release.major % 1000,
			 release.minor % 1000, release.build);
	ret->state =
		IS_READ_ON_THIS_MACHINE ? v8_layout_read(image, &layout) : RUNTIME_OTHER_MACHINE;
	if (ret->state != RUNTIME_READ)
		return true;

	struct raw_v8_layout raw = v8_layout_for_capture(&layout);
	ret->needs_bpf = true;
	ret->capture.kind = CAPTURE_NODE;
	memcpy(ret->capture.layout, &raw, sizeof(raw));
	return true;
}

static int open_node(const struct image *image, void **ret_state)
{
	struct v8_layout layout = { 0 };

	/* The names that BPF has sent take no layout. */
	if (v8_layout_read(image, &layout) != RUNTIME_READ && !image->memory->is_gone)
		return -EPROTO;

	struct v8_heap *heap = malloc(sizeof(*heap));
	if (!heap)
		return -ENOMEM;
	*heap = (struct v8_heap){ .memory = image->memory, .layout = layout };
	*ret_state = heap;
	return 0;
}

static void walk_node(void *state, const struct walk_question *question, struct walk_answer *answer)
{
	v8_walk(state, question, answer);
}

static void close_node(void *state)
{
	v8_heap_done(state);
	free(state);
}

const struct runtime runtime_node = {
	.name = "node",
	.outlives_process = true,
	.recognize = recognize_node,
	.open = open_node,
	.walk = walk_node,
	.close = close_node,
};
