#include "runtimes/hotspot/methods.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "runtimes/hotspot/blobs.h"
#include "runtimes/hotspot/names.h"
#include "runtimes/hotspot/numbers.h"
#include "runtimes/hotspot/turnover.h"

#define SYMBOL_SIZE_MAX 1024
#define LINES_SIZE_MAX (32 * KIB)

/* The exported tables leave this out. It follows the pool's length. */
#define POOL_VERSION_OFFSET 4

#define HAS_LINE_TABLE 1
#define LINE_TABLE_ESCAPE 0xff

/* What malloc and the map take for each. */
#define ENTRY_OVERHEAD 48

struct hotspot_line {
	uint32_t bytecode_index, number;
};

/* Steps @line on to the next row. Most rows are one byte, with both differences. */
static bool take_line(struct cursor *table, uint64_t release, struct hotspot_line *line)
{
	uint8_t byte = cursor_byte(table);

	if (byte == LINE_TABLE_ESCAPE) {
		line->bytecode_index += hotspot_take_signed(table, release);
		line->number += hotspot_take_signed(table, release);
	} else {
		line->bytecode_index += byte >> 3;
		line->number += byte & 7;
	}
	return byte != 0 && !table->failed;
}

uint32_t hotspot_method_line(const struct hotspot_jvm *jvm, const struct hotspot_method *method,
			     uint32_t bytecode_index)
{
	struct cursor table = cursor_over(method->data + method->name_size + method->source_size,
					  method->lines_size);
	struct hotspot_line line = { 0 }, best = { 0 };

	if (bytecode_index >= method->n_bytecodes)
		return 0;
	while (take_line(&table, jvm->layout.release, &line)) {
		if (line.bytecode_index == bytecode_index)
			return line.number;
		if (line.bytecode_index < bytecode_index &&
		    line.bytecode_index >= best.bytecode_index)
			best = line;
	}
	return best.number;
}

/* Other tables follow it within @room. */
static void put_lines(struct hotspot_jvm *jvm, uint64_t address, uint64_t room, struct buffer *data)
{
	size_t size = MIN(room, LINES_SIZE_MAX);
	uint8_t *bytes = buffer_room(data, size);

	if (!bytes || !remote_read(&jvm->memory, address, bytes, size))
		return;

	struct cursor table = cursor_over(bytes, size);
	for (struct hotspot_line line = { 0 }; take_line(&table, jvm->layout.release, &line);)
		;
	if (!table.failed)
		data->size += size - cursor_left(&table);
}

static struct slice read_symbol(struct hotspot_jvm *jvm, uint64_t pointer_address,
				char text[SYMBOL_SIZE_MAX])
{
	uint64_t symbol = remote_word(&jvm->memory, pointer_address);
	size_t size = MIN(remote_number(&jvm->memory, symbol + jvm->layout.symbol.length, 2),
			  SYMBOL_SIZE_MAX);

	remote_read(&jvm->memory, symbol + jvm->layout.symbol.bytes, text, size);
	return (struct slice){ text, size };
}

/* A constant pool's entries follow it, a word for each. */
static bool put_names(struct hotspot_jvm *jvm, const struct hotspot_object *body,
		      struct hotspot_method *method, struct buffer *data)
{
	const struct hotspot_layout *layout = &jvm->layout;
	uint64_t address = hotspot_field(body, layout->body.pool, 8),
		 entries = address + layout->pool.size;
	char class_text[SYMBOL_SIZE_MAX], text[SYMBOL_SIZE_MAX];
	struct hotspot_object pool;

	hotspot_object_read(&jvm->memory, address, layout->pool.size, &pool);

	uint64_t name_index = hotspot_field(body, layout->body.name, 2),
		 source_index = hotspot_field(&pool, layout->pool.source, 2);
	if (MAX(name_index, source_index) >= hotspot_field(&pool, layout->pool.length, 4))
		return false;

	struct slice class_name = read_symbol(
		jvm, hotspot_field(&pool, layout->pool.holder, 8) + layout->klass.name, class_text);
	struct slice name = read_symbol(jvm, entries + 8 * name_index, text);
	if (class_name.size == 0 || name.size == 0)
		return false;
	hotspot_put_method_name(data, class_name, name);
	method->name_size = (uint16_t)data->size;
	if (source_index)
		hotspot_put_source(data, class_name,
				   read_symbol(jvm, entries + 8 * source_index, text));
	method->source_size = (uint16_t)(data->size - method->name_size);
	method->pool_cache = hotspot_field(&pool, layout->pool.cache, 8);
	method->version = hotspot_field(&pool, layout->pool.length + POOL_VERSION_OFFSET, 4);
	return true;
}

