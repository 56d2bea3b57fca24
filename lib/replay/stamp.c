#include "replay/stamp.h"

#include "replay/replay.h"

static double seconds(uint64_t ns)
{
	return (double)ns / SECOND;
}

int stamp_locate(const char *dir, uint64_t stamp, struct log_time *ret, struct mmapd_error *err)
{
	_cleanup_(replay_freep) struct replay *replay = NULL;
	struct selection selection = { 0 };

	int r = replay_open(dir, &selection, &replay, err);
	if (r < 0)
		return r;
	struct log_time end = replay_timeline(replay)->end;
	if (stamp > end.monotonic) {
		/* Asking for a window up to there waits for a daemon that is about to write it. */
		selection.until = stamp + clock_offset(&end);
		replay_free(take_ptr(&replay));
		r = replay_open(dir, &selection, &replay, err);
		if (r < 0)
			return r;
	}

	const struct timeline *timeline = replay_timeline(replay);
	int boots = timeline_find_stamp(timeline, stamp, ret);
	if (boots > 0)
		return boots;
	if (stamp > timeline->end.monotonic && stamp - timeline->end.monotonic <= STAMP_DRIFT_MAX) {
		*ret = instant_by(&timeline->end, stamp);
		return 1;
	}
	const struct log_epoch *first = timeline->epochs.items;
	const struct log_epoch *last = first + timeline->epochs.n - 1;
	while (!same_boot(first->since.boot, last->since.boot))
		first++;
	return error_set(err, ERANGE,
			 "[%.6f] is outside the log, whose last boot runs from [%.6f] to [%.6f]",
			 seconds(stamp), seconds(first->since.monotonic),
			 seconds(timeline->end.monotonic));
}
