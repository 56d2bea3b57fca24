#include "unwind/table.h"

#include "base/hashset.h"
#include "unwind/golang.h"
#include "unwind/program.h"
#include "unwind/undescribed.h"

#define STUBS_MAX 6

/* How far undescribed code may reach and still pass for the entry point, or a function's tail. */
#define ENTRY_SIZE_MAX 128
#define TAIL_SIZE_MAX 16

struct unwind_table {
	const struct architecture *machine;
	struct layout layout;
	struct {
		uint64_t address, size;
	} stubs[STUBS_MAX]; /* Code that has no frame, and may have no rule. */
	size_t n_stubs;
	uint64_t entry; /* 0 for none. */
	struct eh_frame eh_frame;
	struct go_frames go;
	undescribed_list undescribed;

	struct idmap by_offset;
	struct hashset rules; /* Each distinct one once. */
	size_t rules_size;
};

/* The first instruction of .init and .fini counts, since it is often the one that faults. */
static uint64_t stub_size(const char *name, uint64_t section_size)
{
	if (strcmp(name, ".plt") == 0 || strcmp(name, ".plt.sec") == 0 ||
	    strcmp(name, ".plt.got") == 0 || strcmp(name, ".iplt") == 0)
		return section_size;
	return strcmp(name, ".init") == 0 || strcmp(name, ".fini") == 0;
}

/* On aarch64, the first entry of a dynamic file's PLT does push a frame. */
static uint64_t lazy_binder_size(const struct elf_file *file, const struct elf_section *plt)
{
	return file->dynamic.file_size ? MIN(plt->header.sh_size, 32) : 0;
}

static void find_stubs(const struct elf_file *file, struct unwind_table *table)
{
	for (size_t i = 0; i < file->sections.n && table->n_stubs < STUBS_MAX; i++) {
		const struct elf_section *section = elf_section_at(file, i);
		uint64_t size = section ? stub_size(section->name, section->header.sh_size) : 0;

		if (size == 0)
			continue;

		uint64_t skipped = file->machine == EM_AARCH64 && strcmp(section->name, ".plt") == 0
					   ? lazy_binder_size(file, section)
					   : 0;
		table->stubs[table->n_stubs].address = section->header.sh_addr + skipped;
		table->stubs[table->n_stubs++].size = size - skipped;
	}
}

static const struct architecture *architecture_of(const struct elf_file *file)
{
	const struct architecture *machine = file->is_64 ? &architecture : architecture_32;

	return machine && machine->elf_machine == file->machine ? machine : NULL;
}

static int load_rules(const struct elf_file *file, const struct debug_file *debug,
		      struct unwind_table *table)
{
	struct eh_frame *frames = &table->eh_frame;

	int r = eh_frame_load(file, frames)
			?: go_frames_load(file, EH_FRAME_SIZE_MAX - frames->bytes.size, &table->go);
	/* Go's .debug_frame only repeats its runtime's table. */
	if (r < 0 || table->go.table.bytes)
		return r;
	r = eh_frame_add_debug(file, frames);
	if (r == 0 && debug->is_open)
		r = eh_frame_add_debug(&debug->elf, frames);
	if (r < 0)
		return r;
	return undescribed_load(file, debug->is_open ? &debug->elf : file, frames,
				&table->undescribed);
}

int unwind_table_load(const struct elf_file *file, const struct debug_file *debug,
		      struct unwind_table **ret)
{
	if (!architecture_of(file) || file->layout.n_segments == 0)
		return -ENODATA;
	_cleanup_(unwind_table_freep) struct unwind_table *table = calloc(1, sizeof(*table));
	if (!table)
		return -ENOMEM;

	table->machine = architecture_of(file);
	table->layout = file->layout;
	find_stubs(file, table);

	/* Older linkers give a library the start of its text, where there is nothing special. */
	const struct elf_section *text = elf_section_named(file, ".text");
	if (file->is_program || !text || file->entry != text->header.sh_addr)
		table->entry = file->entry;

	int r = load_rules(file, debug, table);
	if (r == 0)
		*ret = take_ptr(&table);
	return r;
}

const struct architecture *unwind_table_architecture(const struct unwind_table *table)
{
	return table->machine;
}

const struct layout *unwind_table_layout(const struct unwind_table *table)
{
	return &table->layout;
}

static void forget_rules(struct unwind_table *table)
{
	struct rule *rule;

	HASHSET_FOREACH(&table->rules, rule)
		free(rule);
	hashset_done(&table->rules);
	idmap_done(&table->by_offset);
	table->rules_size = 0;
}

