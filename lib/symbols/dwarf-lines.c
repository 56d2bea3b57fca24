/*
 * Lines and inlined calls from DWARF. Only a unit that holds a wanted address is parsed, and then
 * once for all of them. libdw keeps what it has parsed, so it is started afresh when that is much.
 */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <malloc.h>

#include "symbols/line-source.h"

#define NESTING_MAX 512
#define PARSED_SIZE_MAX (24 * MIB)

/* A linker leaves a function that it has discarded at one of these addresses. */
#define TOMBSTONE_MAX 1

/* Positions in the list of scopes start at 1. */
enum {
	NO_SCOPE = 0,
	NOT_IN_UNIT = UINT32_MAX,
};

/* A function, or a call that is inlined in its @parent. */
struct dwarf_scope {
	Dwarf_Die die;
	uint32_t parent;
};

struct dwarf_reader {
	Elf *elf, *shared_elf;
	Dwarf *dwarf, *shared;
	size_t allocated; /* When they were started. */

	const struct line_batch *batch;
	uint32_t *innermost; /* For each address. */
	ARRAY(size_t) in_unit;
	ARRAY(struct dwarf_scope) scopes;
	uint64_t discarded_end; /* Below this, the lines of discarded code lie among the real ones.
				 */
	struct buffer text, path;
};

static void dwarf_reader_done(struct dwarf_reader *reader)
{
	dwarf_end(reader->dwarf);
	dwarf_end(reader->shared);
	elf_end(reader->elf);
	elf_end(reader->shared_elf);
	free(reader->innermost);
	free(reader->in_unit.items);
	free(reader->scopes.items);
	buffer_done(&reader->text);
	buffer_done(&reader->path);
}

static size_t allocated_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

/* Compressed sections stay unpacked in the Elf. libdw leaves out one that it has no room for. */
static bool start_libdw(struct dwarf_reader *reader)
{
	const void *wanted, *found;
	const char *path;

	dwarf_end(reader->dwarf);
	dwarf_end(take_ptr(&reader->shared));
	reader->dwarf = dwarf_begin_elf(reader->elf, DWARF_C_READ, NULL);
	if (reader->dwarf && reader->shared_elf) {
		ssize_t size = dwelf_dwarf_gnu_debugaltlink(reader->dwarf, &path, &wanted);

		if (size <= 0 || dwelf_elf_gnu_build_id(reader->shared_elf, &found) != size ||
		    memcmp(wanted, found, (size_t)size) != 0)
			return false;
		reader->shared = dwarf_begin_elf(reader->shared_elf, DWARF_C_READ, NULL);
		if (reader->shared)
			dwarf_setalt(reader->dwarf, reader->shared);
	}
	reader->allocated = allocated_bytes();
	return reader->dwarf != NULL;
}

static bool is_still_packed(Elf *elf)
{
	size_t names;

	for (Elf_Scn *section = NULL;
	     elf && elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
			continue;

		const char *name = elf_strptr(elf, names, header.sh_name) ?: "";
		static const char *const needed[] = { ".debug_info",	".debug_abbrev",
						      ".debug_line",	".debug_line_str",
						      ".debug_str",	".debug_str_offsets",
						      ".debug_addr",	".debug_ranges",
						      ".debug_rnglists" };
		for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
			if (strcmp(name, needed[i]) == 0)
				return true;
	}
	return false;
}