/* The bytecodes follow the ConstMethod, and the line table follows them. */
static struct hotspot_method *read_method(struct hotspot_jvm *jvm, uint64_t address)
{
	const struct hotspot_layout *layout = &jvm->layout;
	_cleanup_(buffer_done) struct buffer data = { 0 };
	struct hotspot_method method = { .address = address };
	struct hotspot_object header, body;

	jvm->memory.failed = false;
	hotspot_object_read(&jvm->memory, address, layout->method.size, &header);
	if (!hotspot_is_in_code_cache(jvm,
				      hotspot_field(&header, layout->method.interpreter_entry, 8)))
		return NULL;

	uint64_t body_address = hotspot_field(&header, layout->method.body, 8);
	hotspot_object_read(&jvm->memory, body_address, layout->body.size, &body);
	method.bytecodes = body_address + layout->body.size;
	method.n_bytecodes = (uint16_t)hotspot_field(&body, layout->body.code_size, 2);
	if (!put_names(jvm, &body, &method, &data))
		return NULL;
	if (hotspot_field(&body, layout->body.flags, 1) & HAS_LINE_TABLE)
		put_lines(jvm, method.bytecodes + method.n_bytecodes,
			  saturating_sub(8 * hotspot_field(&body, layout->body.total_words, 4),
					 layout->body.size + method.n_bytecodes),
			  &data);
	if (jvm->memory.failed || data.failed)
		return NULL;
	method.lines_size = (uint16_t)(data.size - method.name_size - method.source_size);

	struct hotspot_method *copy = malloc(sizeof(*copy) + data.size);
	if (copy) {
		*copy = method;
		memcpy(copy->data, data.data, data.size);
	}
	return copy;
}

static size_t size_of(const struct hotspot_method *method)
{
	return sizeof(*method) + method->name_size + method->source_size + method->lines_size;
}

static bool is_same(const struct hotspot_method *a, const struct hotspot_method *b)
{
	size_t skipped = offsetof(struct hotspot_method, address);

	return size_of(a) == size_of(b) &&
	       memcmp((const char *)a + skipped, (const char *)b + skipped, size_of(a) - skipped) ==
		       0;
}

static void forget(struct hotspot_jvm *jvm, struct hotspot_method *method)
{
	jvm->methods_size -= size_of(method) + ENTRY_OVERHEAD;
	idmap_remove(&jvm->methods, method->address);
	free(method);
}

/* @cached may be NULL. */
static struct hotspot_method *refresh(struct hotspot_jvm *jvm, uint64_t address,
				      struct hotspot_method *cached)
{
	uint64_t now = clock_now();
	_cleanup_free_ struct hotspot_method *method = read_method(jvm, address);

	if (cached && jvm->memory.is_gone)
		return hotspot_class_has_lasted(jvm, cached->alive_at) ? cached : NULL;
	if (cached && method && is_same(cached, method)) {
		cached->lifetime.read_at = now;
		return cached;
	}
	if (cached)
		forget(jvm, cached);
	if (!method || jvm->methods_size > HOTSPOT_CACHE_SIZE_MAX ||
	    idmap_put(&jvm->methods, address, method) < 0)
		return NULL;
	jvm->methods_size += size_of(method) + ENTRY_OVERHEAD;

	method->lifetime.from = cached ? now : hotspot_classes_stable_since(jvm);
	method->lifetime.read_at = now;
	return take_ptr(&method);
}

static bool may_be_stale(const struct hotspot_jvm *jvm, const struct hotspot_method *method)
{
	return method->lifetime.read_at < jvm->time &&
	       (jvm->memory.is_gone || hotspot_unloaded_after(jvm, method->alive_at));
}

const struct hotspot_method *hotspot_method_at(struct hotspot_jvm *jvm, uint64_t address,
					       uint64_t not_before)
{
	struct hotspot_method *method = idmap_get(&jvm->methods, address);

	if (!method || method->lifetime.read_at < not_before || may_be_stale(jvm, method))
		method = refresh(jvm, address, method);
	if (!method)
		return NULL;
	method->lifetime.used_at = jvm->n_walks;
	if (method->lifetime.from > jvm->time)
		return NULL;
	method->alive_at = jvm->time;
	return method;
}

/* Keeps those that were used later than the average. */
void hotspot_methods_trim(struct hotspot_jvm *jvm)
{
	struct hotspot_method *method;
	struct idmap kept = { 0 };
	uint64_t sum = 0;

	if (jvm->methods_size <= HOTSPOT_CACHE_SIZE)
		return;
	IDMAP_FOREACH(&jvm->methods, method)
		sum += method->lifetime.used_at;
	IDMAP_FOREACH(&jvm->methods, method) {
		if (method->lifetime.used_at * jvm->methods.n > sum &&
		    idmap_put(&kept, method->address, method) == 0)
			continue;
		jvm->methods_size -= size_of(method) + ENTRY_OVERHEAD;
		free(method);
	}
	idmap_done(&jvm->methods);
	jvm->methods = kept;
}
