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

/* False for what names no bytes in memory, or claims some outside its own section. */
static bool convert(const struct elf_file *file, const GElf_Sym *symbol, struct raw_symbol *ret)
{
	unsigned type = GELF_ST_TYPE(symbol->st_info), binding = GELF_ST_BIND(symbol->st_info);
	bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;

	if (!is_function && ((type != STT_OBJECT && type != STT_NOTYPE) || symbol->st_size == 0))
		return false;
	if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= file->sections.n)
		return false;

	/* Where a function states no size, whatever follows its first byte may be a neighbour. */
	uint64_t size = MAX(symbol->st_size, 1);
	const GElf_Shdr *section = &file->sections.items[symbol->st_shndx].header;
	uint64_t offset = symbol->st_value - section->sh_addr;
	if (!(section->sh_flags & SHF_ALLOC) || offset >= section->sh_size ||
	    size > MIN(section->sh_size - offset, UINT32_MAX) ||
	    size > UINT64_MAX - symbol->st_value)
		return false;

	*ret = (struct raw_symbol){
		.address = symbol->st_value,
		.size = (uint32_t)size,
		.name = symbol->st_name,
		.rank = binding == STB_WEAK ? RANK_WEAK : RANK_GLOBAL,
		.is_data = !is_function && !(section->sh_flags & SHF_EXECINSTR),
	};
	if (binding == STB_LOCAL)
		ret->rank = RANK_LOCAL;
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
	return r;
}
