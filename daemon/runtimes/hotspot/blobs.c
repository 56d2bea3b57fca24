#include "runtimes/hotspot/blobs.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "runtimes/hotspot/turnover.h"

#define SEGMENT_SHIFT_MAX 12
#define FREE_SEGMENT 0xff
#define MAP_PIECE_SIZE 512
#define MAP_PIECES_MAX 128
#define BLOB_NAME_MAX 96
#define FRAME_WORDS_MAX (1 << 20)

/* What malloc and the array take for each. */
#define ENTRY_OVERHEAD 32

int hotspot_code_heaps_read(struct hotspot_jvm *jvm)
{
	const struct hotspot_layout *layout = &jvm->layout;
	uint64_t array = remote_word(&jvm->memory, layout->address.code_heaps),
		 n = remote_number(&jvm->memory, array + layout->array.length, 4),
		 items = remote_word(&jvm->memory, array + layout->array.items);

	if (n == 0 || n > HOTSPOT_CODE_HEAPS_MAX)
		return -EPROTO;
	for (size_t i = 0; i < n; i++) {
		struct hotspot_code_heap *heap = &jvm->heaps[i];
		struct hotspot_object object;

		heap->address = remote_word(&jvm->memory, items + 8 * i);
		hotspot_object_read(&jvm->memory, heap->address, layout->code_heap.size, &object);
		heap->start =
			hotspot_field(&object, layout->code_heap.memory + layout->space.start, 8);
		heap->end = hotspot_field(&object, layout->code_heap.memory + layout->space.end, 8);
		heap->segment_map = hotspot_field(
			&object, layout->code_heap.segment_map + layout->space.start, 8);
		heap->segment_shift =
			(unsigned)hotspot_field(&object, layout->code_heap.segment_shift, 4);
		if (heap->start >= heap->end || heap->segment_shift > SEGMENT_SHIFT_MAX)
			return -EPROTO;
	}
	jvm->n_heaps = n;
	return 0;
}

static const struct hotspot_code_heap *heap_of(const struct hotspot_jvm *jvm, uint64_t address)
{
	for (size_t i = 0; i < jvm->n_heaps; i++)
		if (address >= jvm->heaps[i].start && address < jvm->heaps[i].end)
			return &jvm->heaps[i];
	return NULL;
}

bool hotspot_is_in_code_cache(const struct hotspot_jvm *jvm, uint64_t address)
{
	return heap_of(jvm, address) != NULL;
}

/* A segment's byte in the map says how far to step back. That of a block's first is 0. */
static uint64_t find_start(struct hotspot_jvm *jvm, uint64_t pc)
{
	const struct hotspot_code_heap *heap = heap_of(jvm, pc);
	uint8_t piece[MAP_PIECE_SIZE];

	if (!heap)
		return 0;

	uint64_t segment = (pc - heap->start) >> heap->segment_shift;
	for (unsigned i = 0; i < MAP_PIECES_MAX; i++) {
		uint64_t first = saturating_sub(segment + 1, sizeof(piece));

		if (!remote_read(&jvm->memory, heap->segment_map + first, piece,
				 segment + 1 - first))
			return 0;
		while (segment >= first) {
			uint8_t step = piece[segment - first];

			if (step == 0)
				return heap->start + (segment << heap->segment_shift) +
				       jvm->layout.block.size;
			if (step == FREE_SEGMENT || step > segment)
				return 0;
			segment -= step;
		}
	}
	return 0;
}

/* The blob's own fields, behind those of its block. */
static uint64_t field(const struct hotspot_layout *layout, const struct hotspot_object *block,
		      uint64_t offset, size_t size)
{
	return hotspot_field(block, layout->block.size + offset, size);
}

/* Up to release 21, these are addresses. */
static uint32_t code_offset(const struct hotspot_layout *layout, const struct hotspot_object *block,
			    uint64_t start, uint64_t offset)
{
	return (uint32_t)(layout->release <= 21 ? field(layout, block, offset, 8) - start
						: field(layout, block, offset, 4));
}

