/* Puts the symbols of several sources in order, picks among aliases, and takes nesting apart. */
#include <string.h>

#include "base/clock.h"
#include "base/hashset.h"
#include "base/io.h"
#include "symbols/source.h"

#define BATCH_SYMBOLS (256 * KIB)
#define SAMPLE_SYMBOLS 63
#define NESTING_MAX 8
#define SUFFIX_MAX 8

/* String tables are in no useful order, but neighbours in memory are often neighbours there. */
#define STRING_BLOCK_SIZE 1024
#define STRING_BLOCKS 256

struct string_block {
	const struct symbol_source *source;
	uint64_t offset;
	size_t size;
	char bytes[STRING_BLOCK_SIZE];
};

struct named_symbol {
	struct raw_symbol raw;
	char name[SYMBOL_NAME_MAX + 1];
};

struct merge {
	const struct symbol_source *sources;
	struct entry_writer *writer;

	/* The symbols above @floor, up to @ceiling if they do not all fit. */
	ARRAY(struct raw_symbol) batch;
	struct raw_symbol floor, ceiling;
	uint8_t visiting;
	bool has_ceiling;

	/* The symbols that cover @written_until, outermost first. */
	struct named_symbol open[NESTING_MAX];
	size_t depth;
	uint64_t written_until;

	struct string_block blocks[STRING_BLOCKS];
};

/* An outer symbol comes before those inside it. A zeroed one comes before all. */
static int compare_symbols(const void *first, const void *second)
{
	const struct raw_symbol *a = first, *b = second;
	int order = COMPARE(a->address, b->address) ?: COMPARE(b->size - 1, a->size - 1);

	return order ?: COMPARE(a->source, b->source) ?: COMPARE(a->name, b->name);
}

/* For the kernel's and Go's symbols, which are nearly in order. Gives up on others. */
static bool sort_by_insertion(struct raw_symbol *symbols, size_t n)
{
	size_t moves = 0;

	for (size_t i = 1; i < n && moves < n; i++) {
		struct raw_symbol rising = symbols[i];
		size_t at = i;

		for (; at > 0 && compare_symbols(&rising, &symbols[at - 1]) < 0; at--, moves++)
			symbols[at] = symbols[at - 1];
		symbols[at] = rising;
	}
	return moves < n;
}

/* Leaves about the upper half for a later pass. The sample is random, so no file can skew it. */
static void lower_ceiling(struct merge *merge)
{
	struct raw_symbol *symbols = merge->batch.items, sample[SAMPLE_SYMBOLS];
	uint64_t seed = clock_now();
	size_t kept = 0;

	for (size_t i = 0; i < SAMPLE_SYMBOLS; i++)
		sample[i] = symbols[hash_bytes(&i, sizeof(i), seed) % merge->batch.n];
	qsort(sample, SAMPLE_SYMBOLS, sizeof(*sample), compare_symbols);
	merge->ceiling = sample[SAMPLE_SYMBOLS / 2];
	merge->has_ceiling = true;

	for (size_t i = 0; i < merge->batch.n; i++)
		if (compare_symbols(&symbols[i], &merge->ceiling) < 0)
			symbols[kept++] = symbols[i];
	symbols[kept++] = merge->ceiling;
	merge->batch.n = kept;
}

static int offer(void *context, const struct raw_symbol *offered)
{
	struct merge *merge = context;
	struct raw_symbol symbol = *offered;

	symbol.source = merge->visiting;
	if (symbol.has_no_size || compare_symbols(&symbol, &merge->floor) <= 0 ||
	    (merge->has_ceiling && compare_symbols(&symbol, &merge->ceiling) >= 0))
		return 0;
	if (array_push(&merge->batch, symbol) < 0)
		return -ENOMEM;
	while (merge->batch.n == BATCH_SYMBOLS)
		lower_ceiling(merge);
	return 0;
}

static int load_block(struct merge *merge, const struct symbol_source *source, uint64_t offset,
		      const struct string_block **ret)
{
	uint64_t number = offset / STRING_BLOCK_SIZE;
	struct string_block *block = &merge->blocks[number % STRING_BLOCKS];

	offset = number * STRING_BLOCK_SIZE;
	if (block->source != source || block->offset != offset) {
		size_t size = MIN(source->strings_size - offset, STRING_BLOCK_SIZE);
		ssize_t n =
			pread_all(source->fd, block->bytes, size, source->strings_offset + offset);

		if (n != (ssize_t)size)
			return n < 0 ? (int)n : -ENOEXEC;
		block->source = source;
		block->offset = offset;
		block->size = size;
	}
	*ret = block;
	return 0;
}

