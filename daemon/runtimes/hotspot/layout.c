#include "runtimes/hotspot/layout.h"

#include <errno.h>
#include <stdio.h>

#include "base/macro.h"
#include "runtimes/hotspot/version.h"

#define TABLE_ROWS_MAX 4096
#define NAME_SIZE_MAX 64

enum hotspot_fact_kind {
	FACT_OFFSET,
	FACT_ADDRESS, /* Of a static field. */
	FACT_SIZE,    /* Of a type. */
};

struct hotspot_fact {
	const char *type, *field;
	uint16_t member;
	uint8_t kind, first_release, last_release;
};

#define FACT(kind, type, field, member, first, last)                                    \
	{                                                                               \
		type, field, offsetof(struct hotspot_layout, member), kind, first, last \
	}
#define OFFSET_IN(first, last, type, field, member) \
	FACT(FACT_OFFSET, type, field, member, first, last)
#define OFFSET(type, field, member) OFFSET_IN(0, UINT8_MAX, type, field, member)
#define ADDRESS(type, field, member) FACT(FACT_ADDRESS, type, field, member, 0, UINT8_MAX)
#define SIZE(type, member) FACT(FACT_SIZE, type, "", member, 0, UINT8_MAX)

static const struct hotspot_fact facts[] = {
	ADDRESS("Abstract_VM_Version", "_vm_major_version", address.release),
	ADDRESS("Threads", "_number_of_threads", address.n_threads),
	ADDRESS("CodeCache", "_heaps", address.code_heaps),
	ADDRESS("AbstractInterpreter", "_code", address.interpreter),
	ADDRESS("StubRoutines", "_call_stub_return_address", address.call_stub_return),
	ADDRESS("Universe", "_collectedHeap", address.java_heap),
	ADDRESS("PerfMemory", "_prologue", address.counters),
	ADDRESS("JvmtiExport", "_can_hotswap_or_post_breakpoint", address.can_redefine),
	ADDRESS("ShenandoahHeapRegion", "RegionSizeBytes", address.shenandoah_region_size),

	OFFSET("GrowableArrayBase", "_len", array.length),
	OFFSET("GrowableArray<int>", "_data", array.items),
	OFFSET("VirtualSpace", "_low_boundary", space.start),
	OFFSET("VirtualSpace", "_high_boundary", space.end),
	SIZE("CodeHeap", code_heap.size),
	OFFSET("CodeHeap", "_memory", code_heap.memory),
	OFFSET("CodeHeap", "_segmap", code_heap.segment_map),
	OFFSET("CodeHeap", "_log2_segment_size", code_heap.segment_shift),
	SIZE("HeapBlock", block.size),
	OFFSET("HeapBlock::Header", "_used", block.is_used),

	SIZE("CodeBlob", blob.size),
	OFFSET("CodeBlob", "_name", blob.name),
	OFFSET("CodeBlob", "_size", blob.total_size),
	OFFSET("CodeBlob", "_frame_size", blob.frame_size),
	OFFSET("CodeBlob", "_frame_complete_offset", blob.frame_complete),
	SIZE("nmethod", nmethod.size),
	OFFSET("nmethod", "_compile_id", nmethod.compile_id),
	OFFSET("nmethod", "_stub_offset", nmethod.stubs),
	OFFSET("nmethod", "_orig_pc_offset", nmethod.original_pc),
	OFFSET("nmethod", "_scopes_pcs_offset", nmethod.pcs),

	OFFSET_IN(17, 21, "CodeBlob", "_code_begin", blob.code_begin),
	OFFSET_IN(17, 21, "CodeBlob", "_code_end", blob.code_end),
	OFFSET_IN(17, 21, "CompiledMethod", "_method", nmethod.method),
	OFFSET_IN(17, 21, "CompiledMethod", "_deopt_handler_begin", nmethod.deopt_handler),
	OFFSET_IN(17, 21, "CompiledMethod", "_deopt_mh_handler_begin",
		  nmethod.deopt_handle_handler),
	OFFSET_IN(17, 21, "CompiledMethod", "_scopes_data_begin", nmethod.scopes),
	OFFSET_IN(17, 21, "nmethod", "_metadata_offset", nmethod.metadata),
	OFFSET_IN(17, 21, "nmethod", "_dependencies_offset", nmethod.pcs_end),

	OFFSET_IN(25, 25, "CodeBlob", "_code_offset", blob.code_begin),
	OFFSET_IN(25, 25, "CodeBlob", "_data_offset", blob.code_end),
	OFFSET_IN(25, 25, "CodeBlob", "_mutable_data", blob.mutable_data),
	OFFSET_IN(25, 25, "CodeBlob", "_mutable_data_size", blob.mutable_data_size),
	OFFSET_IN(25, 25, "CodeBlob", "_relocation_size", blob.relocation_size),
	OFFSET_IN(25, 25, "nmethod", "_method", nmethod.method),
	OFFSET_IN(25, 25, "nmethod", "_deopt_handler_offset", nmethod.deopt_handler),
	OFFSET_IN(25, 25, "nmethod", "_deopt_mh_handler_offset", nmethod.deopt_handle_handler),
	OFFSET_IN(25, 25, "nmethod", "_scopes_data_offset", nmethod.scopes),
	OFFSET_IN(25, 25, "nmethod", "_immutable_data", nmethod.immutable_data),
	OFFSET_IN(25, 25, "nmethod", "_immutable_data_size", nmethod.immutable_data_size),

	SIZE("PcDesc", pc_desc.size),
	OFFSET("PcDesc", "_pc_offset", pc_desc.pc),
	OFFSET("PcDesc", "_scope_decode_offset", pc_desc.scope),
	OFFSET("StubQueue", "_stub_buffer", queue.buffer),
	OFFSET("StubQueue", "_queue_end", queue.end),
	SIZE("InterpreterCodelet", codelet.size),
	OFFSET("InterpreterCodelet", "_size", codelet.total_size),
	OFFSET("InterpreterCodelet", "_description", codelet.description),

	SIZE("Method", method.size),
	OFFSET("Method", "_constMethod", method.body),
	OFFSET("Method", "_i2i_entry", method.interpreter_entry),
	SIZE("ConstMethod", body.size),
	OFFSET("ConstMethod", "_constants", body.pool),
	OFFSET("ConstMethod", "_constMethod_size", body.total_words),
	OFFSET_IN(17, 17, "ConstMethod", "_flags", body.flags),
	OFFSET_IN(21, 25, "ConstMethod", "_flags._flags", body.flags),
	OFFSET("ConstMethod", "_code_size", body.code_size),
	OFFSET("ConstMethod", "_name_index", body.name),
	SIZE("ConstantPool", pool.size),
	OFFSET("ConstantPool", "_cache", pool.cache),
	OFFSET("ConstantPool", "_pool_holder", pool.holder),
	OFFSET("ConstantPool", "_length", pool.length),
	OFFSET("ConstantPool", "_source_file_name_index", pool.source),
	OFFSET("Klass", "_name", klass.name),
	OFFSET("Symbol", "_length", symbol.length),
	OFFSET("Symbol", "_body", symbol.bytes),

	OFFSET("CollectedHeap", "_total_collections", java_heap.n_collections),
	OFFSET("PerfDataPrologue", "accessible", counters.is_complete),
	OFFSET("PerfDataPrologue", "entry_offset", counters.first),
	OFFSET("PerfDataPrologue", "num_entries", counters.n_entries),
	OFFSET("PerfDataEntry", "entry_length", counter.total_size),
	OFFSET("PerfDataEntry", "name_offset", counter.name),
	OFFSET("PerfDataEntry", "data_offset", counter.data),
};