/* Up to release 21, the debug information follows the code. */
static void parse_attached_tables(const struct hotspot_layout *layout,
				  const struct hotspot_object *block,
				  struct hotspot_blob_header *header)
{
	header->metadata = header->start + field(layout, block, layout->nmethod.metadata, 4);
	header->scopes = field(layout, block, layout->nmethod.scopes, 8);
	header->pcs = header->start + field(layout, block, layout->nmethod.pcs, 4);
	header->metadata_size = saturating_sub(header->scopes, header->metadata);
	header->scopes_size = saturating_sub(header->pcs, header->scopes);
	header->pcs_size = saturating_sub(
		header->start + field(layout, block, layout->nmethod.pcs_end, 4), header->pcs);
}

static void parse_separate_tables(const struct hotspot_layout *layout,
				  const struct hotspot_object *block,
				  struct hotspot_blob_header *header)
{
	uint64_t data = field(layout, block, layout->nmethod.immutable_data, 8),
		 pcs = field(layout, block, layout->nmethod.pcs, 4),
		 scopes = field(layout, block, layout->nmethod.scopes, 4),
		 metadata = field(layout, block, layout->blob.relocation_size, 4);

	header->metadata = field(layout, block, layout->blob.mutable_data, 8) + metadata;
	header->metadata_size =
		saturating_sub(field(layout, block, layout->blob.mutable_data_size, 4), metadata);
	header->pcs = data + pcs;
	header->pcs_size = saturating_sub(scopes, pcs);
	header->scopes = data + scopes;
	header->scopes_size = saturating_sub(
		field(layout, block, layout->nmethod.immutable_data_size, 4), scopes);
}

static void parse_nmethod(const struct hotspot_layout *layout, const struct hotspot_object *block,
			  struct hotspot_blob_header *header)
{
	header->method = field(layout, block, layout->nmethod.method, 8);
	header->compile_id = (uint32_t)field(layout, block, layout->nmethod.compile_id, 4);
	header->stubs = (uint32_t)field(layout, block, layout->nmethod.stubs, 4);
	header->original_pc = (uint32_t)field(layout, block, layout->nmethod.original_pc, 4);
	header->deopt_handlers[0] =
		code_offset(layout, block, header->start, layout->nmethod.deopt_handler);
	header->deopt_handlers[1] =
		code_offset(layout, block, header->start, layout->nmethod.deopt_handle_handler);
	if (layout->release <= 21)
		parse_attached_tables(layout, block, header);
	else
		parse_separate_tables(layout, block, header);
}

static bool read_header(struct hotspot_jvm *jvm, uint64_t start, bool is_nmethod,
			struct hotspot_blob_header *ret)
{
	const struct hotspot_layout *layout = &jvm->layout;
	struct hotspot_object block;

	hotspot_object_read(&jvm->memory, start - layout->block.size,
			    layout->block.size +
				    (is_nmethod ? layout->nmethod.size : layout->blob.size),
			    &block);

	/* Both are -1 where they do not apply. The second has had two sizes, and fits in either. */
	uint64_t frame_words = field(layout, &block, layout->blob.frame_size, 4),
		 frame_complete = field(layout, &block, layout->blob.frame_complete, 2);
	*ret = (struct hotspot_blob_header){
		.start = start,
		.name = field(layout, &block, layout->blob.name, 8),
		.size = (uint32_t)field(layout, &block, layout->blob.total_size, 4),
		.frame_size = frame_words <= FRAME_WORDS_MAX ? (uint32_t)(8 * frame_words) : 0,
		.code = code_offset(layout, &block, start, layout->blob.code_begin),
		.code_end = code_offset(layout, &block, start, layout->blob.code_end),
	};
	ret->frame_complete =
		ret->code + (frame_complete <= INT16_MAX ? (uint32_t)frame_complete : 0);
	if (is_nmethod)
		parse_nmethod(layout, &block, ret);
	return hotspot_field(&block, layout->block.is_used, 1) && ret->code < ret->code_end &&
	       ret->code_end <= ret->size && start < UINT64_MAX - ret->size;
}

