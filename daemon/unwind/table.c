#include "unwind/table.h"

#include <gelf.h>
#include <pthread.h>

#include "base/hashset.h"
#include "base/io.h"
#include "unwind/ehframe.h"
#include "unwind/golang.h"

#define SEGMENTS_MAX 32
#define STUBS_MAX 6

/* How far undescribed code may reach and still pass for the entry point, or a function's tail. */
#define ENTRY_SIZE_MAX 128
#define TAIL_SIZE_MAX 16

/* Where a section lies, in the file and in the image. */
struct section {
	uint64_t offset, address, size;
};

struct unwind_table {
	GElf_Phdr segments[SEGMENTS_MAX];
	struct section stubs[STUBS_MAX]; /* Code that has no frame, and may have no rule. */
	size_t n_segments, n_stubs;
	uint64_t entry; /* 0 for none. */
	struct eh_frame eh_frame;
	struct go_frames go;

	struct idmap by_offset;
	struct hashset rules; /* Each distinct one once. */
	size_t rules_size;
};

struct layout {
	struct section eh_frame, eh_frame_header, text;
	bool has_interpreter, has_go_table;
};

DEFINE_CLEANUP(Elf *, elf_end)

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

static void read_segments(Elf *elf, const GElf_Ehdr *header, struct unwind_table *table,
			  struct layout *layout)
{
	GElf_Phdr segment;

	for (int i = 0; i < header->e_phnum && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && table->n_segments < SEGMENTS_MAX)
			table->segments[table->n_segments++] = segment;
		else if (segment.p_type == PT_INTERP)
			layout->has_interpreter = true;
		else if (segment.p_type == PT_GNU_EH_FRAME)
			layout->eh_frame_header =
				(struct section){ segment.p_offset, segment.p_vaddr,
						  segment.p_filesz };
	}
}

/* The first instruction of .init and .fini counts, since it is often the one that faults. */
static uint64_t stub_size(const char *name, uint64_t section_size)
{
	if (strcmp(name, ".plt") == 0 || strcmp(name, ".plt.sec") == 0 ||
	    strcmp(name, ".plt.got") == 0 || strcmp(name, ".iplt") == 0)
		return section_size;
	return strcmp(name, ".init") == 0 || strcmp(name, ".fini") == 0;
}

static void read_sections(Elf *elf, struct unwind_table *table, struct layout *layout)
{
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names) < 0 || !gelf_getshdr(elf_getscn(elf, names), &header) ||
	    header.sh_size > UNWIND_TABLE_SIZE_MAX || header.sh_flags & SHF_COMPRESSED)
		return;
	for (Elf_Scn *each = NULL; (each = elf_nextscn(elf, each));) {
		if (!gelf_getshdr(each, &header) || header.sh_type == SHT_NOBITS)
			continue;
		const char *name = elf_strptr(elf, names, header.sh_name);
		struct section section = { header.sh_offset, header.sh_addr, header.sh_size };

		if (!name)
			continue;
		if (strcmp(name, ".eh_frame") == 0 && section.size > layout->eh_frame.size)
			layout->eh_frame = section;
		else if (strcmp(name, ".text") == 0)
			layout->text = section;
		else if (strstr(name, ".gopclntab"))
			layout->has_go_table = true;
		else if (stub_size(name, section.size) > 0 && table->n_stubs < STUBS_MAX)
			table->stubs[table->n_stubs++] =
				(struct section){ section.offset, section.address,
						  stub_size(name, section.size) };
	}
}

/* Without section headers its size is unknown, but an empty entry ends it. */
static struct section locate_eh_frame(int fd, const struct unwind_table *table,
				      struct section header)
{
	uint8_t bytes[12];
	ssize_t size = pread_all(fd, bytes, MIN(sizeof(bytes), header.size), header.offset);
	uint64_t address = eh_frame_address_from_header(cursor_over(bytes, (size_t)MAX(size, 0)),
							header.address);