static size_t first_from(const struct line_batch *batch, uint64_t address)
{
	size_t low = 0, high = batch->n;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (batch->addresses[middle] < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Gives @scope to the addresses in @die; NO_SCOPE takes them into the unit. Returns how many. */
static ssize_t claim_addresses(struct dwarf_reader *reader, Dwarf_Die *die, uint32_t scope)
{
	const struct line_batch *batch = reader->batch;
	Dwarf_Addr base, start, end;
	ssize_t count = 0;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		if (start <= TOMBSTONE_MAX) {
			reader->discarded_end = MAX(reader->discarded_end, end);
			continue;
		}
		for (size_t i = first_from(batch, start); i < batch->n && batch->addresses[i] < end;
		     i++) {
			if (batch->texts[i] ||
			    (scope == NO_SCOPE) != (reader->innermost[i] == NOT_IN_UNIT))
				continue;
			if (scope == NO_SCOPE && array_push(&reader->in_unit, i) < 0)
				return -ENOMEM;
			reader->innermost[i] = scope;
			count++;
		}
	}
	return count;
}

static bool may_hold_code(int tag)
{
	return tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block || tag == DW_TAG_namespace ||
	       tag == DW_TAG_module || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
	       tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type ||
	       tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int find_scopes(struct dwarf_reader *reader, Dwarf_Die *parent, uint32_t outer,
		       unsigned depth)
{
	Dwarf_Die die;
	int r = 0;

	if (depth == NESTING_MAX || dwarf_child(parent, &die) != 0)
		return 0;
	do {
		int tag = dwarf_tag(&die);
		bool is_function = tag == DW_TAG_subprogram;
		uint32_t scope = is_function ? NO_SCOPE : outer,
			 next = (uint32_t)reader->scopes.n + 1;

		if ((is_function || (tag == DW_TAG_inlined_subroutine && outer != NO_SCOPE)) &&
		    claim_addresses(reader, &die, next) > 0) {
			r = array_push(&reader->scopes, (struct dwarf_scope){ die, scope });
			scope = next;
		}
		if (r == 0 && (scope == next || may_hold_code(tag)))
			r = find_scopes(reader, &die, scope, depth + 1);
	} while (r == 0 && dwarf_siblingof(&die, &die) == 0);
	return r;
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static void put_line(struct dwarf_reader *reader, Dwarf_Die *unit, struct source_line line)
{
	const char *directory =
		line.file && line.file[0] != '/' ? string_of(unit, DW_AT_comp_dir) : NULL;

	reader->path.size = 0;
	if (directory && directory[0] == '/')
		buffer_printf(&reader->path, "%s/", directory);
	buffer_puts(&reader->path, line.file ?: "");
	line.file = buffer_string(&reader->path) ?: "";
	line_text_put(&reader->text, line);
}

static struct source_line line_at(const struct dwarf_reader *reader, Dwarf_Die *unit,
				  uint64_t address)
{
	Dwarf_Line *row = address >= reader->discarded_end ? dwarf_getsrc_die(unit, address) : NULL;
	int number = 0;

	dwarf_lineno(row, &number);
	return (struct source_line){ "", row ? dwarf_linesrc(row, NULL, NULL) : NULL,
				     (uint32_t)number };
}

static struct source_line call_site(Dwarf_Die *unit, Dwarf_Die *call)
{
	struct source_line site = { "" };
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word number;

	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number) == 0)
		site.line = (uint32_t)number;
	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		site.file = dwarf_filesrc(files, number, NULL, NULL);
	return site;
}

static void describe(struct dwarf_reader *reader, Dwarf_Die *unit, uint64_t address, uint32_t scope)
{
	struct source_line line = line_at(reader, unit, address);

	for (size_t depth = 1; scope != NO_SCOPE; depth++) {
		struct dwarf_scope *call = &reader->scopes.items[scope - 1];

		scope = call->parent;
		if (scope == NO_SCOPE)
			break;
		line.function = string_of(&call->die, DW_AT_linkage_name) ?: string_of(&call->die, DW_AT_MIPS_linkage_name) ?: string_of(&call->die, DW_AT_name);
		if (line.function && depth < SOURCE_LINES_MAX)
			put_line(reader, unit, line);
		line = call_site(unit, &call->die);
	}
	if (line.file || reader->text.size > 0)
		put_line(reader, unit, line);
}

static int read_unit(struct dwarf_reader *reader, Dwarf_Die *unit)
{
	const struct line_batch *batch = reader->batch;

	reader->in_unit.n = reader->scopes.n = reader->discarded_end = 0;
	ssize_t count = claim_addresses(reader, unit, NO_SCOPE);
	int r = count > 0 ? find_scopes(reader, unit, NO_SCOPE, 0) : (int)count;

	for (size_t i = 0; r == 0 && i < reader->in_unit.n; i++) {
		size_t index = reader->in_unit.items[i];

		reader->text.size = 0;
		describe(reader, unit, batch->addresses[index], reader->innermost[index]);
		reader->innermost[index] = NOT_IN_UNIT;

		const char *text = buffer_string(&reader->text);
		if (!text || (*text && !(batch->texts[index] = strdup(text))))
			r = -ENOMEM;
	}
	return r;
}

int dwarf_lines_read(int fd, int shared_fd, const struct line_batch *batch)
{
	_cleanup_(dwarf_reader_done) struct dwarf_reader reader = {
		.elf = elf_begin(fd, ELF_C_READ_MMAP, NULL),
		.shared_elf = shared_fd < 0 ? NULL : elf_begin(shared_fd, ELF_C_READ_MMAP, NULL),
		.batch = batch,
		.innermost = malloc(batch->n * sizeof(uint32_t)),
	};
	Dwarf_Off next;
	size_t header_size;

	if (!reader.innermost || !start_libdw(&reader) || is_still_packed(reader.elf) ||
	    is_still_packed(reader.shared_elf))
		return -EBADMSG;
	for (size_t i = 0; i < batch->n; i++)
		reader.innermost[i] = NOT_IN_UNIT;

	for (Dwarf_Off at = 0;
	     dwarf_nextcu(reader.dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0;
	     at = next) {
		Dwarf_Die unit;

		if (!dwarf_offdie(reader.dwarf, at + header_size, &unit))
			continue;
		int r = read_unit(&reader, &unit);
		if (r < 0)
			return r;
		if (reader.in_unit.n > 0 &&
		    allocated_bytes() > reader.allocated + PARSED_SIZE_MAX && !start_libdw(&reader))
			return -EBADMSG;
	}
	return 0;
}
