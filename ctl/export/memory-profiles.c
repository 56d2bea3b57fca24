#include "export/memory-profiles.h"

#include "answers/faults.h"
#include "cli/message.h"
#include "cli/reading.h"
#include "output/growth-table.h"

static int open_reading(const struct samples_request *request, struct reading *reading,
			struct mmapd_error *err)
{
	int r = reading_open(reading, request->dir, request->selection, err);

	if (r == 0 && request->omits_inlines)
		symbolizer_omit_inlines(reading->symbolizer);
	return r;
}

static int add_growth(struct profile *profile, const struct growth *growth,
		      const struct growth_row *row, bool tells_pids)
{
	const struct growth_process *process = &growth->processes.items[row->process];
	const struct profile_owner owner = { process->comm ? process->comm->bytes : NULL,
					     tells_pids ? process->pid : 0 };

	return growth_add_stack(profile, owner, growth, row, (uint64_t)MAX(row->count, 0),
				row->bytes);
}

int growth_profile_read(const struct samples_request *request, struct profile *profile)
{
	_cleanup_(reading_done) struct reading reading = { 0 };
	_cleanup_(growth_done) struct growth growth = { .names.by_line = profile->by_line };
	struct mmapd_error err;

	if (open_reading(request, &reading, &err) < 0 ||
	    growth_measure(reading.replay, reading.symbolizer, &growth, &err) < 0)
		return fail(&err);

	const struct coverage *coverage = replay_coverage(reading.replay);
	if ((request->selection->pid && growth.processes.n == 0 &&
	     process_not_found(reading.replay, request->selection, &err) < 0) ||
	    (growth.rows.n == 0 && coverage_require(coverage, RECORDED_DATA, &err) < 0))
		return fail(&err);

	bool has_allocations = false;
	profile->type = PROFILE_BYTES;
	profile->since = coverage->since;
	profile->until = coverage->until;
	for (size_t i = 0; i < growth.rows.n; i++) {
		const struct growth_row *row = &growth.rows.items[i];

		has_allocations |= row->kind == GROWTH_ALLOCATIONS;
		if (row->bytes > 0 &&
		    add_growth(profile, &growth, row, request->grain != OWNER_THREAD_NAME) < 0)
			return fail_no_memory();
	}
	say_coverage(coverage, has_allocations ? BASIS_BOTH : BASIS_MAPPINGS);
	say_about_growth(&growth, UINT64_MAX);
	return STATUS_ANSWERED;
}

int faults_profile_read(const struct samples_request *request, struct profile *profile)
{
	_cleanup_(reading_done) struct reading reading = { 0 };
	_cleanup_(faults_done) struct faults faults = { .names.by_line = profile->by_line };
	struct mmapd_error err;

	if (open_reading(request, &reading, &err) < 0 ||
	    faults_measure(reading.replay, FAULTS_BY_STACK, reading.symbolizer, &faults, &err) <
		    0 ||
	    (request->selection->pid && !faults.met_process &&
	     process_not_found(reading.replay, request->selection, &err) < 0))
		return fail(&err);

	profile->type = PROFILE_FAULTS;
	profile->since = faults.coverage.since;
	profile->until = faults.coverage.until;
	for (size_t i = 0; i < faults.rows.n; i++) {
		const struct fault_row *row = faults.rows.items[i];
		const struct profile_owner kind = { fault_kind_name(row->kind) };
		int r = row->stack && row->stack->depth > 0
				? profile_copy_stack(profile, kind, &faults.names, row->stack,
						     row->stack->count, row->count)
				: profile_add_label(profile, kind, PROFILE_TRUNCATED, 0,
						    row->count);
		if (r < 0)
			return fail_no_memory();
	}
	say_coverage(&faults.coverage, BASIS_SAMPLES);
	say_if_partly_recorded(&faults.coverage, RECORDED_FAULTS);
	say_unread_runtimes(&faults.names);
	return STATUS_ANSWERED;
}
