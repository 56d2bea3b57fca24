#include "fleet/shipper.h"

#include <assert.h>
#include <string.h>

#include "base/clock.h"
#include "base/format.h"
#include "cli/message.h"
#include "cli/symbols.h"

/* Longer than objects and JIT names take to be logged, and than lifetimes are held back. */
#define SETTLING_TIME (20 * SECOND)
#define WAITING_MAX 3
#define SYMBOL_CACHE_SIZE (3 * MIB)
#define FIRST_SEGMENT 1

struct ship_round {
	struct shipper *shipper;
	struct receiver *to;
	const struct inventory_ops *inventory;
	struct mmapd_error *err;
	enum round_kind kind;
	struct replay *replay;
	struct symbolizer *symbolizer;
	struct lifetimes *lifetimes;

	struct event_position at; /* The event in hand. */
	struct event_position resume;
	bool skipping; /* It lies before @resume, and was shipped by an earlier round. */
	struct recording recording;
	uint64_t now; /* Wall time. */
	uint64_t usage_listed_at;
	uint64_t n_gaps; /* In this epoch. */

	/* Losses before the first recording, which has to tell whose they are. */
	uint64_t vacuumed_until;
	struct gap early_damage;

	struct chunker chunker;
	struct log_chunk *waiting[WAITING_MAX]; /* Oldest first. The last one is open. */
	size_t n_waiting;
};

static void ship_round_done(struct ship_round *round)
{
	for (size_t i = 0; i < round->n_waiting; i++)
		chunk_free(round->waiting[i]);
	chunker_done(&round->chunker);
	lifetimes_free(round->lifetimes);
	symbolizer_free(round->symbolizer);
	replay_free(round->replay);
}

/* Lends the epoch at @position, or NULL if it is not in the log. */
static int find_epoch(struct ship_round *round, struct log_position position,
		      const struct log_epoch **ret, struct log_epoch *ret_oldest)
{
	const struct log_epoch *epochs;
	size_t n;

	int r = log_reader_epochs(replay_reader(round->replay), &epochs, &n, round->err);
	if (r < 0)
		return r;

	*ret = NULL;
	for (size_t i = 0; i < n; i++)
		if (same_epoch(epochs[i].position, position))
			*ret = &epochs[i];
	if (ret_oldest && n > 0)
		*ret_oldest = epochs[0];
	return 0;
}

static const struct event_position *held_since(const struct ship_round *round)
{
	return round->to->ops->held_since ? round->to->ops->held_since(round->to) : NULL;
}

/* Sends the batch, and then moves on to @next, unless that is NULL. */
static int commit(struct ship_round *round, const struct event_position *next,
		  uint64_t shipped_until)
{
	struct ship_position *position = &round->shipper->position;

	int r = round->to->ops->flush(round->to, round->err);
	if (r < 0)
		return r;

	if (next) {
		round->shipper->next = *next;
		next = held_since(round) ?: next;
	}
	if (next && !same_epoch(next->epoch, position->next.epoch)) {
		const struct log_epoch *epoch;

		r = find_epoch(round, next->epoch, &epoch, NULL);
		if (r < 0)
			return r;
		position->epoch_since = epoch ? epoch->since.wall : 0;
	}
	if (next)
		position->next = *next;
	position->shipped_until = MAX(position->shipped_until, shipped_until);
	return position_save(round->shipper->position_fd, position, round->err);
}

static int commit_if_full(struct ship_round *round)
{
	if (!round->to->ops->is_full(round->to))
		return 0;
	if (round->n_waiting == 0)
		return round->to->ops->flush(round->to, round->err);
	return commit(round, &round->waiting[0]->start, round->waiting[0]->since);
}

static int ship_chunk(struct ship_round *round, struct log_chunk *chunk, bool settled)
{
	_cleanup_(profile_done) struct profile profile = { .by_line = round->to->by_site,
							   .by_site = round->to->by_site };

	if (chunk_finish(chunk, round->symbolizer, &profile) < 0)
		return error_no_memory(round->err);
	return round->to->ops->add_chunk(round->to, chunk, &profile, settled, round->err);
}

