#include "symbols/elf-dynamic.h"

#include "base/cursor.h"
#include "base/io.h"

#define DYNAMIC_ENTRIES_MAX 1024
#define HASH_WORDS_MAX (4 * MIB)
#define RELOCATIONS_PER_READ 1024

uint64_t elf_dynamic_value(const struct elf_file *file, uint64_t tag)
{
	uint8_t bytes[DYNAMIC_ENTRIES_MAX * sizeof(Elf64_Dyn)];
	ssize_t size = pread_all(file->fd, bytes, MIN(sizeof(bytes), file->dynamic.file_size),
				 file->dynamic.offset);
	struct cursor entries = cursor_over(bytes, (size_t)MAX(size, 0));

	for (uint64_t found; (found = cursor_le(&entries, elf_word_size(file))) != DT_NULL;) {
		uint64_t value = cursor_le(&entries, elf_word_size(file));

		if (found == tag)
			return value;
	}
	return 0;
}

/* Nothing states the number, but the last chain of the hash table ends at the last symbol. */
static uint64_t count_by_gnu_hash(const struct elf_file *file, uint64_t table)
{
	struct {
		uint32_t n_buckets, first_symbol, filter_words, shift;
	} header;
	uint32_t last = 0, hash = 0;

	if (elf_read_at(file, table, &header, sizeof(header)) < 0 ||
	    header.n_buckets > HASH_WORDS_MAX)
		return 0;

	uint64_t buckets_at = table + sizeof(header) + header.filter_words * elf_word_size(file);
	size_t size = header.n_buckets * sizeof(uint32_t);
	_cleanup_free_ uint32_t *buckets = malloc(size + 1);
	if (!buckets || elf_read_at(file, buckets_at, buckets, size) < 0)
		return 0;
	for (size_t i = 0; i < header.n_buckets; i++)
		last = MAX(last, buckets[i]);
	if (last < header.first_symbol)
		return header.first_symbol;
	for (; !(hash & 1) && last < HASH_WORDS_MAX; last++)
		if (elf_read_at(file,
				buckets_at + size + (last - header.first_symbol) * sizeof(hash),
				&hash, sizeof(hash)) < 0)
			break;
	return last;
}

static uint64_t count_symbols(const struct elf_file *file)
{
	uint64_t table = elf_dynamic_value(file, DT_HASH);
	uint32_t counts[2]; /* Of buckets, and of symbols. */

	if (table && elf_read_at(file, table, counts, sizeof(counts)) == 0)
		return counts[1];
	table = elf_dynamic_value(file, DT_GNU_HASH);
	return table ? count_by_gnu_hash(file, table) : 0;
}

static int invent(struct elf_file *file, const char *name, GElf_Shdr header)
{
	struct elf_section section = { header };

	section.header.sh_flags |= SHF_ALLOC;
	if (header.sh_size == 0 ||
	    !layout_offset(&file->layout, header.sh_addr, &section.header.sh_offset))
		section.header.sh_type = SHT_NULL;
	memcpy(section.name, name, strlen(name));
	return array_push(&file->sections, section);
}

static int invent_table(struct elf_file *file, const char *name, uint32_t type,
			uint64_t address_tag, uint64_t size_tag)
{
	return invent(file, name,
		      (GElf_Shdr){ .sh_type = type,
				   .sh_addr = elf_dynamic_value(file, address_tag),
				   .sh_size = elf_dynamic_value(file, size_tag) });
}

int elf_invent_sections(struct elf_file *file)
{
	const size_t symbol_size = file->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
	const bool has_addends = elf_dynamic_value(file, DT_PLTREL) == DT_RELA;

	file->sections.n = 0;
	file->has_invented_sections = true;

	/* The strings come first, so that a link of 0 leads to them. */
	int r = invent_table(file, ".dynstr", SHT_STRTAB, DT_STRTAB, DT_STRSZ)
		?: invent_table(file, ".rela.dyn", SHT_RELA, DT_RELA, DT_RELASZ)
		?: invent_table(file, ".rel.dyn", SHT_REL, DT_REL, DT_RELSZ)
		?: invent_table(file, has_addends ? ".rela.plt" : ".rel.plt", has_addends ? SHT_RELA : SHT_REL, DT_JMPREL, DT_PLTRELSZ);
	if (r == 0)
		r = invent(file, ".dynsym",
			   (GElf_Shdr){ .sh_type = SHT_DYNSYM,
					.sh_addr = elf_dynamic_value(file, DT_SYMTAB),
					.sh_size = count_symbols(file) * symbol_size,
					.sh_entsize = symbol_size });
	for (size_t i = 0; r == 0 && i < file->layout.n_segments; i++) {
		const struct load_segment *segment = &file->layout.segments[i];

		r = invent(file, "",
			   (GElf_Shdr){ .sh_type = SHT_PROGBITS,
					.sh_flags = segment->executable ? SHF_EXECINSTR : 0,
					.sh_addr = segment->address,
					.sh_size = segment->file_size });
	}
	return r;
}

