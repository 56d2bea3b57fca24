#include "fleet/pass.h"

#include <string.h>

#include "base/clock.h"
#include "base/format.h"
#include "cli/message.h"
#include "cli/symbols.h"
#include "fleet/tags.h"

/* Longer than objects and JIT names take to be logged, and than lifetimes are held back. */
#define SETTLING_TIME (20 * SECOND)
#define WAITING_MAX 3
#define SYMBOL_CACHE_SIZE (3 * MIB)
#define FIRST_SEGMENT 1

struct pass {
	struct shipment *shipment;
	struct receiver *to;
	const struct inventory_ops *inventory;
	struct mmapd_error *err;
	struct replay *replay;
	struct symbolizer *symbolizer;
	struct lifetimes *lifetimes;

	struct place at; /* The event in hand. */
	struct place resume;
	bool skipping; /* It lies before @resume, and was shipped by an earlier pass. */
	struct recording recording;
	uint64_t now; /* Wall time. */
	uint64_t usage_listed_at;
	uint64_t n_gaps; /* In this epoch. */

	/* Losses before the first recording, which has to tell whose they are. */
	uint64_t vacuumed_until;
	struct gap early_damage;

	struct cutter cutter;
	struct window *waiting[WAITING_MAX]; /* Oldest first. The last one is open. */
	size_t n_waiting;
};

static void pass_done(struct pass *pass)
{
	for (size_t i = 0; i < pass->n_waiting; i++)
		window_free(pass->waiting[i]);
	cutter_done(&pass->cutter);
	lifetimes_free(pass->lifetimes);
	symbolizer_free(pass->symbolizer);
	replay_free(pass->replay);
}

/* Lends the epoch at @position, or NULL if it is not in the log. */
static int find_epoch(struct pass *pass, struct log_position position, const struct log_epoch **ret,
		      struct log_epoch *ret_oldest)
{
	const struct log_epoch *epochs;
	size_t n;

