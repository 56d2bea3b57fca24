#include "answers/resolve.h"

/* A pass over the life of the moment's process, for the resolutions that are not yet searched. */
struct occupant_search {
	struct resolver *resolver;
	struct replay *replay;
	uint32_t pid;
	uint64_t previous; /* The wall time of the step before. */
	bool was_uncertain;
};

static void forget_occupants(struct resolution *resolution)
{
	for (size_t i = 0; i < resolution->occupants.n; i++)
		occupant_done(&resolution->occupants.items[i]);
	resolution->occupants.n = 0;
}

void resolver_done(struct resolver *resolver)
{
	for (size_t i = 0; i < resolver->resolutions.n; i++) {
		forget_occupants(&resolver->resolutions.items[i]);
		free(resolver->resolutions.items[i].occupants.items);
	}
	free(resolver->resolutions.items);
	*resolver = (struct resolver){ 0 };
}

int resolver_add(struct resolver *resolver, uint64_t address)
{
	return array_push(&resolver->resolutions, (struct resolution){ .address = address });
}

bool resolver_next_row(const struct resolver *resolver, struct resolver_row *row)
{
	if (row->next_resolution == resolver->resolutions.n)
		return false;

	const struct resolution *resolution = &resolver->resolutions.items[row->next_resolution];
	row->resolution = resolution;
	row->occupant =
		resolution->occupants.n ? &resolution->occupants.items[row->next_occupant] : NULL;
	row->certain =
		resolver->history && row->occupant ? row->occupant->certain : resolution->certain;
	if (++row->next_occupant >= resolution->occupants.n) {
		row->next_resolution++;
		row->next_occupant = 0;
	}
	return true;
}

static struct occupant *current_occupant(const struct resolution *resolution)
{
	size_t n = resolution->occupants.n;
	struct occupant *last = n ? &resolution->occupants.items[n - 1] : NULL;

	return last && last->departure == DEPARTURE_NONE ? last : NULL;
}

static int move_in(struct resolution *resolution, const struct memory *memory, uint64_t mapped_at)
{
	struct occupant occupant = { .mapped_at = mapped_at, .certain = true };

	if (array_push(&resolution->occupants, occupant) < 0)
		return -ENOMEM;
	occupant_capture(current_occupant(resolution), memory, resolution->address);
	return 0;
}

static void move_out(const struct occupant_search *search, struct occupant *occupant,
		     const struct event *event, uint64_t address)
{
	const struct log_time *now = replay_instant(search->replay);

	occupant->unmapped_at = now->wall;
	occupant->vacant_for =
		saturating_sub(search->resolver->moment->time.monotonic, now->monotonic);
	occupant->certain = !search->was_uncertain;
	if (!event || event->synthesized || (event->type == EVENT_UNMAP && event->unmap.since)) {
		occupant->departure = DEPARTURE_UNSEEN;
		occupant->certain = false;
		if (event && event->type == EVENT_UNMAP && event->unmap.since)
			occupant->unmapped_since =
				replay_wall_time(search->replay, event->unmap.since);
		else if (!event)
			occupant->unmapped_since = search->previous;
		return;
	}
	occupant->unmapped_by = event->tid;
	if (event->type == EVENT_UNMAP) {
		occupant->departure = DEPARTURE_UNMAPPED;
		occupant->unmap_call = event->unmap.call;
	} else if (event->type == EVENT_MOVE) {
		bool is_source = address >= event->move.start && address < event->move.end;

		occupant->departure = is_source ? DEPARTURE_MOVED : DEPARTURE_REPLACED;
		occupant->unmap_call = CALL_MREMAP;
	} else if (event->type == EVENT_MAP) {
		occupant->departure = DEPARTURE_REPLACED;
		occupant->unmap_call = event->map.call;
	} else {
		occupant->departure = DEPARTURE_EXEC;
		occupant->unmap_call = CALL_EXEC;
	}
}

/* The loader maps a library whole, and then each segment again: the same page stays. */
static bool is_same_stay(const struct mapping *old, const struct mapping *fresh, uint64_t address)
{
	return mapping_same_pages(old, fresh, address) &&
	       (file_is_backed(old->file) || old->born == fresh->born);
}

/* After a change of @memory, which @event made unless it is NULL. */
static int compare(const struct occupant_search *search, struct resolution *resolution,
		   const struct memory *memory, const struct event *event)
{
	const struct mapping *mapping =
		memory ? space_find(&memory->space, resolution->address) : NULL;
	struct occupant *occupant = current_occupant(resolution);

	if (occupant && mapping && is_same_stay(&occupant->mapping, mapping, resolution->address)) {
		if (mapping->born != occupant->mapping.born)
			occupant->mapped_at = replay_wall_time(search->replay, mapping->born);
		occupant_capture(occupant, memory, resolution->address);
		return 0;
	}
	if (occupant)
		move_out(search, occupant, event, resolution->address);
	if (!mapping)
		return 0;
	if (!search->resolver->history)
		forget_occupants(resolution);
	bool has_moved = event && event->type == EVENT_MOVE;
	return move_in(resolution, memory,
		       replay_wall_time(search->replay, has_moved ? event->time : mapping->born));
}

