#include "symbols/go-table.h"

#define MODULE_TEXT_OFFSET 176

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

const struct elf_section *go_table_find(const struct elf_file *file, struct go_header *ret)
{
	const struct elf_section *table = elf_section_named(file, ".gopclntab");

	if (!table)
		table = elf_section_named(file, ".data.rel.ro.gopclntab");
	if (!table || elf_section_read(file, table, 0, ret, sizeof(*ret)) < 0 ||
	    (ret->magic != GO_MAGIC_1_18 && ret->magic != GO_MAGIC_1_20) || ret->pointer_size != 8)
		return NULL;
	if (ret->text_start == 0)
		ret->text_start = text_start_in_module(file, table);
	return table;
}
