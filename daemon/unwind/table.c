#include "unwind/table.h"

#include "base/hashset.h"
#include "base/io.h"
#include "unwind/ehframe.h"
#include "unwind/golang.h"

#define STUBS_MAX 6

/* How far undescribed code may reach and still pass for the entry point, or a function's tail. */
#define ENTRY_SIZE_MAX 128
#define TAIL_SIZE_MAX 16

struct unwind_table {
	struct layout layout;
	struct {
		uint64_t address, size;
	} stubs[STUBS_MAX]; /* Code that has no frame, and may have no rule. */
	size_t n_stubs;
	uint64_t entry; /* 0 for none. */
	struct eh_frame eh_frame;
	struct go_frames go;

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

static void find_stubs(const struct elf_file *file, struct unwind_table *table)
{
	for (size_t i = 0; i < file->sections.n && table->n_stubs < STUBS_MAX; i++) {
		const struct elf_section *section = elf_section_at(file, i);
		uint64_t size = section ? stub_size(section->name, section->header.sh_size) : 0;

		if (size == 0)
			continue;
		table->stubs[table->n_stubs].address = section->header.sh_addr;
		table->stubs[table->n_stubs++].size = size;
	}
}

/* Without section headers its size is unknown, but an empty entry ends it. */
static struct load_segment eh_frame_by_header(const struct elf_file *file)
{
	const struct load_segment *header = &file->eh_frame_header;
	uint8_t bytes[12];
	ssize_t size =
		pread_all(file->fd, bytes, MIN(sizeof(bytes), header->file_size), header->offset);
	uint64_t address = eh_frame_address_from_header(cursor_over(bytes, (size_t)MAX(size, 0)),
							header->address);

	for (size_t i = 0; address && i < file->layout.n_segments; i++) {
		const struct load_segment *segment = &file->layout.segments[i];
		uint64_t skipped = address - segment->address;

		if (skipped < segment->file_size)
			return (struct load_segment){ address, segment->offset + skipped,
						      MIN(segment->file_size - skipped,
							  UNWIND_TABLE_SIZE_MAX) };
	}
	return (struct load_segment){ 0 };
}

/* Of several sections by that name, the largest. */
static struct load_segment find_eh_frame(const struct elf_file *file)
{
	struct load_segment found = { 0 };

	for (size_t i = 0; i < file->sections.n; i++) {
		const GElf_Shdr *header = &file->sections.items[i].header;

		if (strcmp(file->sections.items[i].name, ".eh_frame") == 0 &&
		    header->sh_type != SHT_NOBITS && header->sh_size > found.file_size)
			found = (struct load_segment){ header->sh_addr, header->sh_offset,
						       header->sh_size };
	}
	return found.file_size ? found : eh_frame_by_header(file);
}

static int load_eh_frame(int fd, struct load_segment place, struct eh_frame *frame)
{
	if (place.file_size == 0)
		return 0;
	if (place.file_size > UNWIND_TABLE_SIZE_MAX)
		return -EFBIG;
	frame->bytes = malloc(place.file_size);
	if (!frame->bytes)
		return -ENOMEM;

	ssize_t size = pread_all(fd, frame->bytes, place.file_size, place.offset);
	if (size < 0)
		return (int)size;
	frame->size = (size_t)size;
	frame->address = place.address;
	return eh_frame_index(frame);
}

int unwind_table_load(int fd, struct unwind_table **ret)
{
	_cleanup_(elf_file_done) struct elf_file file = { 0 };

	int r = elf_file_open(fd, &file);
	if (r < 0)
		return r == -ENOEXEC ? -ENODATA : r;
	if (!file.is_64 || file.machine != architecture.elf_machine || file.layout.n_segments == 0)
		return -ENODATA;
	_cleanup_(unwind_table_freep) struct unwind_table *table = calloc(1, sizeof(*table));
	if (!table)
		return -ENOMEM;

	table->layout = file.layout;
	find_stubs(&file, table);

	/* Older linkers give a library the start of its text, where there is nothing special. */
	const struct elf_section *text = elf_section_named(&file, ".text");
	if (file.is_program || !text || file.entry != text->header.sh_addr)
		table->entry = file.entry;

	r = load_eh_frame(fd, find_eh_frame(&file), &table->eh_frame);
	if (r == 0)
		r = go_frames_load(&file, UNWIND_TABLE_SIZE_MAX - table->eh_frame.size, &table->go);
	if (r < 0)
		return r;
	*ret = take_ptr(&table);
	return 0;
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
	go_frames_done(&table->go);
	free(table);
}

size_t unwind_table_size(const struct unwind_table *table)
{
	size_t slots = table->by_offset.capacity + table->rules.by_hash.capacity;

	return sizeof(*table) + table->eh_frame.size + table->go.size + table->rules_size +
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

	if (go_frames_rule(&table->go, address, ret))
		return;
	if (eh_frame_find(&table->eh_frame, address, &before, &gap_end)) {
		if (address < before.end) {
			eh_frame_rule(&table->eh_frame, &before, address, ret);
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
	else if (in_stub(table, address) || gap_end - gap_start <= TAIL_SIZE_MAX)
		rule_set_frame_size(ret, 0);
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
	struct cursor cursor = cursor_over(table->eh_frame.bytes, table->eh_frame.size);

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
