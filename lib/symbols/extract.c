#include "symbols/extract.h"

#include "symbols/source.h"

enum {
	SOURCE_STATIC,
	SOURCE_DYNAMIC,
	SOURCE_GO,
	SOURCE_PLT,
	SOURCE_STATIC_PLT,
	SOURCE_UNWIND_TABLE,
	SOURCE_COUNT,
};

static int write_entry(const struct symbol_source *sources, size_t n, uint32_t flags,
		       const struct object *object, const struct layout *layout,
		       struct entry_output output)
{
	_cleanup_(entry_writer_freep) struct entry_writer *writer = NULL;

	int r = entry_writer_new(output, flags, &writer);
	if (r == 0)
		r = symbol_sources_write(sources, n, writer);
	return r < 0 ? r : entry_writer_finish(writer, object, layout);
}

bool extract_is_self_contained(const struct elf_file *file)
{
	/* strip --strip-debug leaves the table whole, but a link suggests that more was taken. */
	return elf_section_of_type(file, SHT_SYMTAB) && !elf_section_named(file, ".gnu_debuglink");
}

int extract_elf(const struct elf_file *file, const struct debug_file *debug,
		const struct object *object, struct entry_output output)
{
	_cleanup_(debug_file_done) struct debug_file mini = { 0 };
	_cleanup_(eh_frame_done) struct eh_frame frames = { 0 };
	struct symbol_source sources[SOURCE_COUNT] = { [SOURCE_UNWIND_TABLE].frames = &frames };
	bool full = debug->is_open || extract_is_self_contained(file);

	symbol_source_from_table(debug->is_open ? &debug->elf : file, SHT_SYMTAB,
				 &sources[SOURCE_STATIC]);
	symbol_source_from_table(file, SHT_DYNSYM, &sources[SOURCE_DYNAMIC]);
	int r = eh_frame_load(file, &frames) == -ENOMEM ? -ENOMEM : 0;
	if (r == 0 && !sources[SOURCE_STATIC].table) {
		if (debug_file_unpack(file, &mini))
			symbol_source_from_table(&mini.elf, SHT_SYMTAB, &sources[SOURCE_STATIC]);
		else
			r = symbol_source_from_go(file, &sources[SOURCE_GO]);
	}
	if (r == 0)
		r = symbol_source_from_plt(file, &sources[SOURCE_DYNAMIC], &sources[SOURCE_PLT])
			?: symbol_source_from_plt(file, &sources[SOURCE_STATIC], &sources[SOURCE_STATIC_PLT])
			?: symbol_sources_add_sizes(sources, SOURCE_UNWIND_TABLE, &frames, sources[SOURCE_STATIC].table);
	if (r == 0)
		r = write_entry(sources, SOURCE_COUNT, ENTRY_UNNAMED | (full ? ENTRY_FULL : 0),
				object, &file->layout, output);
	for (size_t i = 0; i < SOURCE_COUNT; i++)
		symbol_source_done(&sources[i]);
	return r;
}

int extract_kernel(const struct kernel_symbols *symbols, struct entry_output output)
{
	static const struct layout none;

	return write_entry(symbols->source, 1, ENTRY_FULL, &symbols->object, &none, output);
}
