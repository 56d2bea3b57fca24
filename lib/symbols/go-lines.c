/* Lines and inlined calls from Go's table. A call's layout is that of inlinedCall in its runtime.
 */
#include "symbols/elf-dynamic.h"
#include "symbols/go-table.h"
#include "symbols/line-source.h"

/* The words of moduledata among which gofunc is. Its place moves from release to release. */
#define GOFUNC_FIRST 38
#define GOFUNC_CANDIDATES 10
#define TREES_CHECKED 32

struct go_reader {
	const struct elf_file *file;
	struct go_table table;
	uint64_t trees; /* The address from which they are counted; 0 if it is not known. */
};

struct inlined_call {
	uint32_t name, caller_distance;
};

static void go_reader_done(struct go_reader *reader)
{
	go_table_done(&reader->table);
}

static bool read_call(const struct go_reader *reader, const struct go_function *function,
		      uint64_t index, struct inlined_call *ret)
{
	bool is_old = reader->table.magic == GO_MAGIC_1_18;

	return elf_read_at(reader->file,
			   reader->trees + function->inline_tree +
				   (is_old ? 20 * index + 12 : 16 * index + 4),
			   ret, sizeof(*ret)) == 0 &&
	       ret->caller_distance < function->end - function->start &&
	       ret->name < reader->table.units_offset - reader->table.names_offset;
}

/* In the right place, each tree starts with a whole name, called from outside any inlined code. */
static bool trees_make_sense(const struct go_reader *reader)
{
	const struct go_table *table = &reader->table;
	size_t checked = 0;

	for (size_t i = 0; i < table->n_functions && checked < TREES_CHECKED; i++) {
		struct go_function function;
		struct inlined_call call;
		char before[2];

		if (!go_function_by_index(table, i, &function) || !function.inline_indexes)
			continue;
		if (!read_call(reader, &function, 0, &call) || call.name == 0 ||
		    *go_table_string(reader->file, table, table->names_offset + call.name - 1,
				     before, sizeof(before)) ||
		    go_value_at(table, function.inline_indexes, call.caller_distance) >= 0)
			return false;
		checked++;
	}
	return true;
}

static void find_trees(struct go_reader *reader)
{
	uint64_t module = go_module_find(reader->file, &reader->table), words[GOFUNC_CANDIDATES];

	if (!module ||
	    elf_read_pointers(reader->file, module + GOFUNC_FIRST * elf_word_size(reader->file),
			      GOFUNC_CANDIDATES, words) < 0)
		return;
	for (size_t i = 0; i < GOFUNC_CANDIDATES; i++) {
		reader->trees = words[i];
		if (reader->trees && trees_make_sense(reader))
			return;
	}
	reader->trees = 0;
}

static void put_line(const struct go_reader *reader, const struct go_function *function,
		     uint64_t distance, const char *name, struct buffer *text)
{
	const struct go_table *table = &reader->table;
	int64_t index = go_value_at(table, function->files, distance);
	int64_t line = go_value_at(table, function->lines, distance);
	char path[PATH_MAX] = "";
	uint32_t place;

	if (index >= 0 && elf_read_at(reader->file,
				      table->address + table->units_offset +
					      (function->unit + (uint64_t)index) * sizeof(place),
				      &place, sizeof(place)) == 0)
		go_table_string(reader->file, table, table->files_offset + place, path,
				sizeof(path));
	line_text_put(text, (struct source_line){ name, path, (uint32_t)MAX(line, 0) });
}

static void describe(const struct go_reader *reader, const struct go_function *function,
		     uint64_t distance, struct buffer *text)
{
	for (size_t depth = 1; depth < SOURCE_LINES_MAX; depth++) {
		int64_t index = go_value_at(&reader->table, function->inline_indexes, distance);
		char name[SYMBOL_NAME_MAX];
		struct inlined_call call;

		if (index < 0) {
			put_line(reader, function, distance, "", text);
			return;
		}
		if (!reader->trees || !read_call(reader, function, (uint64_t)index, &call))
			break;
		go_table_string(reader->file, &reader->table,
				reader->table.names_offset + call.name, name, sizeof(name));
		put_line(reader, function, distance, name, text);
		distance = call.caller_distance;
	}
	text->size = 0; /* The line alone would pass for one of the outer function. */
}

int go_lines_read(const struct elf_file *file, const struct line_batch *batch)
{
	_cleanup_(go_reader_done) struct go_reader reader = { file };
	_cleanup_(buffer_done) struct buffer text = { 0 };

	if (!go_table_find(file, &reader.table))
		return 0;
	int r = go_table_load(file, &reader.table);
	if (r < 0)
		return r;
	find_trees(&reader);

	for (size_t i = 0; i < batch->n; i++) {
		struct go_function function;

		if (batch->texts[i] ||
		    !go_function_at(&reader.table, batch->addresses[i], &function))
			continue;
		text.size = 0;
		describe(&reader, &function, batch->addresses[i] - function.start, &text);
		if (!buffer_string(&text) || !(batch->texts[i] = strdup(buffer_string(&text))))
			return -ENOMEM;
	}
	return 0;
}