	for (size_t i = 0; address && i < table->n_segments; i++) {
		const GElf_Phdr *segment = &table->segments[i];
		uint64_t skipped = address - segment->p_vaddr;

		if (skipped < segment->p_filesz)
			return (struct section){ segment->p_offset + skipped, address,
						 MIN(segment->p_filesz - skipped,
						     UNWIND_TABLE_SIZE_MAX) };
	}
	return (struct section){ 0 };
}

static int load_eh_frame(int fd, struct section section, struct eh_frame *frame)
{
	if (section.size == 0)
		return 0;
	if (section.size > UNWIND_TABLE_SIZE_MAX)
		return -EFBIG;
	frame->bytes = malloc(section.size);
	if (!frame->bytes)
		return -ENOMEM;

	ssize_t size = pread_all(fd, frame->bytes, section.size, section.offset);
	if (size < 0)
		return (int)size;
	frame->size = (size_t)size;
	frame->address = section.address;
	return eh_frame_index(frame);
}

/*
 * libelf allocates for every section at once, so a count that does not fit the header is refused.
 */
static bool read_header(int fd, GElf_Ehdr *ret)
{
	return pread_all(fd, ret, sizeof(*ret), 0) == sizeof(*ret) &&
	       memcmp(ret->e_ident, ELFMAG, SELFMAG) == 0 && ret->e_ident[EI_CLASS] == ELFCLASS64 &&
	       ret->e_ident[EI_DATA] == ELFDATA2LSB && ret->e_machine == architecture.elf_machine &&
	       ret->e_phnum != PN_XNUM && (ret->e_shnum > 0 || ret->e_shoff == 0);
}

int unwind_table_load(int fd, struct unwind_table **ret)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct layout layout = { 0 };
	GElf_Ehdr header;

	if (!read_header(fd, &header))
		return -ENODATA;
	pthread_once(&once, start_libelf);
	_cleanup_(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!elf)
		return -ENODATA;
	_cleanup_(unwind_table_freep) struct unwind_table *table = calloc(1, sizeof(*table));
	if (!table)
		return -ENOMEM;

	read_segments(elf, &header, table, &layout);
	if (table->n_segments == 0)
		return -ENODATA;
	read_sections(elf, table, &layout);
	if (layout.eh_frame.size == 0)
		layout.eh_frame = locate_eh_frame(fd, table, layout.eh_frame_header);

	/* Older linkers give a library the start of its text, where there is nothing special. */
	if (header.e_type == ET_EXEC || layout.has_interpreter ||
	    header.e_entry != layout.text.address)
		table->entry = header.e_entry;

	int r = load_eh_frame(fd, layout.eh_frame, &table->eh_frame);
	if (r == 0 && layout.has_go_table)
		r = go_frames_load(fd, UNWIND_TABLE_SIZE_MAX - table->eh_frame.size, &table->go);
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
	for (size_t i = 0; i < table->n_segments; i++) {
		const GElf_Phdr *segment = &table->segments[i];

		if (offset - segment->p_offset < segment->p_filesz) {
			rule_at_address(table, segment->p_vaddr + (offset - segment->p_offset),
					&found.rule);
			break;
		}
	}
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
	const GElf_Phdr *code = NULL;

	/* Segments can share a page of the file. The nearest one that fits is the neighbour. */
	for (size_t i = 0; i < table->n_segments; i++) {
		const GElf_Phdr *segment = &table->segments[i];
		bool is_code = segment->p_flags & PF_X;

		if (is_code)
			code = segment;
		if (!code || is_code != executable || offset < (segment->p_offset & page_mask) ||
		    offset >= segment->p_offset + segment->p_filesz)
			continue;

		uint64_t address = segment->p_vaddr + (offset - segment->p_offset) - below;
		ret->offset = code->p_offset + (address - code->p_vaddr);
		ret->distance = address - (table->segments[0].p_vaddr & page_mask);
		return address - code->p_vaddr < code->p_filesz;
	}
	return false;
}
