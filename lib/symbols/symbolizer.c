#include "symbols/symbolizer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hashset.h"
#include "symbols/demangle.h"
#include "symbols/elf-open.h"
#include "symbols/extract.h"
#include "symbols/line-lookup.h"
#include "symbols/store.h"

/* What is known of one content. */
struct symbol_table {
	uint8_t hash[CONTENT_HASH_SIZE];
	struct entry *stored, *found; /* From the store and from the finder. Each may be NULL. */
	struct line_lookup lines;
	bool loaded, finder_failed;
	uint64_t last_use;
};

#define RUNTIME_NAME_MAX 32
#define INFERRED_SUFFIX " [inferred]"

struct symbolizer {
	int dir_fd;
	const struct debug_finder *finder; /* May be NULL. */
	struct confinement confinement;
	bool omits_inlines;
	struct hashset tables;
	size_t memory, cache_size;
	uint64_t uses;
	struct buffer name, line_text, inlined_names;
	char runtime_label[RUNTIME_NAME_MAX + sizeof("[]")];
};

enum address_kind {
	ADDRESS_IN_FILE,
	ADDRESS_IN_IMAGE,
	ADDRESS_ABSOLUTE,
};

int symbolizer_open(const char *dir, struct symbolizer **ret, struct mmapd_error *err)
{
	_cleanup_close_ int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, errno, "cannot open %s: %m", dir);

	struct symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
	if (!symbolizer)
		return error_no_memory(err);
	symbolizer->dir_fd = take_fd(&fd);
	symbolizer->cache_size = SYMBOLIZER_CACHE_SIZE;
	*ret = symbolizer;
	return 0;
}

static void unload_table(struct symbol_table *table)
{
	entry_free(take_ptr(&table->stored));
	entry_free(take_ptr(&table->found));
	line_lookup_done(&table->lines);
	table->loaded = false;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	struct symbol_table *table;

	if (!symbolizer)
		return;
	HASHSET_FOREACH(&symbolizer->tables, table) {
		unload_table(table);
		free(table);
	}
	hashset_done(&symbolizer->tables);
	buffer_done(&symbolizer->name);
	buffer_done(&symbolizer->line_text);
	buffer_done(&symbolizer->inlined_names);
	close(symbolizer->dir_fd);
	free(symbolizer);
}

void symbolizer_set_cache_size(struct symbolizer *symbolizer, size_t bytes)
{
	symbolizer->cache_size = bytes;
}

void symbolizer_set_finder(struct symbolizer *symbolizer, const struct debug_finder *finder,
			   uint64_t memory)
{
	symbolizer->finder = finder;
	symbolizer->confinement =
		(struct confinement){ memory, LINE_READER_SECONDS, .leaves_root = true };
}

void symbolizer_omit_inlines(struct symbolizer *symbolizer)
{
	symbolizer->omits_inlines = true;
}

bool symbolizer_omits_inlines(const struct symbolizer *symbolizer)
{
	return symbolizer->omits_inlines;
}

/* Makes an entry from what the finder has, to be asked where @stored, if any, has no name. */
static int find_entry(const struct symbolizer *symbolizer, const struct object *object,
		      const struct entry *stored, struct entry **ret)
{
	_cleanup_(elf_file_done) struct elf_file file = { 0 };
	_cleanup_(debug_file_done) struct debug_file debug = { 0 };
	_cleanup_(buffer_done) struct buffer bytes = { 0 };
	const struct debug_finder *finder = symbolizer->finder;
	_cleanup_close_ int fd = -1;
	const char *problem;

	if (stored) {
		file.layout = *entry_layout(stored);
		file.build_id_size = object->build_id_size;
		memcpy(file.build_id, object->build_id, object->build_id_size);
	} else {
		/* A debug file would not do: objcopy changes the offsets in its program headers. */
		fd = finder->fetch ? finder->fetch(finder->context, WANT_EXECUTABLE,
						   object->build_id, object->build_id_size)
				   : -1;
		if (fd < 0 || elf_file_open(fd, &file) < 0 ||
		    !elf_file_has_build_id(&file, object->build_id, object->build_id_size))
			return -ENOENT;
	}
	if (!extract_is_self_contained(&file) &&
	    !debug_file_adopt(&file,
			      debug_finder_open(finder, object->build_id, object->build_id_size),
			      &debug) &&
	    stored)
		return -ENOENT;

	int r = extract_elf(&file, &debug, object, entry_output_to_buffer(&bytes));
	return r < 0 ? r : entry_open(&bytes, ret, &problem);
}

static size_t table_memory(const struct symbol_table *table)
{
	return (table->stored ? entry_memory(table->stored) : 0) +
	       (table->found ? entry_memory(table->found) : 0) + line_lookup_memory(&table->lines);
}

static int load_table(struct symbolizer *symbolizer, const struct object *object,
		      struct symbol_table *table)
{
	const char *problem;