/* Ships the closed chunks that have settled by @monotonic, or that leave no @room for more. */
static int ship_settled(struct ship_round *round, uint64_t monotonic, size_t room)
{
	while (round->n_waiting > 1) {
		struct log_chunk *oldest = round->waiting[0];

		/* After a reboot the difference wraps around, and no more names can come. */
		if (monotonic - oldest->closed_at < SETTLING_TIME &&
		    round->n_waiting + room <= WAITING_MAX)
			break;

		int r = ship_chunk(round, oldest, true);
		if (r < 0)
			return r;
		chunk_free(oldest);
		memmove(round->waiting, round->waiting + 1,
			--round->n_waiting * sizeof(struct log_chunk *));
		r = commit_if_full(round);
		if (r < 0)
			return r;
	}
	return 0;
}

static int open_chunk(struct ship_round *round, const struct event *event)
{
	const struct model *model = replay_model(round->replay);
	const struct process *process;

	int r = ship_settled(round, event->time, 1);
	if (r < 0)
		return r;
	if (round->n_waiting > 0 && chunk_close(round->waiting[round->n_waiting - 1]) < 0)
		return error_no_memory(round->err);

	struct log_chunk *chunk = chunk_new(&round->chunker, model, round->at);
	if (!chunk)
		return error_no_memory(round->err);
	if (round->n_waiting > 0)
		round->waiting[round->n_waiting - 1]->closed_at = event->time;
	assert(round->n_waiting < WAITING_MAX);
	round->waiting[round->n_waiting++] = chunk;
	if (round->inventory && chunk_keep_history(chunk, round->replay) < 0)
		return error_no_memory(round->err);

	if (round->inventory && chunk->minute != round->usage_listed_at / MINUTE * MINUTE) {
		round->usage_listed_at = chunk->since;
		IDMAP_FOREACH(&model->processes, process)
			round->inventory->add_usage(round->to, model, process, chunk->since);
	}
	return 0;
}

static int take_lifetime(void *context, const struct lifetime *lifetime)
{
	struct ship_round *round = context;

	if (!(lifetime->perms & PERM_EXEC) || (round->skipping && lifetime->until))
		return 0;

	/* What a reboot ended is dated back, perhaps to before it was last seen to be there. */
	uint64_t seen_at = lifetime->until ? MAX(lifetime->until, round->recording.id) : round->now;
	round->inventory->add_lifetime(round->to, &round->recording, lifetime, seen_at);
	return commit_if_full(round);
}

static int check_memory(struct ship_round *round, int result)
{
	return result == -ENOMEM ? error_no_memory(round->err) : result;
}

/* Such a gap was never written, and another reading may not meet it. */
static bool is_made_by_reader(unsigned cause)
{
	return cause == GAP_VACUUMED || cause == GAP_DAMAGE;
}

static void take_gap(struct ship_round *round, struct gap gap)
{
	bool by_reader = is_made_by_reader(gap.cause);
	uint64_t id = by_reader ? gap.cause
				: STABLE_HASH_NUMBERS(round->recording.id, round->at.epoch.segment,
						      round->at.epoch.offset, round->n_gaps++);

	if (round->skipping && !by_reader)
		return;
	if (by_reader)
		say("the log from %s to %s %s", format_local_time(gap.since, 0).text,
		    format_local_time(gap.until, 0).text,
		    gap.cause == GAP_DAMAGE
			    ? "is damaged, and cannot be shipped"
			    : "was vacuumed before it was shipped; raise mmapd's --max-size or --max-age");
	if (round->inventory)
		round->inventory->add_gap(round->to, &round->recording, &gap, id);
}

/* For a round that starts at the oldest epoch: what came before it may never have been shipped. */
static int report_vacuumed(struct ship_round *round)
{
	struct gap gap = { .since = round->shipper->position.shipped_until,
			   .until = round->vacuumed_until,
			   .cause = GAP_VACUUMED };

	if (!gap.since && round->inventory) {
		int r = round->inventory->last_heard(round->to, &round->recording, &gap.since,
						     round->err);
		if (r < 0)
			return r;
	}
	gap.since = gap.since ?: round->recording.id;
	if (gap.since < gap.until)
		take_gap(round, gap);
	return 0;
}

