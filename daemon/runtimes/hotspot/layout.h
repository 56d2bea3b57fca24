/*
 * Where a JVM keeps what we read. HotSpot exports tables of its own fields and types for its
 * serviceability agent, so no offset is built in here.
 */
#pragma once

#include "base/cursor.h"
#include "runtimes/image.h"

/* No structure that is read whole is larger, and no offset is. */
#define HOTSPOT_OBJECT_MAX 512

/* Those that the release does not have are 0. */
struct hotspot_layout {
	uint64_t release;
	struct {
		uint64_t release, n_threads, code_heaps, interpreter, call_stub_return, java_heap,
			counters;
		uint64_t can_redefine;		 /* 0 if it was built without JVMTI. */
		uint64_t shenandoah_region_size; /* 0 if it was built without that collector. */
	} address;
	struct {
		uint64_t length, items;
	} array;
	struct {
		uint64_t start, end;
	} space;
	struct {
		uint64_t size, memory, segment_map, segment_shift;
	} code_heap;
	struct {
		uint64_t size, is_used;
	} block;
	struct {
		uint64_t size, name, total_size, frame_size, frame_complete, code_begin, code_end,
			mutable_data, mutable_data_size, relocation_size;
	} blob;
	struct {
		uint64_t size, method, compile_id, stubs, original_pc, deopt_handler,
			deopt_handle_handler, metadata, pcs, pcs_end, scopes, immutable_data,
			immutable_data_size;
	} nmethod;
	struct {
		uint64_t size, pc, scope;
	} pc_desc;
	struct {
		uint64_t buffer, end;
	} queue;
	struct {
		uint64_t size, total_size, description;
	} codelet;
	struct {
		uint64_t size, body, interpreter_entry;
	} method;
	struct {
		uint64_t size, pool, total_words, flags, code_size, name;
	} body; /* A ConstMethod. */
	struct {
		uint64_t size, cache, holder, length, source;
	} pool;
	struct {
		uint64_t name;
	} klass;
	struct {
		uint64_t length, bytes;
	} symbol;
	struct {
		uint64_t n_collections;
	} java_heap;
	struct {
		uint64_t is_complete, first, n_entries;
	} counters;
	struct {
		uint64_t total_size, name, data;
	} counter;
};

/* Returns 0, -EAGAIN until the JVM runs Java code, or -EPROTO. */
int hotspot_layout_read(const struct image *image, struct hotspot_layout *ret);

/* A copy of one of the JVM's structures. */
struct hotspot_object {
	size_t size;
	uint8_t bytes[HOTSPOT_OBJECT_MAX];
};

static inline bool hotspot_object_read(struct remote *memory, uint64_t address, size_t size,
				       struct hotspot_object *ret)
{
	ret->size = size < sizeof(ret->bytes) ? size : sizeof(ret->bytes);
	return remote_read(memory, address, ret->bytes, ret->size);
}

/* An integer of @size bytes. It is 0 if it lies outside the copy. */
static inline uint64_t hotspot_field(const struct hotspot_object *object, uint64_t offset,
				     size_t size)
{
	struct cursor cursor = cursor_over(object->bytes, object->size);

	cursor_take(&cursor, offset);
	return cursor_le(&cursor, size);
}