	int r = store_load(symbolizer->dir_fd, store_path(object).text, &table->stored, &problem);
	if (r != -ENOMEM && symbolizer->finder && object->build_id_size && !table->finder_failed &&
	    !(table->stored && entry_is_full(table->stored))) {
		r = find_entry(symbolizer, object, table->stored, &table->found);
		table->finder_failed = r < 0;
	}
	table->loaded = true;
	symbolizer->memory += table_memory(table);
	return r == -ENOMEM ? r : 0;
}

static void trim_cache(struct symbolizer *symbolizer, const struct symbol_table *spared)
{
	while (symbolizer->memory > symbolizer->cache_size) {
		struct symbol_table *table, *oldest = NULL;

		HASHSET_FOREACH(&symbolizer->tables, table)
			if (table != spared && table_memory(table) > 0 &&
			    (!oldest || table->last_use < oldest->last_use))
				oldest = table;
		if (!oldest)
			return;
		symbolizer->memory -= table_memory(oldest);
		unload_table(oldest);
	}
}

static bool table_matches(const void *item, const void *key)
{
	const struct symbol_table *table = item;

	return memcmp(table->hash, key, CONTENT_HASH_SIZE) == 0;
}

static struct symbol_table *get_table(struct symbolizer *symbolizer, const struct object *object)
{
	uint64_t key = hash_bytes(object->hash, CONTENT_HASH_SIZE, 0);

	struct symbol_table *table =
		hashset_find(&symbolizer->tables, key, table_matches, object->hash);
	if (!table) {
		table = calloc(1, sizeof(*table));
		if (!table || hashset_add(&symbolizer->tables, key, table) < 0) {
			free(table);
			return NULL;
		}
		memcpy(table->hash, object->hash, CONTENT_HASH_SIZE);
	}
	table->last_use = ++symbolizer->uses;
	if (!table->loaded && load_table(symbolizer, object, table) < 0)
		return NULL;
	trim_cache(symbolizer, table);
	return table;
}

static bool link_address(const struct entry *entry, enum address_kind kind, uint64_t *address)
{
	if (kind == ADDRESS_IN_IMAGE)
		*address += entry_layout(entry)->base;
	return kind != ADDRESS_IN_FILE || layout_address(entry_layout(entry), *address, address);
}

static int name_in_entry(struct symbolizer *symbolizer, struct entry *entry, enum address_kind kind,
			 uint64_t address, struct symbol *symbol)
{
	const struct named_range *range;

	if (!entry || symbol->name || !link_address(entry, kind, &address))
		return 0;

	size_t memory = entry_memory(entry);
	if (saturating_sub(memory, entry_packed_size(entry)) > symbolizer->cache_size / 2)
		entry_repack(entry);
	int r = entry_find(entry, address, &range);
	symbolizer->memory += entry_memory(entry) - memory;
	if (range && !range->name[0])
		symbol->unnamed_offset = range->skipped + (address - range->start);
	if (!range || !range->name[0])
		return r;

	symbolizer->name.size = 0;
	buffer_put_demangled(&symbolizer->name, range->name);
	symbol->name = buffer_string(&symbolizer->name);
	if (!symbol->name) {
		buffer_done(&symbolizer->name);
		return -ENOMEM;
	}
	symbol->offset = range->skipped + (address - range->start);
	return 0;
}

static int name_in_file(struct symbolizer *symbolizer, const struct file *file,
			enum address_kind kind, uint64_t address, struct symbol *symbol)
{
	if (!file || !file->object)
		return 0;

	struct symbol_table *table = get_table(symbolizer, file->object);
	if (!table)
		return -ENOMEM;
	/* The stored entry has the names of the PLT, which a debug file lacks. */
	int r = name_in_entry(symbolizer, table->found, kind, address, symbol);
	return r < 0 ? r : name_in_entry(symbolizer, table->stored, kind, address, symbol);
}

static const char *object_name(const struct file *file)
{
	if (!file)
		return "[anon]";

	const char *slash = strrchr(file->path->bytes, '/');
	return slash ? slash + 1 : file->path->bytes;
}

int symbolizer_lookup_image(struct symbolizer *symbolizer, const struct file *file,
			    uint64_t distance, struct symbol *ret)
{
	*ret = (struct symbol){ .object = object_name(file) };
	return name_in_file(symbolizer, file, ADDRESS_IN_IMAGE, distance, ret);
}

int symbolizer_lookup(struct symbolizer *symbolizer, const struct frame *frame, struct symbol *ret)
{
	const struct file *file = frame->file;

	switch (frame->kind) {
	case FRAME_FILE:
		*ret = (struct symbol){ .object = object_name(file) };
		return name_in_file(symbolizer, file, ADDRESS_IN_FILE, frame->address, ret);
	case FRAME_INFERRED:
		*ret = (struct symbol){ .object = object_name(file), .inferred = true };
		return name_in_file(symbolizer, file, ADDRESS_IN_IMAGE, frame->address, ret);
	case FRAME_KERNEL:
		*ret = (struct symbol){ .object = "[kernel]" };
		return name_in_file(symbolizer, file, ADDRESS_ABSOLUTE, frame->address, ret);
	case FRAME_SYMBOLIC:
		snprintf(symbolizer->runtime_label, sizeof(symbolizer->runtime_label), "[%.*s]",
			 RUNTIME_NAME_MAX, frame->function->runtime->bytes);
		*ret = (struct symbol){ .name = frame->function->name->bytes,
					.object = frame->function->runtime->size
							  ? symbolizer->runtime_label
							  : "" };
		return 0;
	default:
		*ret = (struct symbol){ .object = "[anon]" };
		return 0;
	}
}

