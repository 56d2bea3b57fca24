/* The names of a stripped Go program. The layout is that of functab and _func in its runtime. */
#include "symbols/go-table.h"
#include "symbols/source.h"

/* A row of the table, and the start of the next, which is where this function ends. */
struct go_row {
	uint32_t start, function_offset, end;
};

struct go_function {
	uint32_t start, name;
};

int symbol_source_from_go(const struct elf_file *file, struct symbol_source *source)
{
	struct go_header header;
	const struct elf_section *table = go_table_find(file, &header);
	const struct elf_section *text = elf_section_named(file, ".text");

	if (!table || !text || header.names_offset >= table->header.sh_size ||
	    header.text_start - text->header.sh_addr >= text->header.sh_size ||
	    header.text_start >= INT64_MAX)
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