void unwind_table_free(struct unwind_table *table)
{
	if (!table)
		return;
	forget_rules(table);
	eh_frame_done(&table->eh_frame);
	go_table_done(&table->go.table);
	free(table->undescribed.items);
	free(table);
}

size_t unwind_table_size(const struct unwind_table *table)
{
	size_t slots = table->by_offset.capacity + table->rules.by_hash.capacity;

	return sizeof(*table) + table->eh_frame.bytes.capacity +
	       go_table_loaded_size(&table->go.table) + table->rules_size +
	       table->undescribed.capacity * sizeof(struct undescribed_function) +
	       table->eh_frame.functions.capacity * sizeof(struct eh_function) +
	       slots * sizeof(struct idmap_slot);
}

static bool in_stub(const struct unwind_table *table, uint64_t address)
{
	for (size_t i = 0; i < table->n_stubs; i++)
		if (address - table->stubs[i].address < table->stubs[i].size)
			return true;
	return false;
}

static void rule_at_address(const struct unwind_table *table, uint64_t address, struct rule *ret)
{
	struct eh_entry before;
	uint64_t gap_start = 0, gap_end;

	if (go_frames_rule(&table->go, table->machine, address, ret))
		return;
	if (eh_frame_find(&table->eh_frame, address, &before, &gap_end)) {
		if (address < before.end) {
			eh_frame_rule(&table->eh_frame, table->machine, &before, address, ret);
			return;
		}
		gap_start = before.end;
	}

	/*
	 * Three kinds of code often go undescribed: the entry points of the loader and of musl; the
	 * PLTs of lld and of static programs; and the few instructions with which clone() returns.
	 */
	if (table->entry && table->entry >= gap_start && address - table->entry < ENTRY_SIZE_MAX)
		ret->kind = RULE_ROOT;
	else if (in_stub(table, address) ||
		 (!undescribed_rule(&table->undescribed, table->machine, address, ret) &&
		  gap_end - gap_start <= TAIL_SIZE_MAX))
		rule_set_frame_size(ret, table->machine, 0);
}

static bool rule_matches(const void *item, const void *key)
{
	return rule_size(item) == rule_size(key) && memcmp(item, key, rule_size(key)) == 0;
}

static struct rule *keep_rule(struct unwind_table *table, const struct rule *rule)
{
	size_t size = rule_size(rule);
	uint64_t hash = hash_bytes(rule, size, 0);

	struct rule *kept = hashset_find(&table->rules, hash, rule_matches, rule);
	if (kept)
		return kept;
	kept = malloc(size);
	if (!kept || hashset_add(&table->rules, hash, memcpy(kept, rule, size)) < 0) {
		free(kept);
		return NULL;
	}
	table->rules_size += size;
	return kept;
}

const struct rule *unwind_table_rule(struct unwind_table *table, uint64_t offset)
{
	struct rule *kept = idmap_get(&table->by_offset, offset);
	if (kept)
		return kept;
	if (table->by_offset.n >= UNWIND_TABLE_RULES_MAX)
		forget_rules(table);

	union rule_buffer found = { .rule.kind = RULE_UNKNOWN };
	uint64_t address = 0;
	if (layout_address(&table->layout, offset, &address))
		rule_at_address(table, address, &found.rule);
	kept = keep_rule(table, &found.rule);
	return kept && idmap_put(&table->by_offset, offset, kept) == 0 ? kept : NULL;
}

struct cursor unwind_table_expression(const struct unwind_table *table, int32_t position)
{
	struct cursor cursor = cursor_over(table->eh_frame.bytes.data, table->eh_frame.bytes.size);

	cursor_take(&cursor, (uint64_t)position);
	return cursor;
}

bool unwind_table_code_below(const struct unwind_table *table, uint64_t offset, bool executable,
			     uint64_t below, struct code_position *ret)
{
	uint64_t page_mask = ~((uint64_t)getpagesize() - 1);
	const struct load_segment *code = NULL;

	/* Segments can share a page of the file. The nearest one that fits is the neighbour. */
	for (size_t i = 0; i < table->layout.n_segments; i++) {
		const struct load_segment *segment = &table->layout.segments[i];
		bool is_code = segment->executable;

		if (is_code)
			code = segment;
		if (!code || is_code != executable || offset < (segment->offset & page_mask) ||
		    offset >= segment->offset + segment->file_size)
			continue;

		uint64_t address = segment->address + (offset - segment->offset) - below;
		ret->offset = code->offset + (address - code->address);
		ret->distance = address - table->layout.base;
		return address - code->address < code->file_size;
	}
	return false;
}
