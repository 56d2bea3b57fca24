#include "files/kernel-programs.h"

#include <string.h>

#define PROGRAMS_MAX 65536
#define ASKED_MAX 16384

static void forget(struct kernel_programs *programs, size_t first, size_t end)
{
	struct kernel_program *known = programs->known.items;

	if (first == end)
		return;
	for (size_t i = first; i < end; i++)
		function_unref(known[i].function);
	memmove(known + first, known + end, (programs->known.n - end) * sizeof(*known));
	programs->known.n -= end - first;
}

void kernel_programs_done(struct kernel_programs *programs)
{
	forget(programs, 0, programs->known.n);
	free(programs->known.items);
	idmap_done(&programs->asked);
}

static size_t first_ending_above(const struct kernel_programs *programs, uint64_t address)
{
	size_t low = 0, high = programs->known.n;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (programs->known.items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int add(struct kernel_programs *programs, size_t position,
	       const struct record_ksymbol *symbol)
{
	_cleanup_(text_unrefp) struct text *runtime = pool_text(programs->pool, RUNTIME_KERNEL,
								strlen(RUNTIME_KERNEL)),
					   *name = pool_text(programs->pool, symbol->name,
							     symbol->name_size),
					   *source = pool_text(programs->pool, "", 0);
	struct kernel_program program = { symbol->start, symbol->start + symbol->size };

	if (!runtime || !name || !source ||
	    array_reserve(&programs->known, programs->known.n + 1) < 0 ||
	    !(program.function = pool_function(programs->pool, runtime, name, source)))
		return -ENOMEM;

	struct kernel_program *slot = &programs->known.items[position];
	memmove(slot + 1, slot, (programs->known.n++ - position) * sizeof(*slot));
	*slot = program;
	return 0;
}

int kernel_programs_take(struct kernel_programs *programs, const struct record_ksymbol *symbol)
{
	if (!symbol) {
		forget(programs, 0, programs->known.n);
		idmap_done(&programs->asked);
		return 0;
	}

	size_t first = first_ending_above(programs, symbol->start), end = first;
	while (end < programs->known.n &&
	       programs->known.items[end].start < symbol->start + symbol->size)
		end++;
	forget(programs, first, end);
	return symbol->is_gone || programs->known.n == PROGRAMS_MAX ? 0
								    : add(programs, first, symbol);
}

static struct runtime_function *find_known(const struct kernel_programs *programs, uint64_t address)
{
	size_t i = first_ending_above(programs, address);

	return i < programs->known.n && programs->known.items[i].start <= address
		       ? programs->known.items[i].function
		       : NULL;
}

/* The answer is "NAME+OFFSET/SIZE", and then the module if there is one. */
static void ask_kernel(struct kernel_programs *programs, uint64_t address)
{
	_cleanup_(buffer_done) struct buffer answer = { 0 };

	if (broker_name_kernel_address(programs->channel, address, &answer) < 0 ||
	    !buffer_string(&answer))
		return;

	char *name = (char *)answer.data, *rest = strchr(name, '+');
	if (!rest || strncmp(name, "bpf_", 4) != 0)
		return;

	struct record_ksymbol symbol = { .name = name, .name_size = (uint32_t)(rest - name) };
	symbol.start = address - strtoull(rest + 1, &rest, 16);
	symbol.size = *rest == '/' ? (uint32_t)strtoul(rest + 1, &rest, 16) : 0;
	if (symbol.size && (!*rest || strcmp(rest, " [bpf]") == 0))
		kernel_programs_take(programs, &symbol);
}

struct runtime_function *kernel_programs_find(struct kernel_programs *programs, uint64_t address)
{
	struct runtime_function *function = find_known(programs, address);

	if (function || idmap_get(&programs->asked, address))
		return function;
	if (programs->asked.n == ASKED_MAX)
		idmap_done(&programs->asked);
	idmap_put(&programs->asked, address, programs); /* Failing that, it is asked again. */
	ask_kernel(programs, address);
	return find_known(programs, address);
}
