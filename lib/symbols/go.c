/* The names of a stripped Go program. */
#include "symbols/go-table.h"
#include "symbols/source.h"

#define GO_TABLE_SIZE_MAX (128 * MIB)

int symbol_source_from_go(const struct elf_file *file, struct symbol_source *source)
{
	_cleanup_(go_table_done) struct go_table table = { 0 };

	if (!go_table_find(file, &table) || go_table_loaded_size(&table) > GO_TABLE_SIZE_MAX ||
	    !layout_offset(&file->layout, table.address + table.names_offset,
			   &source->strings_offset))
		return 0;
	int r = go_table_load(file, &table);
	if (r < 0)
		return r == -ENOMEM ? r : 0;
	source->fd = file->fd;
	source->strings_size = saturating_sub(table.size, table.names_offset);

	for (size_t i = 0; r == 0 && i < MIN(table.n_functions, LISTED_SYMBOLS_MAX); i++) {
		struct go_function function;

		if (go_function_by_index(&table, i, &function))
			r = array_push(
				&source->listed,
				(struct raw_symbol){ function.start,
						     (uint32_t)(function.end - function.start),
						     function.name });
	}
	return r;
}
