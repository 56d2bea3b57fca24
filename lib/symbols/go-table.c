#include "symbols/go-table.h"

#include "base/io.h"
#include "symbols/elf-dynamic.h"

#define SCAN_STEP (256 * KIB)
#define SCANNED_SIZE_MAX (2 * GIB)
#define FALSE_TABLES_MAX 8
#define HEADER_SIZE_MAX 128
#define VALUE_CHANGES_MAX 65536

#define INLINE_INDEXES 2 /* PCDATA_InlTreeIndex */
#define INLINE_TREE 3	 /* FUNCDATA_InlTree */

/* Words of moduledata. */
enum {
	MODULE_TABLE,
	MODULE_NAMES,
	MODULE_FUNCTIONS = 13,
	MODULE_FUNCTIONS_SIZE,
	MODULE_TEXT = 22,
	MODULE_WORDS,
};

static bool read_header(const struct elf_file *file, uint64_t address, struct go_table *ret)
{
	uint8_t bytes[8 + 8 * sizeof(uint64_t)] = { 0 };
	struct cursor cursor = cursor_over(bytes, sizeof(bytes));
	struct go_table table = { .address = address };
	size_t word = elf_word_size(file);
	uint64_t n_files;
	uint64_t *const fields[] = { &table.n_functions,   &n_files,
				     &table.text_start,	   &table.names_offset,
				     &table.units_offset,  &table.files_offset,
				     &table.values_offset, &table.functions_offset };

	if (elf_read_at(file, address, bytes, sizeof(bytes)) < 0)
		return false;
	table.magic = cursor_u32(&cursor);
	bool has_padding = cursor_le(&cursor, 2) == 0;
	table.instruction_size = cursor_byte(&cursor);
	bool has_words = cursor_byte(&cursor) == word;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		*fields[i] = cursor_le(&cursor, word);
	*ret = table;
	return (table.magic == GO_MAGIC_1_18 || table.magic == GO_MAGIC_1_20) && has_padding &&
	       has_words && table.names_offset <= HEADER_SIZE_MAX &&
	       table.values_offset <= table.functions_offset;
}

/* Gives the next address from @from on that holds @bytes, in order of the segments; or 0. */
static uint64_t scan(const struct elf_file *file, uint64_t from, const void *bytes, size_t size)
{
	_cleanup_free_ uint8_t *block = malloc(SCAN_STEP + size);
	uint64_t scanned = 0;

	for (size_t i = 0; block && i < file->layout.n_segments; i++) {
		const struct load_segment *segment = &file->layout.segments[i];

		for (uint64_t at = saturating_sub(from, segment->address);
		     at < segment->file_size && (scanned += SCAN_STEP) < SCANNED_SIZE_MAX;
		     at += SCAN_STEP) {
			ssize_t n = pread_all(file->fd, block,
					      MIN(segment->file_size - at, SCAN_STEP + size),
					      segment->offset + at);
			if (n <= 0)
				break;

			const uint8_t *found = memmem(block, (size_t)n, bytes, size);
			if (found)
				return segment->address + at + (uint64_t)(found - block);
		}
	}
	return 0;
}

struct module_search {
	const struct elf_file *file;
	const struct go_table *table;
	uint64_t last, found;
};

/* The module starts with pointers to the table and to its names. Linkers sort relocations. */
static int find_relocated_module(void *context, const struct relocation *relocation)
{
	struct module_search *search = context;

	if (!relocation_is_relative(search->file, relocation))
		return 0;
	if (relocation->addend == search->table->address)
		search->last = relocation->address;
	if (relocation->addend == search->table->address + search->table->names_offset &&
	    relocation->address == search->last + elf_word_size(search->file))
		search->found = search->last;
	return search->found != 0;
}

uint64_t go_module_find(const struct elf_file *file, const struct go_table *table)
{
	const uint64_t names = table->address + table->names_offset;
	struct module_search search = { file, table };
	size_t word = elf_word_size(file);
	uint8_t pointers[2 * sizeof(uint64_t)];

	if (elf_relocations_visit(file, find_relocated_module, &search) > 0)
		return search.found;
	memcpy(pointers, &table->address, word);
	memcpy(pointers + word, &names, word);
	return scan(file, table->address, pointers, 2 * word) ?: scan(file, 0, pointers, 2 * word);
}

/* From Go 1.26 on, and where it is relocated, only the module says where Go's code starts. */
static bool complete_from_module(const struct elf_file *file, struct go_table *table)
{
	uint64_t module = go_module_find(file, table), words[MODULE_WORDS];

	if (!module || elf_read_pointers(file, module, MODULE_WORDS, words) < 0)
		return false;
	table->size = words[MODULE_FUNCTIONS] + words[MODULE_FUNCTIONS_SIZE] - table->address;
	table->text_start = words[MODULE_TEXT];
	return true;
}

/* An external linker can merge the table into other data, where Go's own table may lie as well. */
static bool find_without_section(const struct elf_file *file, struct go_table *ret)
{
	static const uint8_t magic_end[] = { 0xff, 0xff, 0xff, 0, 0 };
	uint8_t start[8] = { 0, [6] = file->machine == EM_AARCH64 ? 4 : 1, elf_word_size(file) };

	memcpy(start + 1, magic_end, sizeof(magic_end));
	for (uint32_t magic = GO_MAGIC_1_20; magic >= GO_MAGIC_1_18; magic--) {
		uint64_t address = 0;

		start[0] = (uint8_t)magic;
		for (int i = 0; i < FALSE_TABLES_MAX &&
				(address = scan(file, address + 1, start, sizeof(start)));
		     i++)
			if (read_header(file, address, ret) && complete_from_module(file, ret))
				return true;
	}
	return false;
}