int symbolizer_display_name(struct symbolizer *symbolizer, const struct frame *frame,
			    struct buffer *name)
{
	struct symbol symbol;

	int r = symbolizer_lookup(symbolizer, frame, &symbol);
	if (r < 0)
		return r;
	if (symbol.name)
		buffer_puts(name, symbol.name);
	else
		buffer_printf(name, "%s+0x%" PRIx64, symbol.object,
			      frame->address - symbol.unnamed_offset);
	if (symbol.inferred)
		buffer_puts(name, INFERRED_SUFFIX);
	return name->failed ? -ENOMEM : 0;
}

static bool may_have_lines(const struct frame *frame)
{
	return (frame->kind == FRAME_FILE || frame->kind == FRAME_INFERRED) && frame->file &&
	       frame->file->object;
}

static bool address_of(const struct symbol_table *table, const struct frame *frame, uint64_t *ret)
{
	const struct entry *entry = table->stored ?: table->found;

	*ret = frame->address;
	return entry &&
	       link_address(entry, frame->kind == FRAME_FILE ? ADDRESS_IN_FILE : ADDRESS_IN_IMAGE,
			    ret);
}

int symbolizer_prepare_lines(struct symbolizer *symbolizer, const struct frame *const *frames,
			     size_t n)
{
	const struct line_places places = { symbolizer->dir_fd, symbolizer->finder,
					    &symbolizer->confinement };
	size_t n_addresses = 0;

	if (n == 0 || !may_have_lines(frames[0]))
		return 0;

	struct symbol_table *table = get_table(symbolizer, frames[0]->file->object);
	_cleanup_free_ uint64_t *addresses = calloc(n, sizeof(*addresses));
	if (!table || !addresses)
		return -ENOMEM;
	for (size_t i = 0; i < n; i++)
		n_addresses += address_of(table, frames[i], &addresses[n_addresses]);

	size_t memory = table_memory(table);
	int r = line_lookup_prepare(&table->lines, frames[0]->file, &places, addresses,
				    n_addresses);
	symbolizer->memory += table_memory(table) - memory;
	return r;
}

static int show_functions(struct symbolizer *symbolizer, const struct frame *frame,
			  struct source_line *lines, size_t n)
{
	struct buffer *names = &symbolizer->inlined_names;

	names->size = 0;
	for (size_t i = 0; i < n; i++) {
		buffer_put_demangled(names, lines[i].function);
		buffer_puts(names, frame->kind == FRAME_INFERRED ? INFERRED_SUFFIX : "");
		buffer_put_byte(names, '\0');
	}
	if (names->failed)
		return -ENOMEM;
	for (size_t i = 0, at = 0; i < n; at += strlen(lines[i++].function) + 1)
		lines[i].function = (const char *)names->data + at;
	return (int)n;
}

int symbolizer_lines(struct symbolizer *symbolizer, const struct frame *frame,
		     struct source_line ret[SOURCE_LINES_MAX])
{
	const char *text = NULL;
	uint64_t address;

	if (frame->kind == FRAME_SYMBOLIC) {
		ret[0] = (struct source_line){ "", frame->function->source->bytes,
					       (uint32_t)frame->address };
		return 1;
	}
	if (!may_have_lines(frame))
		return 0;

	struct symbol_table *table = get_table(symbolizer, frame->file->object);
	if (!table)
		return -ENOMEM;
	size_t memory = table_memory(table);
	int r = address_of(table, frame, &address) ? line_lookup_find(&table->lines, address, &text)
						   : 0;
	symbolizer->memory += table_memory(table) - memory;
	if (!text)
		return r;

	symbolizer->line_text.size = 0;
	buffer_puts(&symbolizer->line_text, text);
	if (!buffer_string(&symbolizer->line_text))
		return -ENOMEM;
	size_t n = line_text_parse((char *)symbolizer->line_text.data, ret);
	if (n > 1 && symbolizer->omits_inlines) {
		ret[0] = ret[n - 1];
		n = 1;
	}
	return show_functions(symbolizer, frame, ret, n);
}

const char *object_build_id_hex(const struct object *object, char hex[BUILD_ID_HEX_SIZE])
{
	if (!object || object->build_id_size == 0)
		return NULL;
	for (size_t i = 0; i < object->build_id_size; i++)
		snprintf(hex + 2 * i, 3, "%02x", object->build_id[i]);
	return hex;
}