static int take_recording(struct ship_round *round, const struct recording *recording)
{
	const struct recording *old = &round->recording;
	struct gap reboot = { .since = round->now, .until = recording->id, .cause = GAP_RESTART };
	bool is_first = old->id == 0;

	if (round->inventory && !is_first && old->id != recording->id) {
		round->inventory->add_report(round->to, old, round->now);
		/* No event of either boot can tell of the time between them. */
		if (memcmp(old->boot, recording->boot, BOOT_ID_SIZE) != 0)
			round->inventory->add_gap(round->to, old, &reboot, GAP_RESTART);
	}
	round->recording = *recording;

	if (is_first && round->early_damage.until)
		take_gap(round, round->early_damage);
	return is_first && round->vacuumed_until ? report_vacuumed(round) : 0;
}

/*
 * A process that is younger than this minute's list gets its row when it is measured. One that is
 * found is measured before it has mappings, so it gets its row with the snapshot.
 */
static void take_usage(struct ship_round *round, const struct event *event)
{
	const struct model *model = replay_model(round->replay);
	const struct process *process = model_process(model, event->pid);

	if (!process || model_wall_time(model, process->since) < round->usage_listed_at)
		return;

	struct process measured = *process;
	if (event->type == EVENT_USAGE)
		measured.usage = event->usage;
	round->inventory->add_usage(round->to, model, &measured, round->now);
}

static void advance(struct ship_round *round, const struct event *event)
{
	struct log_position epoch = log_reader_epoch(replay_reader(round->replay));

	if (!same_epoch(epoch, round->at.epoch)) {
		round->at = (struct event_position){ .epoch = epoch };
		round->n_gaps = 0;
	}
	round->at.monotonic = event->time;
	round->skipping = round->skipping && same_epoch(epoch, round->resume.epoch) &&
			  round->at.index < round->resume.index &&
			  event->time <= round->resume.monotonic;
}

static int place_in_chunk(struct ship_round *round, const struct event *event)
{
	const struct model *model = replay_model(round->replay);

	round->now = model_wall_time(model, event->time);
	int cuts = chunker_take(&round->chunker, model, round->at.epoch, event);
	if (cuts < 0 || round->skipping)
		return check_memory(round, MIN(cuts, 0));
	if (cuts || round->n_waiting == 0)
		return open_chunk(round, event);
	return ship_settled(round, event->time, 0);
}

static int take_event(struct ship_round *round, const struct event *event)
{
	int r = 0;

	if (event->type == EVENT_GAP && is_made_by_reader(event->gap.cause)) {
		if (round->recording.id)
			take_gap(round, replay_gap(round->replay, event));
		else
			round->early_damage = replay_gap(round->replay, event);
		return 0;
	}

	advance(round, event);
	if (event->type == EVENT_RECORDING)
		r = take_recording(round, event->recording);
	else if (event->type == EVENT_GAP)
		take_gap(round, replay_gap(round->replay, event));
	else if (event_is_in_chunk(event))
		r = place_in_chunk(round, event);
	if (r < 0)
		return r;

	if (event->type == EVENT_SAMPLE && !round->skipping)
		r = chunk_add_sample(round->waiting[round->n_waiting - 1], round->replay, event);
	else if ((event->type == EVENT_USAGE || event->type == EVENT_SNAPSHOT) &&
		 !round->skipping && event->pid && round->inventory)
		take_usage(round, event);
	for (size_t i = 0; r >= 0 && event->type != EVENT_SAMPLE && i < round->n_waiting; i++)
		r = chunk_take(round->waiting[i], round->replay, event);
	round->at.index++;
	return r < 0 ? check_memory(round, r) : commit_if_full(round);
}

/* Goes to where the last round left off, if that is in the log. */
static int seek(struct ship_round *round)
{
	struct ship_position *position = &round->shipper->position;
	const struct log_epoch *epoch;
	struct log_epoch oldest = { 0 };

	int r = find_epoch(round, position->next.epoch, &epoch, &oldest);
	if (r < 0)
		return r;

	if (epoch && epoch->since.wall == position->epoch_since) {
		round->resume = held_since(round) ? round->shipper->next : position->next;
		round->skipping = round->resume.index > 0;
		return replay_seek(round->replay, round->resume.epoch, round->err);
	}

	if (held_since(round))
		round->to->ops->let_go(round->to);
	if (position->next.epoch.segment >= oldest.position.segment && position->epoch_since) {
		say("the log is no longer the one that was being shipped; shipping all of it");
		position->shipped_until = 0;
	}
	position->next = (struct event_position){ .epoch = oldest.position };
	position->epoch_since = oldest.since.wall;
	if (oldest.position.segment > FIRST_SEGMENT)
		round->vacuumed_until = oldest.since.wall;
	return 0;
}