struct hotspot_findings {
	const struct image *image;
	uint64_t values[ARRAY_SIZE(facts)];
	bool is_found[ARRAY_SIZE(facts)];
};

static uint64_t exported(const struct image *image, const char *suffix)
{
	char name[NAME_SIZE_MAX];

	snprintf(name, sizeof(name), "gHotSpotVM%s", suffix);

	uint64_t address = image_symbol(image, name, NULL);
	return address ? remote_word(image->memory, address) : 0;
}

static bool is_wanted(const char *type)
{
	for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
		if (strcmp(facts[i].type, type) == 0)
			return true;
	return false;
}

static void note(struct hotspot_findings *findings, enum hotspot_fact_kind kind, const char *type,
		 const char *field, uint64_t value)
{
	if (kind != FACT_ADDRESS && value > HOTSPOT_OBJECT_MAX)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		if (facts[i].kind != kind || strcmp(facts[i].field, field) != 0 ||
		    strcmp(facts[i].type, type) != 0)
			continue;
		findings->values[i] = value;
		findings->is_found[i] = true;
	}
}

/* Each table ends with a row that has no type. */
static bool read_row(struct remote *memory, uint64_t address, uint64_t stride, uint64_t type_column,
		     struct hotspot_object *ret_row, char ret_type[NAME_SIZE_MAX])
{
	hotspot_object_read(memory, address, stride, ret_row);

