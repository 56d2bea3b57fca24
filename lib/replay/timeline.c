#include "replay/timeline.h"

#include "base/format.h"

/* A daemon that runs is never further behind than this. */
#define WRITER_DELAY_MAX (2500 * MSEC)
#define WAIT_STEP (20 * MSEC)

void timeline_done(struct timeline *timeline)
{
	free(timeline->epochs.items);
	*timeline = (struct timeline){ 0 };
}

static bool epoch_shows(const struct log_epoch *epoch, uint64_t wall)
{
	return wall >= epoch->since.wall && wall <= epoch->until.wall;
}

static void locate_wall(const struct timeline *timeline, size_t from, struct edge *edge)
{
	const struct log_epoch *epochs = timeline->epochs.items;
	size_t n = timeline->epochs.n, at = from;
	uint64_t wall = edge->time.wall;

	while (at < n && !epoch_shows(&epochs[at], wall))
		at++;
	for (size_t later = at + 1; later < n; later++)
		edge->repeated |= epoch_shows(&epochs[later], wall) &&
				  is_clock_step(clock_offset(&epochs[at].since),
						clock_offset(&epochs[later].since));
	if (at < n) {
		uint64_t monotonic = wall - clock_offset(&epochs[at].since);

		edge->passed = instant_by(&epochs[at].since, monotonic + CLOCK_STEP_MIN);
	}
	/* No epoch has it: take the one after which the clock passed it. */
	if (at == n)
		for (at = from; at + 1 < n && epochs[at + 1].since.wall <= wall;)
			at++;
	edge->epoch = at;
}

/* Events at the very time of a checkpoint can lie before it, hence the strict comparison. */
static bool locate_exact(const struct timeline *timeline, struct edge *edge)
{
	bool found = false;

	for (size_t i = 0; i < timeline->epochs.n; i++) {
		const struct log_time *since = &timeline->epochs.items[i].since;

		if (same_boot(since->boot, edge->time.boot) &&
		    (!found || since->monotonic < edge->time.monotonic)) {
			edge->epoch = i;
			found = true;
		}
	}
	return found;
}

static struct edge locate(const struct timeline *timeline, size_t from, uint64_t wall,
			  const struct log_time *exact)
{
	struct edge edge = { .time = *exact };

	if (exact->wall != wall || !exact->monotonic || !locate_exact(timeline, &edge)) {
		edge.time = (struct log_time){ .wall = wall };
		locate_wall(timeline, from, &edge);
	}
	edge.position = timeline->epochs.items[edge.epoch].position;
	return edge;
}

/* A seal may be that of a rotation, and a writer from format 1 does not announce itself. */
static bool is_worth_waiting(const struct timeline *timeline, bool is_sealed, uint64_t wall)
{
	uint64_t now = clock_read(CLOCK_REALTIME), end = timeline->end.wall;

	return wall > end && wall <= now && now - end < (is_sealed ? SECOND : WRITER_DELAY_MAX);
}

static int await_span(struct timeline *timeline, struct log_reader *reader,
		      const struct selection *selection, struct mmapd_error *err)
{
	const struct timespec step = timespec_from_ns(WAIT_STEP);

	for (uint64_t waited = 0;; waited += WAIT_STEP) {
		int r = log_reader_span(reader, &timeline->start, &timeline->end, err);
		bool is_sealed = log_reader_is_sealed(reader) && !log_reader_has_writer(reader);

		if (r < 0 || selection->follows || waited >= WRITER_DELAY_MAX ||
		    (!is_worth_waiting(timeline, is_sealed, selection->since) &&
		     !is_worth_waiting(timeline, is_sealed, selection->until)))
			return r;
		nanosleep(&step, NULL);
	}
}

/*
 * A log stops early if mmapd was killed, or runs but cannot write. A window without an end reaches
 * to the present, except that a question with no time at all about a dead log is about that log.
 */
static uint64_t find_unrecorded(const struct timeline *timeline, const struct log_reader *reader,
				const struct selection *selection)
{
	uint64_t now = clock_read(CLOCK_REALTIME), end = timeline->end.wall;
	bool is_open = !selection->until || selection->until > now;
	uint64_t until = is_open ? now : selection->until;

	if (selection->follows || until <= end)
		return 0;
	if (log_reader_has_writer(reader))
		return is_open && now - end < WRITER_DELAY_MAX ? 0 : until;
	return log_reader_is_sealed(reader) || (!selection->since && !selection->until) ? 0 : until;
}