	int r = log_reader_epochs(replay_reader(pass->replay), &epochs, &n, pass->err);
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

static const struct place *held_since(const struct pass *pass)
{
	return pass->to->ops->held_since ? pass->to->ops->held_since(pass->to) : NULL;
}

/* Sends the batch, and then moves on to @next, unless that is NULL. */
static int commit(struct pass *pass, const struct place *next, uint64_t shipped_until)
{
	struct position *position = &pass->shipment->position;

	int r = pass->to->ops->flush(pass->to, pass->err);
	if (r < 0)
		return r;

	if (next) {
		pass->shipment->next = *next;
		next = held_since(pass) ?: next;
	}
	if (next && !same_epoch(next->epoch, position->next.epoch)) {
		const struct log_epoch *epoch;

		r = find_epoch(pass, next->epoch, &epoch, NULL);
		if (r < 0)
			return r;
		position->epoch_since = epoch ? epoch->since.wall : 0;
	}
	if (next)
		position->next = *next;
	position->shipped_until = MAX(position->shipped_until, shipped_until);
	return position_save(pass->shipment->position_fd, position, pass->err);
}

static int commit_if_full(struct pass *pass)
{
	if (!pass->to->ops->is_full(pass->to))
		return 0;
	if (pass->n_waiting == 0)
		return pass->to->ops->flush(pass->to, pass->err);
	return commit(pass, &pass->waiting[0]->start, pass->waiting[0]->since);
}

static int ship_window(struct pass *pass, struct window *window, bool settled)
{
	_cleanup_(profile_done) struct profile profile = { 0 };

	if (collector_finish(window->collector, pass->symbolizer, &profile) < 0)
		return error_no_memory(pass->err);
	profile_sort_by_tag(&profile);
	return pass->to->ops->add_window(pass->to, window, &profile, settled, pass->err);
}

/* Ships the closed windows that have settled by @monotonic, or that leave no @room for more. */
static int ship_settled(struct pass *pass, uint64_t monotonic, size_t room)
{
	while (pass->n_waiting > 1) {
		struct window *oldest = pass->waiting[0];

		/* After a reboot the difference wraps around, and no more names can come. */
		if (monotonic - oldest->closed_at < SETTLING_TIME &&
		    pass->n_waiting + room <= WAITING_MAX)
			break;

		int r = ship_window(pass, oldest, true);
		if (r < 0)
			return r;
		window_free(oldest);
		memmove(pass->waiting, pass->waiting + 1,
			--pass->n_waiting * sizeof(struct window *));
		r = commit_if_full(pass);
		if (r < 0)
			return r;
	}
	return 0;
}

static int open_window(struct pass *pass, const struct event *event)
{
	const struct model *model = replay_model(pass->replay);
	const struct process *process;

	int r = ship_settled(pass, event->time, 1);
	if (r < 0)
		return r;

	struct window *window = window_new(&pass->cutter, model, pass->at);
	if (!window)
		return error_no_memory(pass->err);
	if (pass->n_waiting > 0)
		pass->waiting[pass->n_waiting - 1]->closed_at = event->time;
	pass->waiting[pass->n_waiting++] = window;

	if (pass->inventory && window->minute != pass->usage_listed_at / MINUTE * MINUTE) {
		pass->usage_listed_at = window->since;
		IDMAP_FOREACH(&model->processes, process)
			pass->inventory->add_usage(pass->to, model, process, window->since);
	}
	return 0;
}

static int take_lifetime(void *context, const struct lifetime *lifetime)
{
	struct pass *pass = context;

	if (!(lifetime->perms & PERM_EXEC) || (pass->skipping && lifetime->until))
		return 0;

	/* What a reboot ended is dated back, perhaps to before it was last seen to be there. */
	uint64_t seen_at = lifetime->until ? MAX(lifetime->until, pass->recording.id) : pass->now;
	pass->inventory->add_lifetime(pass->to, &pass->recording, lifetime, seen_at);
	return commit_if_full(pass);
}

static int check_memory(struct pass *pass, int result)
{
	return result == -ENOMEM ? error_no_memory(pass->err) : result;
}

/* Such a gap was never written, and another reading may not meet it. */
static bool is_made_by_reader(unsigned cause)
{
	return cause == GAP_VACUUMED || cause == GAP_DAMAGE;
}

static void take_gap(struct pass *pass, struct gap gap)
{
	bool by_reader = is_made_by_reader(gap.cause);
	uint64_t id = by_reader ? gap.cause
				: STABLE_HASH_NUMBERS(pass->recording.id, pass->at.epoch.segment,
						      pass->at.epoch.offset, pass->n_gaps++);

	if (pass->skipping && !by_reader)
		return;
	if (by_reader)
		say("the log from %s to %s %s", format_local_time(gap.since, 0).text,
		    format_local_time(gap.until, 0).text,
		    gap.cause == GAP_DAMAGE
			    ? "is damaged, and cannot be shipped"
			    : "was vacuumed before it was shipped; raise mmapd's --max-size or --max-age");
	if (pass->inventory)
		pass->inventory->add_gap(pass->to, &pass->recording, &gap, id);
}

/* For a pass that starts at the oldest epoch: what came before it may never have been shipped. */
static int report_vacuumed(struct pass *pass)
{
	struct gap gap = { .since = pass->shipment->position.shipped_until,
			   .until = pass->vacuumed_until,
			   .cause = GAP_VACUUMED };

	if (!gap.since && pass->inventory) {
		int r = pass->inventory->last_heard(pass->to, &pass->recording, &gap.since,
						    pass->err);
		if (r < 0)
			return r;
	}
	gap.since = gap.since ?: pass->recording.id;
	if (gap.since < gap.until)
		take_gap(pass, gap);
	return 0;
}

static int take_recording(struct pass *pass, const struct recording *recording)
{
	const struct recording *old = &pass->recording;
	struct gap reboot = { .since = pass->now, .until = recording->id, .cause = GAP_RESTART };
	bool is_first = old->id == 0;

	if (pass->inventory && !is_first && old->id != recording->id) {
		pass->inventory->add_report(pass->to, old, pass->now);
		/* No event of either boot can tell of the time between them. */
		if (memcmp(old->boot, recording->boot, BOOT_ID_SIZE) != 0)
			pass->inventory->add_gap(pass->to, old, &reboot, GAP_RESTART);
	}
	pass->recording = *recording;

	if (is_first && pass->early_damage.until)
		take_gap(pass, pass->early_damage);
	return is_first && pass->vacuumed_until ? report_vacuumed(pass) : 0;
}

/* A process that is younger than this minute's list gets its row when it is measured. */
static void take_usage(struct pass *pass, const struct event *event)
{
	const struct model *model = replay_model(pass->replay);
	const struct process *process = model_process(model, event->pid);

	if (!process || model_wall_time(model, process->since) < pass->usage_listed_at)
		return;

	struct process measured = *process;
	measured.resident_bytes = event->resident_bytes;
	pass->inventory->add_usage(pass->to, model, &measured, pass->now);
}

static void advance(struct pass *pass, const struct event *event)
{
	struct log_position epoch = log_reader_epoch(replay_reader(pass->replay));

	if (!same_epoch(epoch, pass->at.epoch)) {
		pass->at = (struct place){ .epoch = epoch };
		pass->n_gaps = 0;
	}
	pass->at.monotonic = event->time;
	pass->skipping = pass->skipping && same_epoch(epoch, pass->resume.epoch) &&
			 pass->at.index < pass->resume.index &&
			 event->time <= pass->resume.monotonic;
}

static int place_in_window(struct pass *pass, const struct event *event)
{
	const struct model *model = replay_model(pass->replay);

	pass->now = model_wall_time(model, event->time);
	int cuts = cutter_take(&pass->cutter, model, pass->at.epoch, event);
	if (cuts < 0 || pass->skipping)
		return check_memory(pass, MIN(cuts, 0));
	if (cuts || pass->n_waiting == 0)
		return open_window(pass, event);
	return ship_settled(pass, event->time, 0);
}

static int take_event(struct pass *pass, const struct event *event)
{
	int r = 0;

	if (event->type == EVENT_GAP && is_made_by_reader(event->gap.cause)) {
		if (pass->recording.id)
			take_gap(pass, replay_gap(pass->replay, event));
		else
			pass->early_damage = replay_gap(pass->replay, event);
		return 0;
	}

	advance(pass, event);
	if (event->type == EVENT_RECORDING)
		r = take_recording(pass, event->recording);
	else if (event->type == EVENT_GAP)
		take_gap(pass, replay_gap(pass->replay, event));
	else if (event_is_in_window(event))
		r = place_in_window(pass, event);
	if (r < 0)
		return r;

	if (event->type == EVENT_SAMPLE && !pass->skipping)
		r = window_add_sample(pass->waiting[pass->n_waiting - 1], pass->replay, event);
	else if (event->type == EVENT_USAGE && !pass->skipping && event->pid && pass->inventory)
		take_usage(pass, event);
	for (size_t i = 0; r >= 0 && event->type != EVENT_SAMPLE && i < pass->n_waiting; i++)
		r = collector_take(pass->waiting[i]->collector, pass->replay, event, 0);
	pass->at.index++;
	return r < 0 ? check_memory(pass, r) : commit_if_full(pass);
}

/* Goes to where the last pass left off, if that is in the log. */
static int seek(struct pass *pass)
{
	struct position *position = &pass->shipment->position;
	const struct log_epoch *epoch;
	struct log_epoch oldest = { 0 };

	int r = find_epoch(pass, position->next.epoch, &epoch, &oldest);
	if (r < 0)
		return r;

	if (epoch && epoch->since.wall == position->epoch_since) {
		pass->resume = held_since(pass) ? pass->shipment->next : position->next;
		pass->skipping = pass->resume.index > 0;
		return replay_seek(pass->replay, pass->resume.epoch, pass->err);
	}

	if (held_since(pass))
		pass->to->ops->let_go(pass->to);
	if (position->next.epoch.segment >= oldest.position.segment && position->epoch_since) {
		say("the log is no longer the one that was being shipped; shipping all of it");
		position->shipped_until = 0;
	}
	position->next = (struct place){ .epoch = oldest.position };
	position->epoch_since = oldest.since.wall;
	if (oldest.position.segment > FIRST_SEGMENT)
		pass->vacuumed_until = oldest.since.wall;
	return 0;
}

static int read_log(struct pass *pass)
{
	const struct model *model = replay_model(pass->replay);
	int r = seek(pass);

	while (r >= 0) {
		const struct event *event = NULL;

		int step = replay_next(pass->replay, &event, pass->err);
		if (step < 0)
			return step;
		if (step == REPLAY_EVENT) {
			r = take_event(pass, event);
		} else if (step == REPLAY_STATE && model->has_recording) {
			r = take_recording(pass, &model->recording);
			pass->now = replay_now(pass->replay);
		}
		if (r >= 0 && pass->lifetimes)
			r = check_memory(
				pass, lifetimes_take(pass->lifetimes, pass->replay, step, event));
		if (step == REPLAY_END)
			break;
	}
	return r;
}

/* Sets *@next to where the next pass has to start. */
static int ship_unsettled(struct pass *pass, struct place *next)
{
	/* Where fuller rows can replace these, the next pass builds them again, whole. */
	if (!pass->to->ops->held_since)
		*next = pass->at;
	else if (held_since(pass))
		*next = *held_since(pass);

	for (size_t i = 0; i < pass->n_waiting; i++) {
		int r = ship_window(pass, pass->waiting[i], false);
		if (r >= 0 && pass->to->ops->is_full(pass->to))
			r = pass->to->ops->flush(pass->to, pass->err);
		if (r < 0)
			return r;
	}
	if (held_since(pass))
		pass->to->ops->let_go(pass->to);
	return 0;
}

static int finish(struct pass *pass, bool eager)
{
	struct log_time reached = log_reader_reached(replay_reader(pass->replay));

	pass->now = MAX(pass->now, reached.wall);
	int r = ship_settled(pass, reached.monotonic, 0);

	/* No event has come to close the last window, but its minute is over. */
	eager = eager || pass->n_waiting == 0 ||
		pass->now >= pass->waiting[pass->n_waiting - 1]->minute + MINUTE + SETTLING_TIME;
	uint64_t until = eager ? pass->now : pass->waiting[0]->since;

	if (r >= 0 && pass->lifetimes && eager)
		r = check_memory(pass, lifetimes_flush(pass->lifetimes));
	if (r >= 0 && pass->lifetimes)
		r = check_memory(pass, lifetimes_visit_open(pass->lifetimes, take_lifetime, pass));
	if (r < 0)
		return r;

	struct place next = pass->n_waiting ? pass->waiting[0]->start : pass->at;
	if (eager && pass->n_waiting > 0)
		r = ship_unsettled(pass, &next);
	if (r < 0)
		return r;
	if (pass->inventory && pass->recording.id)
		pass->inventory->add_report(pass->to, &pass->recording, until);
	return commit(pass, pass->n_waiting ? &next : NULL, until);
}

int shipment_pass(struct shipment *shipment, bool eager, struct mmapd_error *err)
{
	static const struct selection everything = { 0 };
	_cleanup_(pass_done) struct pass pass = {
		.shipment = shipment,
		.to = shipment->to,
		.inventory = shipment->to->ops->inventory,
		.err = err,
	};

	int r = pass.to->ops->begin(pass.to, &shipment->position, err);
	if (r >= 0)
		r = replay_open(shipment->dir, &everything, &pass.replay, err);
	if (r >= 0)
		r = symbols_open(shipment->dir, &pass.symbolizer, err);
	if (r < 0)
		return r;

	symbolizer_set_cache_size(pass.symbolizer, SYMBOL_CACHE_SIZE);
	if (pass.inventory && !(pass.lifetimes = lifetimes_new(take_lifetime, &pass)))
		return error_no_memory(err);

	r = read_log(&pass);
	return r < 0 ? r : finish(&pass, eager);
}