/* A name that does not end inside its table comes out empty. */
static int read_name(struct merge *merge, struct named_symbol *symbol)
{
	const struct symbol_source *source = &merge->sources[symbol->raw.source];
	const size_t limit = SYMBOL_NAME_MAX - SUFFIX_MAX;
	size_t size = 0;

	for (bool ended = false; !ended && size < limit;) {
		uint64_t offset = (uint64_t)symbol->raw.name + size;
		const struct string_block *block = NULL;

		if (offset >= source->strings_size) {
			size = 0;
			break;
		}
		int r = load_block(merge, source, offset, &block);
		if (!block)
			return r;

		const char *part = block->bytes + (offset - block->offset);
		size_t room = MIN(block->size - (offset - block->offset), limit - size);
		size_t n = strnlen(part, room);
		memcpy(symbol->name + size, part, n);
		size += n;
		ended = n < room;
	}
	symbol->name[size] = '\0';

	/* A .symtab spells out symbol versions: memcpy@@GLIBC_2.14. */
	char *end = source->table || source->suffix ? strchrnul(symbol->name, '@')
						    : symbol->name + size;
	*end = '\0';
	if (source->suffix && end > symbol->name)
		strncat(end, source->suffix, SUFFIX_MAX);
	return 0;
}

/* The name that a programmer would call: malloc, not __libc_malloc. */
static bool is_better_alias(const struct named_symbol *a, const struct named_symbol *b)
{
	size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");
	size_t a_size = strlen(a->name), b_size = strlen(b->name);

	if ((a->raw.rank == RANK_LOCAL) != (b->raw.rank == RANK_LOCAL))
		return b->raw.rank == RANK_LOCAL;
	if (a_underscores != b_underscores)
		return a_underscores < b_underscores;
	if (a->raw.rank != b->raw.rank)
		return a->raw.rank < b->raw.rank;
	return a_size != b_size ? a_size < b_size : strcmp(a->name, b->name) < 0;
}

/* Writes what the open symbols cover below @address, and closes those that end there. */
static int write_until(struct merge *merge, uint64_t address)
{
	while (merge->depth > 0) {
		const struct named_symbol *inner = &merge->open[merge->depth - 1];
		uint64_t end = inner->raw.address + inner->raw.size, until = MIN(end, address);

		if (merge->written_until < until) {
			struct named_range range = {
				.start = merge->written_until,
				.size = until - merge->written_until,
				.skipped = merge->written_until - inner->raw.address,
				.name = inner->name,
				.is_data = inner->raw.is_data,
			};
			int r = entry_writer_add(merge->writer, &range);
			if (r < 0)
				return r;
			merge->written_until = until;
		}
		if (end > address)
			break;
		merge->depth--;
	}
	merge->written_until = address;
	return 0;
}

static int add_symbol(struct merge *merge, const struct raw_symbol *raw)
{
	struct named_symbol symbol;

	symbol.raw = *raw;
	symbol.name[0] = '\0';
	int r = raw->is_unnamed ? 0 : read_name(merge, &symbol);
	if (r < 0 || (!symbol.name[0] && !raw->is_unnamed))
		return r;
	r = write_until(merge, raw->address);
	if (r < 0)
		return r;

	struct named_symbol *inner = merge->depth ? &merge->open[merge->depth - 1] : NULL;
	if (inner && raw->is_unnamed)
		return 0;
	if (inner && inner->raw.address == raw->address && inner->raw.size == raw->size) {
		if (!inner->raw.is_unnamed && !is_better_alias(&symbol, inner))
			return 0;
	} else if (merge->depth < NESTING_MAX) {
		inner = &merge->open[merge->depth++];
	}
	if (inner) {
		inner->raw = *raw;
		memcpy(inner->name, symbol.name, strlen(symbol.name) + 1);
	}
	return 0;
}

static int write_batch(struct merge *merge, size_t n_sources)
{
	int r = 0;

	merge->batch.n = 0;
	merge->has_ceiling = false;
	for (merge->visiting = 0; merge->visiting < n_sources && r == 0; merge->visiting++)
		r = symbol_source_visit(&merge->sources[merge->visiting], offer, merge);

	if (merge->batch.n > 0 && !sort_by_insertion(merge->batch.items, merge->batch.n))
		qsort(merge->batch.items, merge->batch.n, sizeof(struct raw_symbol),
		      compare_symbols);
	for (size_t i = 0; i < merge->batch.n && r == 0; i++) {
		merge->floor = merge->batch.items[i];
		r = add_symbol(merge, &merge->floor);
	}
	return r;
}

int symbol_sources_write(const struct symbol_source *sources, size_t n, struct entry_writer *writer)
{
	_cleanup_free_ struct merge *merge = calloc(1, sizeof(*merge));
	int r;

	if (!merge)
		return -ENOMEM;
	merge->sources = sources;
	merge->writer = writer;
	do
		r = write_batch(merge, n);
	while (r == 0 && merge->has_ceiling);
	free(merge->batch.items);
	return r < 0 ? r : write_until(merge, UINT64_MAX);
}
