/*
 * A stripped Go program still has the table of functions that its runtime needs. The layout is
 * that of pcHeader, functab, _func and moduledata in Go's runtime, from Go 1.18 on.
 */
#include "symbols/source.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define MODULE_TEXT_OFFSET 176

struct go_header {
	uint32_t magic;
	uint8_t padding[2], instruction_size, pointer_size;
	uint64_t n_functions, n_files, text_start;
	uint64_t names_offset, units_offset, files_offset, values_offset, functions_offset;
};

/* A row of the table, and the start of the next, which is where this function ends. */
struct go_row {
	uint32_t start, function_offset, end;
};

struct go_function {
	uint32_t start, name;
};

/* From Go 1.26 on, only the module says where Go's code starts. C code can come before it. */
static uint64_t text_start_in_module(const struct elf_file *file, const struct elf_section *table)
{
	const struct elf_section *module = elf_section_named(file, ".go.module");
	uint64_t its_table, start;

	if (!module || elf_section_read(file, module, 0, &its_table, sizeof(its_table)) < 0 ||
	    elf_section_read(file, module, MODULE_TEXT_OFFSET, &start, sizeof(start)) < 0)
		return 0;
	return its_table == table->header.sh_addr ? start : 0;
}

static bool read_header(const struct elf_file *file, const struct elf_section *table,
			struct go_header *header)
{
	const struct elf_section *text = elf_section_named(file, ".text");

	if (!text || elf_section_read(file, table, 0, header, sizeof(*header)) < 0)
		return false;
	if (header->text_start == 0)
		header->text_start = text_start_in_module(file, table);
	return (header->magic == MAGIC_GO_1_18 || header->magic == MAGIC_GO_1_20) &&
	       header->pointer_size == 8 && header->names_offset < table->header.sh_size &&
	       header->text_start - text->header.sh_addr < text->header.sh_size &&
	       header->text_start < INT64_MAX;
}

int symbol_source_from_go(const struct elf_file *file, struct symbol_source *source)
{
	const struct elf_section *table = elf_section_named(file, ".gopclntab");
	struct go_header header;

	if (!table)
		table = elf_section_named(file, ".data.rel.ro.gopclntab");
	if (!table || !read_header(file, table, &header))
		return 0;
	source->fd = file->fd;
	source->strings_offset = table->header.sh_offset + header.names_offset;
	source->strings_size = table->header.sh_size - header.names_offset;

	for (size_t i = 0; i < MIN(header.n_functions, LISTED_SYMBOLS_MAX); i++) {
		uint64_t base = header.functions_offset;
		struct go_function function;
		struct go_row row;

		if (elf_section_read(file, table, base + 8 * i, &row, sizeof(row)) < 0 ||
		    elf_section_read(file, table, base + row.function_offset, &function,
				     sizeof(function)) < 0 ||
		    function.start != row.start || row.end < row.start) {
			symbol_source_done(source);
			return 0;
		}

		struct raw_symbol symbol = {
			.address = header.text_start + row.start,
			.size = row.end - row.start,
			.name = function.name,
		};
		if (symbol.size > 0 && array_push(&source->listed, symbol) < 0)
			return -ENOMEM;
	}
	return 0;
}
