#include "answers/endings.h"

#include "public/convert.h"

struct mmapd_endings {
	struct endings found;
	size_t next;
	struct mmapd_ending ending;
	struct mmapd_coverage coverage;
	const char *functions[STACK_DEPTH_MAX + 1];
};

void mmapd_endings_close(struct mmapd_endings *endings)
{
	if (endings)
		endings_done(&endings->found);
	free(endings);
}
DEFINE_CLEANUP(struct mmapd_endings *, mmapd_endings_close)

int mmapd_endings_open(const struct mmapd_log *log, const struct mmapd_query *query,
		       struct mmapd_endings **ret, struct mmapd_error *err)
{
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	struct public_query parsed;

	int r = query_from_public(log, query, &parsed, err);
	if (r < 0)
		return r;
	_cleanup_(mmapd_endings_closep) struct mmapd_endings *endings = calloc(1, sizeof(*endings));
	if (!endings)
		return error_no_memory(err);

	parsed.selection.follows = false;
	r = symbolizer_open(log->dir, &symbolizer, err)
		    ?: endings_find(&endings->found, log->dir, &parsed.selection, symbolizer, NULL,
				    NULL, err);
	if (r < 0)
		return r;
	endings->coverage = public_coverage(&endings->found.coverage);
	*ret = take_ptr(&endings);
	return 0;
}

int mmapd_endings_next(struct mmapd_endings *endings, const struct mmapd_ending **ret,
		       _unused_ struct mmapd_error *err)
{
	if (endings->next == endings->found.rows.n)
		return 0;

	const struct ending *ending = endings->found.rows.items[endings->next++];
	endings->ending = (struct mmapd_ending){
		.size = sizeof(struct mmapd_ending),
		.time = public_time(&ending->time),
		.process = ending->id.text,
		.comm = ending->comm ? ending->comm->bytes : NULL,
		.cause = ending_cause_name(ending->cause),
		.reason = ending->signal.number ? signal_reason_name(ending->signal.reason) : NULL,
		.stack = ending->stack ? endings->functions : NULL,
		.stack_depth = profile_stack_names(&endings->found.names, ending->stack,
						   endings->functions),
		.address = ending->signal.address,
		.peak_resident_bytes = ending_peak(ending),
		.memory_limit_bytes = ending_memory_limit(ending),
		.refused_bytes = ending->refusals[0].refusal.bytes,
		.pid = ending->pid,
		.tid = ending->tid,
		.sender_pid = ending->signal.sender_pid,
		.signal = fatal_signal_of(&ending->exit),
		.exit_code = exit_code_of(&ending->exit),
		.has_address = ending->signal.has_address,
		.certain = ending->certain,
	};
	*ret = &endings->ending;
	return 1;
}

const struct mmapd_coverage *mmapd_endings_coverage(struct mmapd_endings *endings)
{
	return &endings->coverage;
}
