/*
 * /proc/kallsyms has lines of "ADDRESS TYPE NAME", with "\t[MODULE]" where there is one. It gives
 * no sizes, but every symbol, so that each ends where the next of its module begins.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/hashset.h"
#include "base/io.h"
#include "symbols/extract.h"
#include "symbols/source.h"

#define LINE_SIZE_MAX 1024
#define NAMES_PER_WRITE (64 * KIB)
#define FUNCTION_SIZE_MAX MIB

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(XXH3_state_t *, XXH3_freeState)

struct kallsyms_line {
	uint64_t address;
	char type;
	const char *name, *module;
};

static bool parse_line(char *text, struct kallsyms_line *line)
{
	char *rest;

	line->address = strtoull(text, &rest, 16);
	if (line->address == 0 || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return false;
	line->type = rest[1];
	rest += 3;
	line->name = strsep(&rest, "\t\n");
	line->module = rest ? strsep(&rest, "\n") : "";

	/* Programs and trampolines come and go, so the recorder names those itself. */
	return strcmp(line->module, "[bpf]") != 0 && strncmp(line->module, "[__builtin__", 12) != 0;
}

static bool is_function(const struct kallsyms_line *line)
{
	return strchr("tTwW", line->type) && strcmp(line->name, "_etext") != 0 &&
	       strcmp(line->name, "_einittext") != 0;
}

static int compare_addresses(const void *a, const void *b)
{
	const struct raw_symbol *x = a, *y = b;

	return COMPARE(x->address, y->address);
}

/* On entry each symbol's size stands for its module. Only functions are kept. */
static void work_out_sizes(struct symbol_source *source)
{
	struct raw_symbol *symbols = source->listed.items;
	size_t n = source->listed.n, kept = 0;

	/* The kernel's own symbols are in order; only modules upset that. */
	for (size_t i = 1; i < n; i++) {
		if (symbols[i].address < symbols[i - 1].address) {
			qsort(symbols, n, sizeof(*symbols), compare_addresses);
			break;
		}
	}
	for (size_t i = 0, next = 0; i < n; i++) {
		struct raw_symbol symbol = symbols[i];

		while (next < n && symbols[next].address <= symbol.address)
			next++;
		uint64_t size = next < n ? symbols[next].address - symbol.address : UINT64_MAX;
		/* The last function of a module has at least the rest of its page to itself. */
		if (size > FUNCTION_SIZE_MAX || symbols[next].size != symbol.size ||
		    (symbol.size && symbols[next].is_data))
			size = MIN(size, align_up(symbol.address + 1, 4096) - symbol.address);
		symbol.size = (uint32_t)size;
		if (!symbol.is_data && size > 0 && size <= UINT64_MAX - symbol.address)
			symbols[kept++] = symbol;
	}
	source->listed.n = kept;
}

static int write_names(struct symbol_source *source, struct buffer *names)
{
	int r = names->failed ? -ENOMEM : write_all(source->fd, names->data, names->size);

	source->strings_size += names->size;
	names->size = 0;
	return r;
}

static int add_line(struct kernel_symbols *symbols, const struct kallsyms_line *line,
		    struct buffer *names)
{
	struct symbol_source *source = symbols->source;
	size_t module_size = strlen(line->module);
	struct raw_symbol symbol = {
		.address = line->address,
		.size = module_size ? (uint32_t)hash_bytes(line->module, module_size, 0) | 1 : 0,
		.name = (uint32_t)(source->strings_size + names->size),
		.is_data = !is_function(line),
	};

	if (strcmp(line->name, "_stext") == 0)
		symbols->text_start = line->address;
	if (strcmp(line->name, "_etext") == 0)
		symbols->text_end = line->address;
	if (source->listed.n == LISTED_SYMBOLS_MAX)
		return -EFBIG;
	if (array_push(&source->listed, symbol) < 0)
		return -ENOMEM;
	if (!symbol.is_data)
		buffer_append(names, line->name, strlen(line->name) + 1);
	return names->size < NAMES_PER_WRITE ? 0 : write_names(source, names);
}

static int read_lines(FILE *stream, struct kernel_symbols *symbols)
{
	_cleanup_(XXH3_freeStatep) XXH3_state_t *hash = XXH3_createState();
	_cleanup_(buffer_done) struct buffer names = { 0 };
	char text[LINE_SIZE_MAX];

	if (!hash)
		return -ENOMEM;
	XXH3_128bits_reset(hash);
	while (fgets(text, sizeof(text), stream)) {
		size_t size = strlen(text);
		struct kallsyms_line line;

		if (!parse_line(text, &line))
			continue;
		XXH3_128bits_update(hash, text, size);
		int r = add_line(symbols, &line, &names);
		if (r < 0)
			return r;
	}
	if (ferror(stream))
		return -EIO;
	XXH128_canonicalFromHash((XXH128_canonical_t *)symbols->object.hash,
				 XXH3_128bits_digest(hash));
	return write_names(symbols->source, &names);
}

int kernel_symbols_read(int fd, struct kernel_symbols *symbols)
{
	_cleanup_close_ int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	_cleanup_(fclosep) FILE *stream = copy < 0 ? NULL : fdopen(copy, "r");
	if (!stream)
		return -errno;
	take_fd(&copy);

	symbols->source = calloc(1, sizeof(*symbols->source));
	if (!symbols->source)
		return -ENOMEM;
	symbols->source->fd = memfd_create("kallsyms", MFD_CLOEXEC);
	if (symbols->source->fd < 0)
		return -errno;

	int r = read_lines(stream, symbols);
	if (r < 0)
		return r;
	if (symbols->source->listed.n == 0)
		return -ENODATA;
	work_out_sizes(symbols->source);
	return 0;
}

void kernel_symbols_done(struct kernel_symbols *symbols)
{
	if (!symbols->source)
		return;
	closep(&symbols->source->fd);
	symbol_source_done(symbols->source);
	free(take_ptr(&symbols->source));
}
