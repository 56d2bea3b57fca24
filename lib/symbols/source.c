#include "symbols/source.h"

#include <string.h>

#define SYMBOLS_PER_READ 2048

static size_t symbol_size(const struct elf_file *file)
{
	return file->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

void symbol_source_done(struct symbol_source *source)
{
	free(source->listed.items);
	*source = (struct symbol_source){ 0 };
}

void symbol_source_from_table(const struct elf_file *file, uint32_t section_type,
			      struct symbol_source *source)
{
	const struct elf_section *table = elf_section_of_type(file, section_type);
	if (!table || table->header.sh_entsize != symbol_size(file) ||
	    table->header.sh_size / symbol_size(file) > TABLE_SYMBOLS_MAX)
		return;
	const struct elf_section *strings = elf_section_at(file, table->header.sh_link);
	if (!strings || strings->header.sh_type != SHT_STRTAB)
		return;

	*source = (struct symbol_source){
		.fd = file->fd,
		.strings_offset = strings->header.sh_offset,
		.strings_size = strings->header.sh_size,
		.file = file,
		.table = table,
	};
}

static GElf_Sym widen(const struct elf_file *file, const uint8_t *bytes)
{
	GElf_Sym wide;
	Elf32_Sym narrow;

	if (file->is_64) {
		memcpy(&wide, bytes, sizeof(wide));
		return wide;
	}
	memcpy(&narrow, bytes, sizeof(narrow));
	return (GElf_Sym){
		.st_name = narrow.st_name,
		.st_info = narrow.st_info,
		.st_shndx = narrow.st_shndx,
		.st_value = narrow.st_value,
		.st_size = narrow.st_size,
	};
}

static const GElf_Shdr *section_of(const struct elf_file *file, const GElf_Sym *symbol)
{
	if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE)
		return NULL;
	if (!file->has_invented_sections)
		return symbol->st_shndx < file->sections.n
			       ? &file->sections.items[symbol->st_shndx].header
			       : NULL;
	for (size_t i = 0; i < file->sections.n; i++) {
		const GElf_Shdr *section = &file->sections.items[i].header;

		if (section->sh_type == SHT_PROGBITS &&
		    symbol->st_value - section->sh_addr < section->sh_size)
			return section;
	}
	return NULL;
}

/* False for what names no bytes in memory, or claims some outside its own section. */
static bool convert(const struct elf_file *file, const GElf_Sym *symbol, struct raw_symbol *ret)
{
	unsigned type = GELF_ST_TYPE(symbol->st_info), binding = GELF_ST_BIND(symbol->st_info);
	bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
	const GElf_Shdr *section = section_of(file, symbol);

	if (!section || !(section->sh_flags & SHF_ALLOC) ||
	    (!is_function && type != STT_OBJECT && type != STT_NOTYPE))
		return false;

	bool is_data = !is_function && !(section->sh_flags & SHF_EXECINSTR);
	uint64_t offset = symbol->st_value - section->sh_addr;
	uint64_t room = MIN(section->sh_size - offset, UINT32_MAX), size = symbol->st_size ?: room;
	if (offset >= section->sh_size || size > room || size > UINT64_MAX - symbol->st_value ||
	    (symbol->st_size == 0 && (is_data || type == STT_OBJECT)))
		return false;

	*ret = (struct raw_symbol){
		.address = symbol->st_value,
		.size = (uint32_t)size,
		.name = symbol->st_name,
		.rank = binding == STB_LOCAL  ? RANK_LOCAL
			: binding == STB_WEAK ? RANK_WEAK
					      : RANK_GLOBAL,
		.is_data = is_data,
		.is_indirect = type == STT_GNU_IFUNC,
		.has_no_size = symbol->st_size == 0,
		.may_be_label = symbol->st_size == 0 && !is_function && binding == STB_LOCAL,
	};
	return true;
}

static int visit_table(const struct symbol_source *source, symbol_visitor visit, void *context)
{
	const struct elf_file *file = source->file;
	size_t size = symbol_size(file), count = source->table->header.sh_size / size;
	_cleanup_free_ uint8_t *bytes = malloc(SYMBOLS_PER_READ * size);
	int r = bytes ? 0 : -ENOMEM;

	for (size_t first = 0; first < count && r == 0; first += SYMBOLS_PER_READ) {
		size_t n = MIN(count - first, SYMBOLS_PER_READ);

		r = elf_section_read(file, source->table, first * size, bytes, n * size);
		for (size_t i = 0; i < n && r == 0; i++) {
			GElf_Sym symbol = widen(file, bytes + i * size);
			struct raw_symbol raw;

			if (convert(file, &symbol, &raw))
				r = visit(context, &raw);
		}
	}
	return r;
}

int symbol_source_visit(const struct symbol_source *source, symbol_visitor visit, void *context)
{
	int r = source->table ? visit_table(source, visit, context) : 0;

	for (size_t i = 0; i < source->listed.n && r == 0; i++)
		r = visit(context, &source->listed.items[i]);
	for (size_t i = 0; source->frames && i < source->frames->functions.n && r == 0; i++) {
		struct eh_entry entry;

		if (eh_frame_function(source->frames, i, &entry) &&
		    entry.end - entry.start <= UINT32_MAX)
			r = visit(context, &(struct raw_symbol){
						   entry.start, (uint32_t)(entry.end - entry.start),
						   .is_unnamed = true });
	}
	return r;
}