	uint64_t type = hotspot_field(ret_row, type_column, 8);
	if (type)
		remote_string(memory, type, ret_type, NAME_SIZE_MAX);
	return type != 0;
}

static void read_fields(struct hotspot_findings *findings)
{
	const struct image *image = findings->image;
	uint64_t table = exported(image, "Structs"),
		 stride = exported(image, "StructEntryArrayStride"),
		 type_column = exported(image, "StructEntryTypeNameOffset"),
		 field_column = exported(image, "StructEntryFieldNameOffset"),
		 offset_column = exported(image, "StructEntryOffsetOffset"),
		 address_column = exported(image, "StructEntryAddressOffset");
	char type[NAME_SIZE_MAX], field[NAME_SIZE_MAX];
	struct hotspot_object row;

	for (unsigned i = 0; i < TABLE_ROWS_MAX; i++) {
		if (!read_row(image->memory, table + i * stride, stride, type_column, &row, type))
			return;
		if (!is_wanted(type))
			continue;
		remote_string(image->memory, hotspot_field(&row, field_column, 8), field,
			      sizeof(field));

		uint64_t address = hotspot_field(&row, address_column, 8);
		if (address)
			note(findings, FACT_ADDRESS, type, field, address);
		else
			note(findings, FACT_OFFSET, type, field,
			     hotspot_field(&row, offset_column, 8));
	}
}

static void read_types(struct hotspot_findings *findings)
{
	const struct image *image = findings->image;
	uint64_t table = exported(image, "Types"), stride = exported(image, "TypeEntryArrayStride"),
		 type_column = exported(image, "TypeEntryTypeNameOffset"),
		 size_column = exported(image, "TypeEntrySizeOffset");
	char type[NAME_SIZE_MAX];
	struct hotspot_object row;

	for (unsigned i = 0; i < TABLE_ROWS_MAX; i++) {
		if (!read_row(image->memory, table + i * stride, stride, type_column, &row, type))
			return;
		note(findings, FACT_SIZE, type, "", hotspot_field(&row, size_column, 8));
	}
}

static bool is_optional(size_t member)
{
	return member == offsetof(struct hotspot_layout, address.shenandoah_region_size) ||
	       member == offsetof(struct hotspot_layout, address.can_redefine);
}

/* Takes the facts that hold for its release, since a name can change its meaning. False if one is
 * missing. */
static bool fill(struct hotspot_layout *layout, const struct hotspot_findings *findings)
{
	bool is_complete = true;

	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		if (layout->release < facts[i].first_release ||
		    layout->release > facts[i].last_release)
			continue;
		memcpy((char *)layout + facts[i].member, &findings->values[i], sizeof(uint64_t));
		is_complete &= findings->is_found[i] || is_optional(facts[i].member);
	}
	return is_complete;
}

int hotspot_layout_read(const struct image *image, struct hotspot_layout *ret)
{
	struct hotspot_findings findings = { image };
	struct hotspot_layout layout = { 0 };

	/*
	 * The tables are unusable until the library has been relocated and its constructors have
	 * run. A second Java thread starts well after that, and after the interpreter is complete.
	 */
	read_fields(&findings);
	fill(&layout, &findings);
	if (!layout.address.n_threads ||
	    remote_number(image->memory, layout.address.n_threads, 4) < 2)
		return -EAGAIN;
	read_types(&findings);
	layout.release = remote_number(image->memory, layout.address.release, 4);
	if (!hotspot_is_known_release(layout.release) || !fill(&layout, &findings))
		return -EPROTO;
	*ret = layout;
	return 0;
}