static enum hotspot_blob_kind kind_of(const char *name)
{
	static const struct {
		const char *part;
		enum hotspot_blob_kind kind;
	} stubs[] = {
		{ "adapters", HOTSPOT_BLOB_ADAPTER },
		{ "vtable chunks", HOTSPOT_BLOB_ADAPTER },
		{ "InlineCacheBuffer", HOTSPOT_BLOB_ADAPTER },
		{ "continuation", HOTSPOT_BLOB_CONTINUATION },
		{ "upcall_stub", HOTSPOT_BLOB_UPCALL },
		{ "VM_Version", HOTSPOT_BLOB_UPCALL },
		{ "flush_icache", HOTSPOT_BLOB_HELPER },
		{ "jni_fast_", HOTSPOT_BLOB_HELPER },
	};

	if (strcmp(name, "nmethod") == 0)
		return HOTSPOT_BLOB_METHOD;
	if (strcmp(name, "native nmethod") == 0)
		return HOTSPOT_BLOB_NATIVE_WRAPPER;
	for (size_t i = 0; i < ARRAY_SIZE(stubs); i++)
		if (strstr(name, stubs[i].part))
			return stubs[i].kind;
	return HOTSPOT_BLOB_STUB;
}

static bool is_nmethod(enum hotspot_blob_kind kind)
{
	return kind == HOTSPOT_BLOB_METHOD || kind == HOTSPOT_BLOB_NATIVE_WRAPPER;
}

static struct hotspot_blob *read_blob(struct hotspot_jvm *jvm, uint64_t pc)
{
	uint64_t now = clock_now(), start = find_start(jvm, pc);
	struct hotspot_blob_header header;
	char name[BLOB_NAME_MAX];

	if (!start)
		return NULL;
	remote_string(&jvm->memory, remote_word(&jvm->memory, start + jvm->layout.blob.name), name,
		      sizeof(name));

	enum hotspot_blob_kind kind = kind_of(name);
	if (name[0] == '\0' || !read_header(jvm, start, is_nmethod(kind), &header) ||
	    pc - start >= header.size)
		return NULL;

	size_t name_size = strlen(name) + 1;
	struct hotspot_blob *blob = malloc(sizeof(*blob) + name_size);
	if (!blob)
		return NULL;
	*blob = (struct hotspot_blob){
		.lifetime = { is_nmethod(kind) ? hotspot_code_stable_since(jvm) : 0, now },
		.first_read_at = now,
		.header = header,
		.kind = kind,
		.size = (uint32_t)(sizeof(*blob) + name_size + ENTRY_OVERHEAD),
	};
	memcpy(blob->name, name, name_size);
	return blob;
}

static void blob_free(struct hotspot_jvm *jvm, struct hotspot_blob *blob)
{
	for (struct hotspot_site *site = blob->sites, *next; site; site = next) {
		next = site->next;
		free(site);
	}
	jvm->blobs_size -= blob->size;
	free(blob);
}

