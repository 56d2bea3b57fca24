#include "answers/resolve.h"

#include <ctype.h>

#include "cli/at.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/symbols.h"
#include "output/address-text.h"
#include "output/output.h"

struct resolve_state {
	struct output out;
	struct moment moment;
	struct resolver resolver;
	struct symbolizer *symbolizer;
};

static void resolve_state_done(struct resolve_state *state)
{
	resolver_done(&state->resolver);
	symbolizer_free(state->symbolizer);
	moment_done(&state->moment);
	output_done(&state->out);
}

static int read_addresses(const struct invocation *invocation, struct resolver *resolver)
{
	for (size_t i = 0; i < invocation->n_arguments; i++) {
		const char *text = invocation->arguments[i];
		char *end;

		errno = 0;
		text += strspn(text, " \t");
		uint64_t address = strtoull(text, &end, 16);
		if (errno || !isxdigit((uint8_t)*text) || end[strspn(end, " \t\r\n")])
			return usage_error(
				invocation,
				"'%s' is not an address: give up to 16 hexadecimal digits, "
				"such as 7f3a1c2b4e10",
				text);
		if (resolver_add(resolver, address) < 0)
			return fail_no_memory();
	}
	return 0;
}

/* In a table, which only --history prints, it is a row of that. */
static void output_occupant(struct output *out, uint64_t address, const struct occupant *occupant,
			    const struct symbol *symbol)
{
	const struct mapping *mapping = &occupant->mapping;
	char hex[BUILD_ID_HEX_SIZE];

	output_time(out, "mapped_at", "MAPPED", occupant->mapped_at);
	output_bool(out, "mapped_at_exact", NULL, !mapping->synthesized && !mapping->uncertain);
	if (mapping->synthesized)
		output_null(out, "mapped_by", "TID");
	else
		output_count(out, "mapped_by", "TID", mapping->tid);
	output_time(out, "unmapped_since", NULL, occupant->unmapped_since);
	output_time(out, "unmapped_at", "UNMAPPED", occupant->unmapped_at);
	if (occupant->unmapped_by)
		output_count(out, "unmapped_by", "BY", occupant->unmapped_by);
	else
		output_null(out, "unmapped_by", "BY");
	output_string(out, "unmap_call", "CALL",
		      occupant->unmapped_by ? call_name(occupant->unmap_call) : NULL);
	output_address(out, "start", NULL, mapping->start);
	output_address(out, "end", NULL, mapping->end);
	output_size(out, NULL, "SIZE", mapping->end - mapping->start);
	output_string(out, "perms", "PERMS", perms_name(mapping->perms));
	if (file_is_backed(mapping->file))
		output_address(out, "file_offset", "OFFSET", mapping_offset_at(mapping, address));
	else
		output_null(out, "file_offset", "OFFSET");
	output_string(out, "build_id", NULL, object_build_id_hex(occupant_object(occupant), hex));
	output_string(out, "symbol", "SYMBOL", symbol->name);
	if (symbol->name)
		output_address(out, "symbol_offset", NULL, symbol->offset);
	else
		output_null(out, "symbol_offset", NULL);
	output_path(out, "PATH", path_of(mapping->file));
}

static void output_vacancy(struct output *out)
{
	static const char *const keys[] = {
		"mapped_at",   "mapped_at_exact", "mapped_by",	 "unmapped_since",
		"unmapped_at", "unmapped_by",	  "unmap_call",	 "start",
		"end",	       "perms",		  "file_offset", "build_id",
		"symbol",      "symbol_offset",	  "path",
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		output_null(out, keys[i], NULL);
}

/* Returns 0 or -ENOMEM. */
static int print_row(struct resolve_state *state, const struct resolver_row *row)
{
	const struct resolution *resolution = row->resolution;
	const struct occupant *occupant = row->occupant;
	struct output *out = &state->out;
	bool is_history = state->resolver.history && occupant;
	bool is_mapped = occupant && occupant->departure == DEPARTURE_NONE;
	struct symbol symbol = { 0 };

	if (occupant &&
	    occupant_symbol(occupant, resolution->address, state->symbolizer, &symbol) < 0)
		return -ENOMEM;
	if (!out->json && !is_history) {
		put_address_sentence(&out->pending, &state->resolver, row, &symbol);
		if (occupant)
			put_occupant_details(&out->pending, occupant);
		return 0;
	}
	output_time(out, "time", NULL, state->moment.time.wall);
	output_count(out, "pid", NULL, state->moment.process->pid);
	output_string(out, "process", NULL, state->moment.id.text);
	output_address(out, "address", "ADDRESS", resolution->address);
	output_bool(out, "mapped", NULL, is_mapped);
	if (occupant)
		output_occupant(out, resolution->address, occupant, &symbol);
	else
		output_vacancy(out);
	output_end_row(out, row->certain);
	return 0;
}

static int print_answer(struct resolve_state *state)
{
	const struct resolver *resolver = &state->resolver;
	bool is_incomplete = false;

	for (struct resolver_row row = { 0 }; resolver_next_row(resolver, &row);) {
		if (print_row(state, &row) < 0)
			return fail_no_memory();
		is_incomplete |=
			!row.occupant && (state->moment.coverage.missing_ever & RECORDED_DATA);
	}

	int status = output_finish(&state->out);
	say_coverage(&resolver->coverage, BASIS_MAPPINGS);
	if (status != 0 || !is_incomplete)
		return status;
	say("an address without code may have held data; run mmapd %s to know",
	    recorded_option(RECORDED_DATA));
	return STATUS_CANNOT_ANSWER;
}

static int run(const struct invocation *invocation)
{
	_cleanup_(
		resolve_state_done) struct resolve_state state = { .out = output_for(invocation) };
	struct mmapd_error err;

	state.resolver = (struct resolver){
		.dir = invocation->dir,
		.moment = &state.moment,
		.since = invocation->selection.since,
		.history = option_value(invocation, "history"),
		.tell = progress_show,
		.tell_context = "Searching",
	};
	int status = read_addresses(invocation, &state.resolver);
	if (status == 0)
		status = open_moment(invocation, &state.moment);
	if (status)
		return status;
	if (resolver_run(&state.resolver, &err) < 0 ||
	    symbols_open(invocation->dir, &state.symbolizer, &err) < 0)
		return fail(&err);
	return print_answer(&state);
}

const struct command command_resolve = {
	.name = "resolve",
	.arguments = "PID ADDR...",
	.summary = "Show what was at an address, or was there last",
	.details =
		"ADDR is hexadecimal, with or without 0x. For a crash, take the tid and the address\n"
		"from the kernel's line: app[4250]: segfault at 7f3a1c2b4e10 ip ...\n",
	.examples = "  mmapctl resolve 4250 7f3a1c2b4e10\n"
		    "  mmapctl resolve 4250 7f3a1c2b4e10 55d0c8a01139 --at '[8123.456789]'\n"
		    "  mmapctl resolve 4242 0x7f3a1c2b4e10 --history\n",
	.options =
		(const struct command_option[]){
			AT_OPTION,
			{ "history", 0, NULL, "List everything that was there, up to that time" },
			{ 0 },
		},
	.takes = TAKES_ALL | TAKES_PID_ARGUMENT,
	.min_arguments = 1,
	.max_arguments = ARGUMENTS_ANY,
	.run = run,
};