static int check_range(const struct timeline *timeline, const struct selection *selection,
		       struct mmapd_error *err)
{
	uint64_t earliest = timeline->start.wall, latest = timeline->end.wall;

	for (size_t i = 0; i < timeline->epochs.n; i++) {
		earliest = MIN(earliest, timeline->epochs.items[i].since.wall);
		latest = MAX(latest, timeline->epochs.items[i].until.wall);
	}
	bool is_after = selection->since > latest && !selection->follows;
	if (!is_after && (!selection->until || selection->until >= earliest))
		return 0;
	return error_set(
		err, ERANGE, "%s is %s %s the log, which runs from %s to %s%s",
		format_local_time(is_after ? selection->since : selection->until, 3).text,
		format_span(is_after ? selection->since - latest : earliest - selection->until)
			.text,
		is_after ? "after" : "before", format_local_time(earliest, 3).text,
		format_local_time(latest, 3).text,
		is_after ? "" : "; mmapd's --max-size and --max-age say how much is kept");
}

int timeline_load(struct timeline *timeline, struct log_reader *reader,
		  const struct selection *selection, struct mmapd_error *err)
{
	const struct log_epoch *epochs;
	size_t n;

	int r = await_span(timeline, reader, selection, err);
	if (r >= 0)
		r = log_reader_epochs(reader, &epochs, &n, err);
	if (r < 0)
		return r;
	if (n == 0)
		return error_set(err, ENODATA, "the log has no readable checkpoint");
	if (array_reserve(&timeline->epochs, n) < 0)
		return error_no_memory(err);
	memcpy(timeline->epochs.items, epochs, n * sizeof(*epochs));
	timeline->epochs.n = n;

	timeline->until.epoch = n - 1;
	if (selection->since)
		timeline->since = locate(timeline, 0, selection->since, &selection->exact_since);
	if (selection->until)
		timeline->until = locate(timeline, timeline->since.epoch, selection->until,
					 &selection->exact_until);
	timeline->unrecorded_until =
		selection->unrecorded_until ?: find_unrecorded(timeline, reader, selection);
	return check_range(timeline, selection, err);
}

static int compare_exact(const struct log_time *time, const struct log_time *limit, int epoch_order)
{
	if (!same_boot(time->boot, limit->boot))
		return epoch_order >= 0 ? 1 : -1;
	return COMPARE(time->monotonic, limit->monotonic);
}

int edge_compare(const struct edge *edge, const struct log_time *time, struct log_position position)
{
	int epoch_order = position_compare(position, edge->position);

	if (edge->time.monotonic)
		return compare_exact(time, &edge->time, epoch_order);
	if (edge->passed.monotonic && compare_exact(time, &edge->passed, epoch_order) > 0)
		return 1;
	if (time->wall < edge->time.wall || epoch_order < 0)
		return -1;
	return time->wall > edge->time.wall;
}

struct log_time edge_instant(const struct edge *edge, const struct log_time *before,
			     const struct log_time *after)
{
	struct log_time time = *before;

	if (edge->time.monotonic)
		return same_boot(edge->time.boot, before->boot)
			       ? instant_by(before, edge->time.monotonic)
			       : edge->time;
	time.monotonic += saturating_sub(edge->time.wall, before->wall);
	time.wall = edge->time.wall;
	if (same_boot(before->boot, after->boot))
		time.monotonic = MIN(time.monotonic, after->monotonic);
	return time;
}

size_t timeline_find_position(const struct timeline *timeline, struct log_position position)
{
	size_t low = 0, high = timeline->epochs.n;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (position_compare(timeline->epochs.items[middle].position, position) <= 0)
			low = middle;
		else
			high = middle;
	}
	return low;
}

struct log_time timeline_boot_end(const struct timeline *timeline, const struct log_time *time)
{
	for (size_t i = timeline->epochs.n; i > 0; i--) {
		const struct log_time *until = &timeline->epochs.items[i - 1].until;

		if (same_boot(until->boot, time->boot))
			return until->monotonic > time->monotonic ? *until : *time;
	}
	return *time;
}
