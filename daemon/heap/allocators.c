#include "heap/allocators.h"

#include <string.h>

#include "base/io.h"
#include "heap/prologue.h"
#include "symbols/source.h"

#define STRINGS_SIZE_MAX (256 * MIB)

#ifdef __x86_64__
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

/* jemalloc, also as Rust links it; tcmalloc; mimalloc. */
static const char *const prefixes[] = { "je_", "_rjem_", "tc_", "mi_" };

static const struct {
	const char *name;
	enum heap_function function;
} known_functions[] = {
	{ "free", HEAP_FREE },
	{ "free_sized", HEAP_FREE },
	{ "free_aligned_sized", HEAP_FREE },
	{ "dallocx", HEAP_FREE },
	{ "sdallocx", HEAP_FREE },
	{ "malloc", HEAP_MALLOC },
	{ "mallocx", HEAP_MALLOC },
	{ "valloc", HEAP_MALLOC },
	{ "pvalloc", HEAP_MALLOC },
	{ "calloc", HEAP_CALLOC },
	{ "realloc", HEAP_REALLOC },
	{ "rallocx", HEAP_REALLOC },
	{ "memalign", HEAP_MEMALIGN },
	{ "aligned_alloc", HEAP_MEMALIGN },
	{ "posix_memalign", HEAP_POSIX_MEMALIGN },
};

#define OPERATOR_RANK ARRAY_SIZE(known_functions)

struct found_function {
	uint64_t address;
	uint32_t size;
	enum heap_function function;
	size_t rank; /* In known_functions. Operators come after those. */
};

struct site_search {
	const struct elf_file *file;
	const char *strings;
	size_t strings_size;
	ARRAY(struct found_function) found;
	bool has_own_operators; /* Else new and delete call malloc and free, and need no probes. */
};

static bool has_prefix(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* The global ones, of every overload but placement. */
static bool is_operator(const char *name, enum heap_function *ret)
{
	bool is_new = has_prefix(name, "_Znwm") || has_prefix(name, "_Znam");

	if (!is_new && !has_prefix(name, "_ZdlPv") && !has_prefix(name, "_ZdaPv"))
		return false;
	const char *rest = name + strlen(is_new ? "_Znwm" : "_ZdlPv");
	rest += !is_new && *rest == 'm';
	rest += has_prefix(rest, "St11align_val_t") ? strlen("St11align_val_t") : 0;
	*ret = is_new ? HEAP_NEW : HEAP_FREE;
	return !*rest || strcmp(rest, "RKSt9nothrow_t") == 0;
}

static int visit_symbol(void *context, const struct raw_symbol *symbol)
{
	struct site_search *search = context;
	struct found_function found = { symbol->address, symbol->has_no_size ? 1 : symbol->size,
					.rank = OPERATOR_RANK };

	if (symbol->is_data || symbol->name >= search->strings_size)
		return 0;

	const char *name = search->strings + symbol->name;
	if (is_operator(name, &found.function))
		return array_push(&search->found, found);

	search->has_own_operators |= strcmp(name, "tc_malloc") == 0 ||
				     strcmp(name, "mi_malloc") == 0 || strcmp(name, "mallocx") == 0;
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		name += has_prefix(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
	for (size_t i = 0; i < ARRAY_SIZE(known_functions); i++) {
		found.function = known_functions[i].function;
		found.rank = i;
		if (strcmp(name, known_functions[i].name) == 0)
			return array_push(&search->found, found);
	}
	return 0;
}

static int search_table(struct site_search *search, uint32_t section_type)
{
	_cleanup_(symbol_source_done) struct symbol_source source = { 0 };

	symbol_source_from_table(search->file, section_type, &source);
	if (!source.table || source.strings_size > STRINGS_SIZE_MAX)
		return 0;

	_cleanup_free_ char *strings = calloc(source.strings_size + 1, 1);
	if (!strings)
		return -ENOMEM;
	pread_all(source.fd, strings, source.strings_size, source.strings_offset);
	search->strings = strings;
	search->strings_size = source.strings_size;
	return symbol_source_visit(&source, visit_symbol, search) == -ENOMEM ? -ENOMEM : 0;
}

static unsigned arguments_used(enum heap_function function)
{
	return function == HEAP_POSIX_MEMALIGN ? 3 : function >= HEAP_CALLOC ? 2 : 1;
}

static void add_site(const struct elf_file *file, const struct found_function *found,
		     const struct probe_costs *costs, struct heap_sites *sites)
{
	uint8_t code[PROLOGUE_SIZE_MAX];
	uint64_t offset;
	size_t skipped;

	if (sites->n == HEAP_SITES_MAX ||
	    !layout_code_offset(&file->layout, found->address, &offset))
		return;

	ssize_t size = pread_all(file->fd, code, MIN(sizeof(code), found->size), offset);
	bool is_emulated = size > 0 && prologue_find_emulated(
					       code, (size_t)size, arguments_used(found->function),
					       found->function != HEAP_FREE, &skipped);
	sites->offsets[sites->n] = offset + (is_emulated ? skipped : 0);
	sites->cookies[sites->n++] = (union heap_cookie){ {
		.function = found->function,
		.cost = is_emulated ? costs->emulated : costs->stepped,
		.return_cost = costs->of_return,
	} };
}

static int compare_functions(const void *first, const void *second)
{
	const struct found_function *a = first, *b = second;

	return COMPARE(a->function, b->function) ?: COMPARE(a->rank, b->rank) ?: COMPARE(a->address, b->address);
}

static bool is_alias(const struct site_search *search, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (search->found.items[i].address == search->found.items[index].address)
			return true;
	return false;
}

int allocator_find_sites(const struct elf_file *file, const struct probe_costs *costs,
			 struct heap_sites *ret)
{
	struct site_search search = { file };
	int r = file->machine == OWN_MACHINE && file->is_64
			? search_table(&search, SHT_DYNSYM) ?: search_table(&search, SHT_SYMTAB)
			: 0;

	*ret = (struct heap_sites){ 0 };
	array_sort(&search.found, compare_functions);
	for (size_t i = 0; r == 0 && i < search.found.n && ret->n < HEAP_SITES_MAX; i++)
		if ((search.has_own_operators || search.found.items[i].rank != OPERATOR_RANK) &&
		    !is_alias(&search, i))
			add_site(file, &search.found.items[i], costs, ret);
	if (ret->n && (ret->cookies[0].function != HEAP_FREE ||
		       ret->cookies[ret->n - 1].function == HEAP_FREE))
		ret->n = 0;
	free(search.found.items);
	return r;
}

uint64_t allocator_pair_cost(const struct heap_sites *sites, const struct probe_costs *costs)
{
	uint32_t first = 0;

	while (sites->cookies[first].function == HEAP_FREE)
		first++;
	return (uint64_t)sites->cookies[0].cost + sites->cookies[first].cost +
	       (costs->spares_returns ? 0 : costs->of_return);
}