static bool touches(const struct event *event, uint64_t address)
{
	const struct event_move *move = &event->move;

	switch (event->type) {
	case EVENT_MAP:
		return address >= event->map.start && address < event->map.end;
	case EVENT_UNMAP:
		return address >= event->unmap.start && address < event->unmap.end;
	case EVENT_MOVE:
		return (address >= move->start && address < move->end) ||
		       (address >= move->to && address - move->to < move->end - move->start);
	default:
		return event->type == EVENT_EXEC || event->type == EVENT_FORK;
	}
}

static const struct memory *watched_memory(const struct occupant_search *search)
{
	const struct process *process = model_process(replay_model(search->replay), search->pid);

	return replay_selects(search->replay, process) ? process->memory : NULL;
}

static bool concerns(const struct occupant_search *search, const struct event *event)
{
	if (event->pid == search->pid)
		return true;

	const struct memory *memory = watched_memory(search);
	const struct process *sharer =
		memory && memory->users > 1
			? model_process(replay_model(search->replay), event->pid)
			: NULL;
	return sharer && sharer->memory == memory;
}

/* @event is NULL for a new state. */
static int take_step(struct occupant_search *search, const struct event *event)
{
	const struct resolver *resolver = search->resolver;
	const struct memory *memory = NULL;
	bool is_touched = false;

	for (size_t i = 0; i < resolver->resolutions.n; i++) {
		struct resolution *resolution = &resolver->resolutions.items[i];

		if (resolution->searched || (event && !touches(event, resolution->address)))
			continue;
		if (!is_touched && event && !concerns(search, event))
			return 0;
		is_touched = true;
		memory = watched_memory(search);
		struct occupant *occupant = current_occupant(resolution);
		if (event && occupant)
			occupant_capture(occupant, memory, resolution->address);
	}
	if (!is_touched)
		return 0;

	search->was_uncertain = memory && memory->uncertain;
	int r = replay_apply(search->replay);
	memory = watched_memory(search);
	for (size_t i = 0; i < resolver->resolutions.n && r == 0; i++) {
		struct resolution *resolution = &resolver->resolutions.items[i];

		if (!resolution->searched && (!event || touches(event, resolution->address)))
			r = compare(search, resolution, memory, event);
	}
	return r;
}

/* Reads up to the end of the window or, unless it is NULL, up to the epoch @limit. */
static int read_until(struct occupant_search *search, const struct log_epoch *limit,
		      struct mmapd_error *err)
{
	struct log_reader *reader = replay_reader(search->replay);
	const struct event *event;
	int r;

	for (bool is_first = true; (r = replay_next(search->replay, &event, err)) > REPLAY_END;
	     is_first = false) {
		if (limit && !is_first && r == REPLAY_EVENT &&
		    position_compare(log_reader_epoch(reader), limit->position) >= 0)
			return 0;
		if (take_step(search, r == REPLAY_EVENT ? event : NULL) < 0)
			return error_no_memory(err);
		search->previous = replay_now(search->replay);
	}
	return r;
}

static int await_objects(struct replay *replay, const struct resolution *resolution,
			 struct mmapd_error *err)
{
	int r = 0;

	for (size_t i = 0; i < resolution->occupants.n && r == 0; i++) {
		const struct occupant *occupant = &resolution->occupants.items[i];
		const struct file *file =
			occupant->image ? occupant->image : occupant->mapping.file;

		if (file && !file->object)
			r = replay_await_object(replay, file, err);
	}
	return r;
}

/* Returns how many resolutions have no occupant yet, or a negative errno. */
static int settle_found(struct occupant_search *search, struct mmapd_error *err)
{
	int left = 0;

	for (size_t i = 0; i < search->resolver->resolutions.n; i++) {
		struct resolution *resolution = &search->resolver->resolutions.items[i];
		struct occupant *occupant = current_occupant(resolution);

		if (resolution->searched)
			continue;
		if (occupant && !resolution->mapped)
			move_out(search, occupant, NULL, resolution->address);
		else if (occupant)
			occupant_capture(occupant, watched_memory(search), resolution->address);
		resolution->searched = resolution->occupants.n > 0;
		left += !resolution->searched;

		int r = await_objects(search->replay, resolution, err);
		if (r < 0)
			return r;
	}
	return left;
}

