/*
 * Assemblers leave symbols without a size. Such a function reaches to the end of the unwind entry
 * that holds it, and no further than the next symbol. With neither to go by, it keeps one byte.
 */
#include "base/io.h"
#include "symbols/source.h"

#define LABEL_NAME_MAX 256

struct sizeless {
	struct raw_symbol symbol;
	uint64_t covered_until; /* By symbols with a size that start after the one before. */
	uint64_t next_start;	/* Of a symbol with a size, before the one that follows. */
};

struct sizing {
	const struct symbol_source *sources;
	const struct eh_frame *frames;
	uint8_t visiting;
	ARRAY(struct sizeless) list;
};

static void sizing_done(struct sizing *sizing)
{
	free(sizing->list.items);
}

static bool find_unwind_entry(const struct sizing *sizing, uint64_t address, struct eh_entry *ret,
			      uint64_t *ret_next)
{
	return eh_frame_find(sizing->frames, address, ret, ret_next) && address < ret->end;
}

/* NASM calls a label "function.label", and Arm's tools mark code with "$x". */
static bool is_label(const struct sizing *sizing, const struct raw_symbol *symbol)
{
	const struct symbol_source *source = &sizing->sources[sizing->visiting];
	char name[LABEL_NAME_MAX + 1] = "";
	struct eh_entry entry;
	uint64_t next;

	if (!symbol->may_be_label)
		return false;
	if (find_unwind_entry(sizing, symbol->address, &entry, &next))
		return entry.start != symbol->address;
	pread_all(source->fd, name, LABEL_NAME_MAX, source->strings_offset + symbol->name);
	return !name[0] || strpbrk(name, ".$");
}

static int collect(void *context, const struct raw_symbol *symbol)
{
	struct sizing *sizing = context;
	struct sizeless found = { *symbol, .next_start = UINT64_MAX };

	found.symbol.source = sizing->visiting;
	return symbol->has_no_size && sizing->list.n < LISTED_SYMBOLS_MAX &&
			       !is_label(sizing, symbol)
		       ? array_push(&sizing->list, found)
		       : 0;
}

static int note_bounds(void *context, const struct raw_symbol *symbol)
{
	struct sizing *sizing = context;
	struct sizeless *list = sizing->list.items;
	size_t low = 0, high = sizing->list.n;

	if (symbol->has_no_size)
		return 0;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (list[middle].symbol.address < symbol->address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low > 0)
		list[low - 1].next_start = MIN(list[low - 1].next_start, symbol->address);
	if (low < sizing->list.n)
		list[low].covered_until =
			MAX(list[low].covered_until, symbol->address + symbol->size);
	return 0;
}

static int visit_all(struct sizing *sizing, size_t n, symbol_visitor visit)
{
	int r = 0;

	for (sizing->visiting = 0; r == 0 && sizing->visiting < n; sizing->visiting++)
		r = symbol_source_visit(&sizing->sources[sizing->visiting], visit, sizing);
	return r;
}

static int compare_addresses(const void *a, const void *b)
{
	const struct sizeless *x = a, *y = b;

	return COMPARE(x->symbol.address, y->symbol.address);
}

int symbol_sources_add_sizes(struct symbol_source *sources, size_t n, const struct eh_frame *frames,
			     bool has_every_symbol)
{
	_cleanup_(sizing_done) struct sizing sizing = { sources, frames };

	int r = visit_all(&sizing, n, collect);
	if (r < 0 || sizing.list.n == 0)
		return r;
	array_sort(&sizing.list, compare_addresses);
	r = visit_all(&sizing, n, note_bounds);

	struct sizeless *list = sizing.list.items;
	for (size_t i = sizing.list.n - 1; i-- > 0;) {
		bool is_alias = list[i].symbol.address == list[i + 1].symbol.address;

		list[i].next_start = MIN(list[i].next_start, is_alias ? list[i + 1].next_start
								      : list[i + 1].symbol.address);
	}

	uint64_t covered_until = 0;
	for (size_t i = 0; r == 0 && i < sizing.list.n; i++) {
		struct raw_symbol symbol = list[i].symbol;
		struct eh_entry entry;
		uint64_t end;

		covered_until = MAX(covered_until, list[i].covered_until);
		if (symbol.address < covered_until)
			continue;
		if (find_unwind_entry(&sizing, symbol.address, &entry, &end))
			end = entry.end;
		else if (!has_every_symbol)
			end = symbol.address + 1;
		symbol.size =
			(uint32_t)MIN(symbol.size, MIN(end, list[i].next_start) - symbol.address);
		symbol.has_no_size = false;
		r = array_push(&sources[symbol.source].listed, symbol);
	}
	return r;
}