static size_t relocation_size(const struct elf_file *file, const struct elf_section *section)
{
	return (section->header.sh_type == SHT_RELA ? 3 : 2) * elf_word_size(file);
}

static struct relocation take_relocation(const struct elf_file *file,
					 const struct elf_section *section, struct cursor *bytes)
{
	struct relocation relocation = { .has_addend = section->header.sh_type == SHT_RELA };

	relocation.address = cursor_le(bytes, elf_word_size(file));
	uint64_t info = cursor_le(bytes, elf_word_size(file));
	relocation.type = file->is_64 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info);
	relocation.symbol = file->is_64 ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
	if (relocation.has_addend)
		relocation.addend = cursor_le(bytes, elf_word_size(file));
	return relocation;
}

bool elf_relocation_at(const struct elf_file *file, const struct elf_section *section,
		       uint64_t index, struct relocation *ret)
{
	uint8_t bytes[sizeof(Elf64_Rela)] = { 0 };
	struct cursor cursor = cursor_over(bytes, sizeof(bytes));
	size_t size = relocation_size(file, section);

	if (elf_section_read(file, section, index * size, bytes, size) < 0)
		return false;
	*ret = take_relocation(file, section, &cursor);
	return true;
}

static int visit_section(const struct elf_file *file, const struct elf_section *section,
			 relocation_visitor visit, void *context)
{
	uint8_t bytes[RELOCATIONS_PER_READ * sizeof(Elf64_Rela)];
	size_t size = relocation_size(file, section), count = section->header.sh_size / size;
	int r = 0;

	for (size_t first = 0; first < count && r == 0; first += RELOCATIONS_PER_READ) {
		struct cursor cursor =
			cursor_over(bytes, MIN(count - first, RELOCATIONS_PER_READ) * size);

		r = elf_section_read(file, section, first * size, bytes, cursor_left(&cursor));
		while (r == 0 && cursor_left(&cursor) > 0) {
			struct relocation relocation = take_relocation(file, section, &cursor);

			r = visit(context, &relocation);
		}
	}
	return r;
}

int elf_relocations_visit(const struct elf_file *file, relocation_visitor visit, void *context)
{
	uint64_t total = 0;
	int r = 0;

	for (size_t i = 0; i < file->sections.n && r == 0; i++) {
		const struct elf_section *section = elf_section_at(file, i);

		if (!section || !(section->header.sh_flags & SHF_ALLOC) ||
		    (section->header.sh_type != SHT_RELA && section->header.sh_type != SHT_REL))
			continue;
		total += section->header.sh_size;
		if (total > file->size) /* They overlap, to make work. */
			break;
		r = visit_section(file, section, visit, context);
	}
	return r;
}

bool relocation_is_relative(const struct elf_file *file, const struct relocation *relocation)
{
	return relocation->type ==
	       (file->machine == EM_AARCH64 ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE);
}

struct pointer_reading {
	const struct elf_file *file;
	uint64_t address;
	size_t n;
	uint64_t *values;
};

static int relocate(void *context, const struct relocation *relocation)
{
	const struct pointer_reading *reading = context;
	uint64_t index = (relocation->address - reading->address) / elf_word_size(reading->file);

	if (index < reading->n && relocation->has_addend &&
	    relocation_is_relative(reading->file, relocation))
		reading->values[index] = relocation->addend;
	return 0;
}

int elf_read_pointers(const struct elf_file *file, uint64_t address, size_t n, uint64_t *ret)
{
	size_t word = elf_word_size(file);

	for (size_t i = 0; i < n; i++) {
		ret[i] = 0;

		int r = elf_read_at(file, address + i * word, &ret[i], word);
		if (r < 0)
			return r;
	}
	return elf_relocations_visit(file, relocate,
				     &(struct pointer_reading){ file, address, n, ret });
}

bool elf_file_soname(const struct elf_file *file, char name[NAME_MAX + 1])
{
	uint64_t strings = elf_dynamic_value(file, DT_STRTAB);
	uint64_t place = elf_dynamic_value(file, DT_SONAME);
	size_t size = MIN(saturating_sub(elf_dynamic_value(file, DT_STRSZ), place), NAME_MAX + 1);

	return strings && place && elf_read_at(file, strings + place, name, size) == 0 &&
	       memchr(name, 0, size) && name[0] && !strchr(name, '/');
}