bool go_table_find(const struct elf_file *file, struct go_table *ret)
{
	const struct elf_section *section =
		elf_section_named(file, ".gopclntab")
			?: elf_section_named(file, ".data.rel.ro.gopclntab");
	struct go_table table = { 0 };
	uint64_t offset;

	if (section && read_header(file, section->header.sh_addr, &table)) {
		table.size = section->header.sh_size;
		if (!table.text_start)
			complete_from_module(file, &table);
	} else if (!file->is_go || !find_without_section(file, &table)) {
		return false;
	}
	if (table.size > file->size || table.functions_offset >= table.size ||
	    table.n_functions >= (table.size - table.functions_offset) / 8 || !table.text_start ||
	    table.text_start >= INT64_MAX ||
	    !layout_code_offset(&file->layout, table.text_start, &offset))
		return false;
	*ret = table;
	return true;
}

int go_table_load(const struct elf_file *file, struct go_table *table)
{
	_cleanup_free_ uint8_t *bytes = malloc(go_table_loaded_size(table));
	if (!bytes)
		return -ENOMEM;
	if (elf_read_at(file, table->address + table->values_offset, bytes,
			go_table_loaded_size(table)) < 0)
		return -ENOEXEC;
	table->bytes = take_ptr(&bytes);
	return 0;
}

void go_table_done(struct go_table *table)
{
	free(table->bytes);
	*table = (struct go_table){ 0 };
}

char *go_table_string(const struct elf_file *file, const struct go_table *table, uint64_t offset,
		      char *text, size_t size)
{
	size_t length = MIN(size - 1, saturating_sub(table->size, offset));

	text[elf_read_at(file, table->address + offset, text, length) < 0 ? 0 : length] = '\0';
	return text;
}

static struct cursor cursor_at(const struct go_table *table, uint64_t offset)
{
	struct cursor cursor = cursor_over(table->bytes, go_table_loaded_size(table));

	cursor_take(&cursor, offset - table->values_offset);
	return cursor;
}

static uint32_t word_at(const struct go_table *table, uint64_t offset)
{
	struct cursor cursor = cursor_at(table, offset);

	return cursor_u32(&cursor);
}

/* The one after the last function starts where that ends. */
static uint64_t function_start(const struct go_table *table, size_t index)
{
	return table->text_start + word_at(table, table->functions_offset + 8 * index);
}

bool go_function_by_index(const struct go_table *table, size_t index, struct go_function *ret)
{
	struct go_function function = { function_start(table, index),
					function_start(table, index + 1) };
	struct cursor record =
		cursor_at(table, table->functions_offset +
					 word_at(table, table->functions_offset + 8 * index + 4));

	uint64_t own_start = table->text_start + cursor_u32(&record);
	function.name = cursor_u32(&record);
	cursor_take(&record, 8);
	function.frame_sizes = cursor_u32(&record);
	function.files = cursor_u32(&record);
	function.lines = cursor_u32(&record);
	uint32_t n_tables = cursor_u32(&record);
	function.unit = cursor_u32(&record);
	cursor_take(&record, table->magic == GO_MAGIC_1_18 ? 1 : 5);
	function.flags = cursor_byte(&record);
	cursor_byte(&record);

	if (cursor_byte(&record) > INLINE_TREE && n_tables > INLINE_INDEXES) {
		cursor_take(&record, INLINE_INDEXES * sizeof(uint32_t));
		function.inline_indexes = cursor_u32(&record);
		cursor_take(&record, ((uint64_t)n_tables - INLINE_INDEXES - 1 + INLINE_TREE) *
					     sizeof(uint32_t));
		function.inline_tree = cursor_u32(&record);
		if (function.inline_tree == UINT32_MAX)
			function.inline_indexes = 0;
	}
	*ret = function;
	return !record.failed && own_start == function.start && function.start < function.end;
}

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *ret)
{
	size_t low = 0, high = table->n_functions;

	if (!table->bytes || address < function_start(table, 0) ||
	    address >= function_start(table, high))
		return false;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (function_start(table, middle) <= address)
			low = middle;
		else
			high = middle;
	}
	return go_function_by_index(table, low, ret);
}

/* A table holds pairs: a change of the value, and for how many instructions it holds. */
int64_t go_value_at(const struct go_table *table, uint32_t values, uint64_t distance)
{
	struct cursor pairs = cursor_at(table, table->values_offset + values);
	int64_t value = -1;

	for (unsigned i = 0; values && i < VALUE_CHANGES_MAX; i++) {
		uint32_t change = (uint32_t)cursor_varint(&pairs);
		uint64_t length = cursor_varint(&pairs) * table->instruction_size;

		if ((change == 0 && i > 0) || pairs.failed)
			break;
		value += change & 1 ? ~(int64_t)(change >> 1) : change >> 1;
		if (distance < length)
			return value;
		distance -= length;
	}
	return -1;
}