/* The index of the first one that ends after @address. */
static size_t search(const struct hotspot_jvm *jvm, uint64_t address)
{
	size_t low = 0, high = jvm->blobs.n;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct hotspot_blob_header *header = &jvm->blobs.items[middle]->header;

		if (header->start + header->size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void forget(struct hotspot_jvm *jvm, size_t index)
{
	struct hotspot_blob **items = jvm->blobs.items;

	blob_free(jvm, items[index]);
	memmove(items + index, items + index + 1, (--jvm->blobs.n - index) * sizeof(void *));
}

static struct hotspot_blob *add_blob(struct hotspot_jvm *jvm, uint64_t pc)
{
	if (jvm->blobs_size > HOTSPOT_CACHE_SIZE_MAX ||
	    array_reserve(&jvm->blobs, jvm->blobs.n + 1) < 0)
		return NULL;

	struct hotspot_blob *blob = read_blob(jvm, pc), **items = jvm->blobs.items;
	if (!blob)
		return NULL;

	size_t index = search(jvm, blob->header.start);
	while (index < jvm->blobs.n &&
	       items[index]->header.start < blob->header.start + blob->header.size) {
		/* Whatever the counts say, it came after the one that it has replaced. */
		blob->lifetime.from = MAX(blob->lifetime.from, items[index]->lifetime.read_at + 1);
		forget(jvm, index);
	}
	memmove(items + index + 1, items + index, (jvm->blobs.n++ - index) * sizeof(void *));
	items[index] = blob;
	jvm->blobs_size += blob->size;
	return blob;
}

/* An nmethod's header has its compile ID, which no later one shares. */
static bool is_still_there(struct hotspot_jvm *jvm, struct hotspot_blob *blob)
{
	struct hotspot_blob_header header;

	if (blob->lifetime.read_at >= jvm->time)
		return true;

	uint64_t now = clock_now();
	if (!read_header(jvm, blob->header.start, is_nmethod(blob->kind), &header) ||
	    memcmp(&header, &blob->header, sizeof(header)) != 0)
		return jvm->memory.is_gone;
	blob->lifetime.read_at = now;
	return true;
}

struct hotspot_blob *hotspot_blob_at(struct hotspot_jvm *jvm, uint64_t pc)
{
	size_t index = search(jvm, pc);
	struct hotspot_blob *blob = index < jvm->blobs.n ? jvm->blobs.items[index] : NULL;

	if (!blob || blob->header.start > pc || !is_still_there(jvm, blob))
		blob = add_blob(jvm, pc);
	if (!blob)
		return NULL;
	blob->lifetime.used_at = jvm->n_walks;

	/* The last instruction can be a call. */
	uint64_t offset = pc - blob->header.start;
	return offset >= blob->header.code && offset <= blob->header.code_end ? blob : NULL;
}

bool hotspot_is_uncommon_trap(struct hotspot_jvm *jvm, uint64_t address)
{
	if (jvm->uncommon_trap)
		return address == jvm->uncommon_trap;

	_cleanup_free_ struct hotspot_blob *blob = read_blob(jvm, address);
	if (!blob || strcmp(blob->name, "UncommonTrapBlob") != 0)
		return false;
	jvm->uncommon_trap = address;
	return true;
}

bool hotspot_blob_is_certain(const struct hotspot_jvm *jvm, const struct hotspot_blob *blob)
{
	return blob->lifetime.from <= jvm->time &&
	       (blob->lifetime.read_at >= jvm->time || !is_nmethod(blob->kind) ||
		hotspot_code_has_lasted(jvm, blob->lifetime.read_at));
}

/* Keeps those that were used later than the average. */
void hotspot_blobs_trim(struct hotspot_jvm *jvm)
{
	size_t n = jvm->blobs.n;
	uint64_t sum = 0;

	if (jvm->blobs_size <= HOTSPOT_CACHE_SIZE)
		return;
	for (size_t i = 0; i < n; i++)
		sum += jvm->blobs.items[i]->lifetime.used_at;
	jvm->blobs.n = 0;
	for (size_t i = 0; i < n; i++) {
		struct hotspot_blob *blob = jvm->blobs.items[i];

		if (blob->lifetime.used_at * n > sum)
			jvm->blobs.items[jvm->blobs.n++] = blob;
		else
			blob_free(jvm, blob);
	}
}

void hotspot_blobs_free(struct hotspot_jvm *jvm)
{
	for (size_t i = 0; i < jvm->blobs.n; i++)
		blob_free(jvm, jvm->blobs.items[i]);
	free(jvm->blobs.items);
}
