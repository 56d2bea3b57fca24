/*
 * The name of a script, and the line of a position in it.
 *
 * V8 counts positions in characters, and lists the ends of lines only when it needs them itself.
 * So the source is read once, as far as positions are asked for, and only the number of lines
 * before every so many characters is kept.
 */
#pragma once

#include "base/slice.h"
#include "runtimes/v8/heap.h"

struct v8_script {
	struct slice name; /* A path, or a URL such as node:fs. Code from eval() has none. */
	uint32_t length, stride;
	uint32_t n_counts;
	uint32_t counts[]; /* Of the line ends before each multiple of @stride. */
};

/* @object is a Script. Lends what is known of it until the end of the walk, or returns NULL. */
struct v8_script *v8_script_find(struct v8_heap *heap, const struct v8_object *object);

/* As that, for a script of which nothing but @name is known. */
struct v8_script *v8_script_adopt(struct v8_heap *heap, uint32_t id, struct v8_text name);

/* It is 0 if it cannot be told. */
uint32_t v8_script_line(struct v8_heap *heap, struct v8_script *script,
			const struct v8_object *object, uint32_t position);