static int search_backwards(struct occupant_search *search, struct mmapd_error *err)
{
	const struct resolver *resolver = search->resolver;
	const struct timeline *timeline = replay_timeline(search->replay);
	size_t first = timeline->since.epoch, last = timeline->until.epoch;
	int r = 1;

	for (size_t end = last + 1; end > first && r > 0; end--) {
		const struct log_epoch *epoch = &timeline->epochs.items[end - 1];

		r = replay_seek(search->replay, epoch->position, err);
		if (r >= 0)
			r = read_until(search, end > last ? NULL : epoch + 1, err);
		if (r >= 0)
			r = settle_found(search, err);
		if (resolver->tell)
			resolver->tell(resolver->tell_context,
				       (double)(last + 1 - end) / (double)(last + 1 - first));
	}
	return r;
}

/* A gap after the last occupant left may hide another, and one in a stay may hide its end. */
static void judge(struct resolver *resolver, const struct coverage *coverage)
{
	uint32_t pid = resolver->moment->process->pid;
	uint64_t now = resolver->moment->time.wall;
	bool is_polled = coverage->missing_ever & RECORDED_UNMAPS, is_doubted = false;

	for (size_t i = 0; i < resolver->resolutions.n; i++) {
		struct resolution *resolution = &resolver->resolutions.items[i];
		size_t n = resolution->occupants.n;

		if (!resolver->history &&
		    (resolution->mapped || resolution->address < NULL_PAGE_END))
			continue;
		uint64_t since =
			n && !resolver->history ? resolution->occupants.items[0].unmapped_at : 0;
		bool is_sure = !is_polled && !coverage_has_gap(coverage, pid, since, now);
		for (size_t j = 0; j < n; j++) {
			struct occupant *occupant = &resolution->occupants.items[j];
			uint64_t until = occupant->unmapped_at ? occupant->unmapped_at : now;

			is_sure &= occupant->certain;
			occupant->certain &=
				!is_polled &&
				(occupant->unmapped_at || resolver->moment->certain) &&
				!coverage_has_gap(coverage, pid, occupant->mapped_at, until);
		}
		resolution->certain &= is_sure;
		is_doubted |= !is_sure;
	}
	resolver->coverage.missing_ever |= coverage->missing_ever;
	if (!is_doubted)
		return;
	resolver->coverage.poll_delay = MAX(resolver->coverage.poll_delay, coverage->poll_delay);
	resolver->coverage.unsettled |= !is_polled;
	if (coverage->mapping_gaps.count > resolver->coverage.mapping_gaps.count)
		resolver->coverage.mapping_gaps = coverage->mapping_gaps;
}

static int search(struct resolver *resolver, struct mmapd_error *err)
{
	_cleanup_(replay_freep) struct replay *replay = NULL;
	const struct moment *moment = resolver->moment;
	struct found_process found = { .id = moment->id,
				       .first = moment->time,
				       .last = moment->time };

	found.first.monotonic = moment->process->since;
	found.first.wall = replay_wall_time(moment->replay, moment->process->since);
	struct selection life =
		process_life(&found, &(struct selection){ .since = resolver->since });
	int r = replay_open(resolver->dir, &life, &replay, err);
	if (r < 0)
		return r;

	struct occupant_search search = { .resolver = resolver,
					  .replay = replay,
					  .pid = moment->process->pid };
	replay_focus(replay, search.pid);
	if (resolver->history) {
		replay_set_progress(replay, resolver->tell, resolver->tell_context);
		r = read_until(&search, NULL, err);
		if (r >= 0)
			r = settle_found(&search, err);
	} else {
		r = search_backwards(&search, err);
	}
	if (r >= 0)
		judge(resolver, replay_coverage(replay));
	return MIN(r, 0);
}

int resolver_run(struct resolver *resolver, struct mmapd_error *err)
{
	const struct moment *moment = resolver->moment;
	const struct memory *memory = moment->process->memory;
	bool needs_search = false;

	resolver->coverage = moment->coverage;
	for (size_t i = 0; i < resolver->resolutions.n; i++) {
		struct resolution *resolution = &resolver->resolutions.items[i];
		const struct mapping *mapping = space_find(&memory->space, resolution->address);

		resolution->mapped = mapping;
		resolution->certain = moment->certain &&
				      (mapping || (moment->coverage.recorded_ever & RECORDED_DATA));
		resolution->searched =
			!resolver->history && (mapping || resolution->address < NULL_PAGE_END);
		needs_search |= !resolution->searched;
		if (!mapping || resolver->history)
			continue;
		uint64_t mapped_at = replay_wall_time(moment->replay, mapping->born);
		if (move_in(resolution, memory, mapped_at) < 0)
			return error_no_memory(err);
		int r = await_objects(moment->replay, resolution, err);
		if (r < 0)
			return r;
	}
	return needs_search ? search(resolver, err) : 0;
}
