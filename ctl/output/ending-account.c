#include "output/ending-account.h"

#include <inttypes.h>

#include "cli/message.h"
#include "output/address-text.h"
#include "output/ending-text.h"

void crash_address_done(struct crash_address *address)
{
	resolver_done(&address->resolver);
	moment_done(&address->moment);
}

int crash_address_resolve(struct crash_address *address, const char *dir,
			  struct symbolizer *symbolizer, const struct ending *ending)
{
	const struct selection selection = { .pid = ending->id.text };

	if (!ending->signal.has_address)
		return 0;
	address->resolver = (struct resolver){ dir, &address->moment, .tell = progress_show,
					       .tell_context = "Searching" };
	int r = resolver_add(&address->resolver, ending->signal.address);
	if (r == 0)
		r = moment_open(&address->moment, dir, &selection, &ending->signalled_at, NULL);
	if (r == 0)
		r = resolver_run(&address->resolver, NULL);
	if (r == 0 && resolver_next_row(&address->resolver, &address->row) && address->row.occupant)
		r = occupant_symbol(address->row.occupant, ending->signal.address, symbolizer,
				    &address->symbol);
	return r == -ENOMEM ? r : 0;
}

size_t name_crash_stack(const struct profile *names, const struct ending *ending,
			const struct crash_address *address, const char **functions)
{
	size_t depth = profile_stack_names(names, ending->stack, functions);

	if (ending->jumped_astray && address->symbol.name)
		functions[0] = address->symbol.name;
	return depth;
}

void add_stack_lines(const struct profile *names, const struct profile_stack *stack, size_t depth,
		     bool (*is_chosen)(const char *object), struct buffer *text,
		     const char **functions)
{
	for (size_t i = 0; i < depth; i++) {
		const struct profile_function *function =
			names->functions.items[stack->functions[i]];

		buffer_puts(text, functions[i]);
		if (function->line && (!is_chosen || is_chosen(function->object)))
			buffer_printf(text, " at %s:%" PRIu32, function->file, function->line);
		else if (function->file && *function->file &&
			 profile_is_of_language(function->object))
			buffer_printf(text, " at %s", function->file);
		buffer_put_byte(text, '\0');
	}
	for (size_t i = 0, at = 0; i < depth && !text->failed; at += strlen(functions[i++]) + 1)
		functions[i] = (const char *)text->data + at;
}

void put_ending_account(struct buffer *text, const struct ending *ending,
			const struct profile *names, const struct crash_address *address)
{
	_cleanup_(buffer_done) struct buffer lines = { 0 };
	const char *functions[STACK_DEPTH_MAX + 1];

	put_ending_headline(text, ending);
	if (address->row.resolution && ending->signal.reason != REASON_NULL_POINTER) {
		buffer_puts(text, "address   ");
		put_address_sentence(text, &address->resolver, &address->row, &address->symbol);
	} else if (ending->signal.has_address) {
		buffer_printf(text, "address   0x%" PRIx64 "\n", ending->signal.address);
	}

	size_t depth = name_crash_stack(names, ending, address, functions);
	add_stack_lines(names, ending->stack, depth, profile_is_of_language, &lines, functions);
	text->failed |= lines.failed;
	put_stack_lines(text, "stack", functions, depth);
	put_ending_refusals(text, ending, names);
	put_ending_memory(text, ending);
}
