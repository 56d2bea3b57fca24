#include "answers/resolve.h"

#include "public/convert.h"

struct mmapd_resolve {
	struct moment moment;
	struct resolver resolver;
	struct symbolizer *symbolizer;
	struct resolver_row row;
	struct mmapd_occupant occupant;
	struct mmapd_mapping mapping;
	struct mmapd_coverage coverage;
	char build_id[BUILD_ID_HEX_SIZE];
};

void mmapd_resolve_close(struct mmapd_resolve *resolve)
{
	if (!resolve)
		return;
	symbolizer_free(resolve->symbolizer);
	resolver_done(&resolve->resolver);
	moment_done(&resolve->moment);
	free(resolve);
}
DEFINE_CLEANUP(struct mmapd_resolve *, mmapd_resolve_close)

int mmapd_resolve_open(const struct mmapd_log *log, const struct mmapd_query *query,
		       const uint64_t *addresses, size_t n_addresses, struct mmapd_resolve **ret,
		       struct mmapd_error *err)
{
	struct public_query parsed;

	int r = question_about_process(log, query, &parsed, err);
	if (r < 0)
		return r;
	_cleanup_(mmapd_resolve_closep) struct mmapd_resolve *resolve = calloc(1, sizeof(*resolve));
	if (!resolve)
		return error_no_memory(err);

	resolve->resolver = (struct resolver){
		.dir = log->dir,
		.moment = &resolve->moment,
		.since = parsed.selection.since,
		.history = parsed.history,
	};
	for (size_t i = 0; i < n_addresses; i++)
		if (resolver_add(&resolve->resolver, addresses[i]) < 0)
			return error_no_memory(err);
	r = moment_open(&resolve->moment, log->dir, &parsed.selection, &parsed.at, err);
	if (r >= 0)
		r = resolver_run(&resolve->resolver, err);
	if (r >= 0)
		r = symbolizer_open(log->dir, &resolve->symbolizer, err);
	if (r < 0)
		return r;
	resolve->coverage = public_coverage(&resolve->resolver.coverage);
	*ret = take_ptr(&resolve);
	return 0;
}

static int describe(struct mmapd_resolve *resolve, const struct occupant *occupant)
{
	struct mmapd_occupant *result = &resolve->occupant;
	struct symbol symbol;

	int r = occupant_symbol(occupant, result->address, resolve->symbolizer, &symbol);
	if (r < 0)
		return r;
	resolve->mapping = public_mapping(&occupant->mapping, occupant->mapped_at);
	result->mapping = &resolve->mapping;
	result->build_id = object_build_id_hex(occupant_object(occupant), resolve->build_id);
	result->symbol = symbol.name;
	result->symbol_offset = symbol.offset;
	result->file_offset = mapping_offset_at(&occupant->mapping, result->address);
	result->unmapped_at = occupant->unmapped_at;
	result->unmapped_since = occupant->unmapped_since;
	result->unmapped_by = occupant->unmapped_by;
	result->unmap_call = occupant->unmapped_by ? call_name(occupant->unmap_call) : NULL;
	result->mapped = occupant->departure == DEPARTURE_NONE;
	return 0;
}

int mmapd_resolve_next(struct mmapd_resolve *resolve, const struct mmapd_occupant **ret,
		       struct mmapd_error *err)
{
	struct resolver_row *row = &resolve->row;

	if (!resolver_next_row(&resolve->resolver, row))
		return 0;
	resolve->occupant = (struct mmapd_occupant){
		.size = sizeof(struct mmapd_occupant),
		.address = row->resolution->address,
		.certain = row->certain,
	};
	if (row->occupant && describe(resolve, row->occupant) < 0)
		return error_no_memory(err);
	*ret = &resolve->occupant;
	return 1;
}

const struct mmapd_coverage *mmapd_resolve_coverage(struct mmapd_resolve *resolve)
{
	return &resolve->coverage;
}