static int read_log(struct ship_round *round)
{
	const struct model *model = replay_model(round->replay);
	int r = seek(round);

	while (r >= 0) {
		const struct event *event = NULL;

		int step = replay_next(round->replay, &event, round->err);
		if (step < 0)
			return step;
		if (step == REPLAY_EVENT) {
			r = take_event(round, event);
		} else if (step == REPLAY_STATE && model->has_recording) {
			r = take_recording(round, &model->recording);
			round->now = replay_now(round->replay);
		}
		if (r >= 0 && round->lifetimes)
			r = check_memory(round, lifetimes_take(round->lifetimes, round->replay,
							       step, event));
		if (step == REPLAY_END)
			break;
	}
	return r;
}

/* Sets *@next to where the next round has to start. */
static int ship_unsettled(struct ship_round *round, struct event_position *next)
{
	/* Where fuller rows can replace these, the next round builds them again, whole. */
	if (!round->to->ops->held_since)
		*next = round->at;
	else if (held_since(round))
		*next = *held_since(round);

	for (size_t i = 0; i < round->n_waiting; i++) {
		int r = ship_chunk(round, round->waiting[i], round->kind == ROUND_LAST);
		if (r >= 0 && round->to->ops->is_full(round->to))
			r = round->to->ops->flush(round->to, round->err);
		if (r < 0)
			return r;
	}
	if (held_since(round))
		round->to->ops->let_go(round->to);
	return 0;
}

static int finish(struct ship_round *round)
{
	struct log_time reached = log_reader_reached(replay_reader(round->replay));

	round->now = MAX(round->now, reached.wall);
	int r = ship_settled(round, reached.monotonic, 0);

	/* No event has come to close the last chunk, but its minute is over. */
	bool eager =
		round->kind != ROUND_USUAL || round->n_waiting == 0 ||
		round->now >= round->waiting[round->n_waiting - 1]->minute + MINUTE + SETTLING_TIME;
	uint64_t until = eager ? round->now : round->waiting[0]->since;

	if (r >= 0 && round->lifetimes && eager)
		r = check_memory(round, lifetimes_flush(round->lifetimes));
	if (r >= 0 && round->lifetimes)
		r = check_memory(round,
				 lifetimes_visit_open(round->lifetimes, take_lifetime, round));
	if (r < 0)
		return r;

	struct event_position next = round->n_waiting ? round->waiting[0]->start : round->at;
	if (eager && round->n_waiting > 0)
		r = ship_unsettled(round, &next);
	if (r < 0)
		return r;
	if (round->inventory && round->recording.id)
		round->inventory->add_report(round->to, &round->recording, until);
	return commit(round, round->n_waiting ? &next : NULL, until);
}

int shipper_run_round(struct shipper *shipper, enum round_kind kind, struct mmapd_error *err)
{
	static const struct selection everything = { 0 };
	_cleanup_(ship_round_done) struct ship_round round = {
		.shipper = shipper,
		.to = shipper->to,
		.inventory = shipper->to->ops->inventory,
		.err = err,
		.kind = kind,
	};

	int r = round.to->ops->begin(round.to, &shipper->position, err);
	if (r >= 0)
		r = replay_open(shipper->dir, &everything, &round.replay, err);
	if (r >= 0)
		r = symbols_open(shipper->dir, &round.symbolizer, err);
	if (r < 0)
		return r;

	symbols_spare_memory(round.symbolizer, SYMBOL_CACHE_SIZE);
	if (round.inventory && !(round.lifetimes = lifetimes_new(take_lifetime, &round)))
		return error_no_memory(err);

	r = read_log(&round);
	return r < 0 ? r : finish(&round);
}
