#include "public/convert.h"

struct mmapd_maps {
	struct moment moment;
	struct mmapd_mapping line;
	struct mmapd_coverage coverage;
};

void mmapd_maps_close(struct mmapd_maps *maps)
{
	if (maps)
		moment_done(&maps->moment);
	free(maps);
}
DEFINE_CLEANUP(struct mmapd_maps *, mmapd_maps_close)

int mmapd_maps_open(const struct mmapd_log *log, const struct mmapd_query *query,
		    struct mmapd_maps **ret, struct mmapd_error *err)
{
	struct public_query parsed;

	int r = question_about_process(log, query, &parsed, err);
	if (r < 0)
		return r;
	_cleanup_(mmapd_maps_closep) struct mmapd_maps *maps = calloc(1, sizeof(*maps));
	if (!maps)
		return error_no_memory(err);
	r = moment_open(&maps->moment, log->dir, &parsed.selection, &parsed.at, err);
	if (r < 0)
		return r;
	maps->coverage = public_coverage(&maps->moment.coverage);
	*ret = take_ptr(&maps);
	return 0;
}

int mmapd_maps_next(struct mmapd_maps *maps, const struct mmapd_mapping **ret,
		    _unused_ struct mmapd_error *err)
{
	struct mapping line;

	if (!space_next_line(&maps->moment.process->memory->space, maps->line.end, &line))
		return 0;
	maps->line = public_mapping(&line, replay_wall_time(maps->moment.replay, line.born));
	*ret = &maps->line;
	return 1;
}

const struct mmapd_coverage *mmapd_maps_coverage(struct mmapd_maps *maps)
{
	return &maps->coverage;
}
