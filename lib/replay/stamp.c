#include "replay/stamp.h"

#include "replay/replay.h"

static double seconds(uint64_t ns)
{
	return (double)ns / SECOND;
}

/* Reads the clock events of an epoch for as far as @stamp. Leaves *@offset alone if they lack it.
 */
static int read_offset(struct replay *replay, const struct log_epoch *epoch, uint64_t stamp,
		       uint64_t *offset, struct mmapd_error *err)
{
	const struct model *model = replay_model(replay);
	const struct event *event;

	int r = replay_seek(replay, epoch->position, err);
	while (r >= 0 && (r = replay_next(replay, &event, err)) > REPLAY_END) {
		const struct log_time *now = replay_instant(replay);

		if (!same_boot(now->boot, epoch->since.boot) ||
		    now->monotonic > epoch->until.monotonic)
			break;
		if (!model->clock.realtime)
			continue;
		*offset = model->clock.kernel_log_offset ?: *offset;
		if (!model->clock.kernel_log_offset || now->monotonic + *offset >= stamp)
			break;
	}
	return MIN(r, 0);
}

/* By how much the kernel's log was ahead at @stamp, in the boot of the epochs from @first to @last.
 */
static int find_offset(struct replay *replay, const struct log_epoch *first,
		       const struct log_epoch *last, uint64_t stamp, uint64_t *ret,
		       struct mmapd_error *err)
{
	*ret = 0;
	int r = read_offset(replay, last, 0, ret, err);

	/* The last offset leads near to the right epoch, whose own offset then leads to it. */
	for (int round = 0; r == 0 && *ret && round < 2; round++) {
		const struct log_epoch *epoch = last;

		while (epoch > first && epoch->since.monotonic + *ret > stamp)
			epoch--;
		r = read_offset(replay, epoch, round ? stamp : 0, ret, err);
	}
	return r;
}

/* *@ret_offset is that of the last boot. */
static int search_boots(struct replay *replay, uint64_t stamp, bool is_of_kernel_log,
			struct log_time *ret, uint64_t *ret_offset, struct mmapd_error *err)
{
	const struct timeline *timeline = replay_timeline(replay);
	const struct log_epoch *first = timeline->epochs.items, *end = first + timeline->epochs.n;
	int boots = 0;

	replay_skip_mappings(replay);
	for (const struct log_epoch *last = first; last < end; last++) {
		if (last + 1 < end && same_boot(last[1].since.boot, first->since.boot))
			continue;

		int r = is_of_kernel_log ? find_offset(replay, first, last, stamp, ret_offset, err)
					 : 0;
		if (r < 0)
			return r;

		/* Between two runs of the daemon lies a gap, which is part of the log. */
		uint64_t monotonic = stamp - *ret_offset;
		const struct log_epoch *epoch = last;
		while (epoch > first && epoch->since.monotonic > monotonic)
			epoch--;
		if (monotonic >= epoch->since.monotonic && monotonic <= last->until.monotonic) {
			*ret = instant_by(&epoch->since, monotonic);
			boots++;
		}
		first = last + 1;
	}
	return boots;
}

int stamp_locate(const char *dir, uint64_t stamp, bool is_of_kernel_log, struct log_time *ret,
		 struct mmapd_error *err)
{
	_cleanup_(replay_freep) struct replay *replay = NULL;
	struct selection selection = { 0 };
	uint64_t offset = 0;

	int boots = replay_open(dir, &selection, &replay, err)
			    ?: search_boots(replay, stamp, is_of_kernel_log, ret, &offset, err);
	if (boots < 0)
		return boots;
	if (stamp - offset > replay_timeline(replay)->end.monotonic) {
		/* Asking for a window up to there waits for a daemon that is about to write it. */
		selection.until = stamp - offset + clock_offset(&replay_timeline(replay)->end);
		replay_free(take_ptr(&replay));
		boots = replay_open(dir, &selection, &replay, err)
				?: search_boots(replay, stamp, is_of_kernel_log, ret, &offset, err);
	}
	if (boots != 0)
		return boots;

	const struct timeline *timeline = replay_timeline(replay);
	if (stamp - offset - timeline->end.monotonic <= STAMP_DRIFT_MAX) {
		*ret = instant_by(&timeline->end, stamp - offset);
		return 1;
	}
	const struct log_epoch *first = timeline->epochs.items;
	const struct log_epoch *last = first + timeline->epochs.n - 1;
	while (!same_boot(first->since.boot, last->since.boot))
		first++;
	return error_set(err, ERANGE,
			 "[%.6f] is outside the log, whose last boot runs from [%.6f] to [%.6f]",
			 seconds(stamp), seconds(first->since.monotonic + offset),
			 seconds(timeline->end.monotonic + offset));
}
