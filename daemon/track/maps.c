/*
 * A record shows a whole line of /proc/PID/maps, after merging, and not what the call did. The
 * event is the difference from the model, so that each page keeps the birth and stack of its own
 * call.
 */
#include "track/state.h"

enum change {
	CHANGE_NONE,
	CHANGE_PERMISSIONS,
	CHANGE_PAGES,
	CHANGE_HOLE, /* New pages, where there were none. */
};

static struct file *region_file(struct tracker *tracker, const struct region *region,
				uint64_t version)
{
	struct file_id id = { region->major, region->minor, region->inode, version };

	return pool_file(tracker->setup.pool, region->name, region->name_size, id);
}

int maps_request_file(struct tracker *tracker, const struct region *region, uint64_t generation,
		      uint32_t pid, uint32_t tid, uint64_t time, uint64_t exited_at,
		      struct file **ret)
{
	*ret = NULL;
	if (!(region->perms & PERM_EXEC) || !region_is_file(region))
		return 0;

	struct mapped_file mapped = {
		.file = region_file(tracker, region, 0),
		.start = region->start,
		.end = region->end,
		.time = time,
		.generation = generation,
		.exited_at = exited_at,
		.pid = pid,
		.tid = tid,
	};
	*ret = mapped.file;
	return mapped.file ? objects_request(tracker->setup.objects, &mapped) : -ENOMEM;
}

int maps_resolve(struct tracker *tracker, const struct region *region, uint64_t time, bool may_wait,
		 struct mapping *ret, struct file_identity *ret_identity)
{
	*ret = (struct mapping){ .start = region->start,
				 .end = region->end,
				 .perms = region->perms };
	if (region->name_size == 0 && !region_is_file(region))
		return 0;

	if (region_is_named(region, "[vdso]") && region->end > UINT32_MAX)
		ret->file = file_ref(objects_vdso(tracker->setup.objects));
	if (!ret->file)
		ret->file = region_file(tracker, region, 0);
	if (!ret->file)
		return -ENOMEM;
	if (file_is_backed(ret->file))
		ret->offset = region->offset;
	if (!region_is_file(region))
		return 0;

	struct file_identity identity = { 0 };
	enum identity_state state =
		objects_identify(tracker->setup.objects, ret->file, time, &identity);
	if (state == IDENTITY_PENDING && may_wait)
		return -EAGAIN;
	if (state != IDENTITY_KNOWN)
		return 0;
	if (ret_identity)
		*ret_identity = identity;
	file_unref(ret->file);
	ret->file = region_file(tracker, region, identity.version);
	return ret->file ? 0 : -ENOMEM;
}

static int put_part(struct tracker *tracker, struct watch *watch, const struct mapping *line,
		    struct file *file, uint64_t start, uint64_t end, struct cause cause)
{
	struct ledger *ledger = watch->ledger;
	struct event event = watch_event(tracker, watch, EVENT_MAP, cause.tid);
	bool is_guess = cause.tid && !cause.is_exact &&
			(watch_is_polled(tracker, watch) ||
			 (ledger_is_in_doubt(ledger) && doubt_overlaps(ledger, start, end)));

	event.map = (struct event_map){
		.start = start,
		.end = end,
		.offset = mapping_offset_at(line, start),
		.file = file,
		.perms = line->perms,
		.call = cause.call,
		.flags = (start > line->start ? MAP_JOINS_BELOW : 0) |
			 (end < line->end ? MAP_JOINS_ABOVE : 0) | (is_guess ? MAP_UNCERTAIN : 0),
	};
	ledger->changed_at = tracker->now;
	if (cause.call == CALL_MPROTECT)
		return emit(tracker, &event);

	if (end - start >= tracker->model->recording.map_stacks_size)
		event.map.stack = cause.stack;
	int r = ledger->unforked.root && cause.tid ? space_unmap(&ledger->unforked, start, end) : 0;
	return r < 0 ? r : emit(tracker, &event);
}

int maps_put(struct tracker *tracker, struct watch *watch, const struct mapping *line,
	     uint64_t start, uint64_t end, struct cause cause)
{
	cause.is_exact = true;
	return put_part(tracker, watch, line, line->file, start, end, cause);
}

/* How the model differs from @line at @at, and up to where. */
static enum change compare_at(const struct space *space, const struct mapping *line, uint64_t at,
			      uint64_t *ret_end)
{
	const struct mapping *old = space_next(space, at);

	if (!old || old->start > at) {
		*ret_end = old ? MIN(old->start, line->end) : line->end;
		return CHANGE_HOLE;
	}
	*ret_end = old->end < line->end ? space_line_end(space, old) : old->end;
	if (!mapping_same_pages(old, line, at))
		return CHANGE_PAGES;
	return old->perms == line->perms ? CHANGE_NONE : CHANGE_PERMISSIONS;
}

/* New permissions leave the name alone, but bring the version that code needs. */
static struct file *file_after_protecting(const struct mapping *old, const struct mapping *line)
{
	if (file_is_named(old->file, "[heap]") && !line->file)
		return old->file;
	return old->file && old->file->id.version ? old->file : line->file;
}

static int put_change(struct tracker *tracker, struct watch *watch, const struct mapping *line,
		      uint64_t start, uint64_t end, enum change change, struct cause cause)
{
	const struct mapping *old =
		change == CHANGE_PERMISSIONS ? space_find(watch_space(watch), start) : NULL;
	_cleanup_(file_unrefp) struct file *file =
		file_ref(old ? file_after_protecting(old, line) : line->file);

	if (old)
		cause.call = CALL_MPROTECT;
	return put_part(tracker, watch, line, file, start, end, cause);
}

int maps_overlay(struct tracker *tracker, struct watch *watch, const struct mapping *line,
		 uint64_t start, uint64_t end, struct cause cause, bool only_count)
{
	enum change run = CHANGE_NONE;
	uint64_t run_start = start, next = start;
	int n_events = 0;
	/* A call fills one hole at most, so where the model is right, the rest needs no look. */
	bool is_one_run =
		cause.tid && !watch->ledger->doubt.root && !watch_is_polled(tracker, watch);

	for (uint64_t at = start;; at = MIN(next, end)) {
		enum change change =
			at < end ? compare_at(watch_space(watch), line, at, &next) : CHANGE_NONE;

		if (change == CHANGE_HOLE && run == CHANGE_NONE && is_one_run) {
			int r = put_change(tracker, watch, line, at, MIN(next, end), change, cause);

			return r < 0 ? r : n_events + 1;
		}
		if (change == CHANGE_HOLE)
			change = CHANGE_PAGES;
		if (change != run && run != CHANGE_NONE) {
			int r = only_count ? 0
					   : put_change(tracker, watch, line, run_start, at, run,
							cause);
			if (r < 0)
				return r;
			n_events++;
		}
		if (at >= end)
			return n_events;
		if (change != run)
			run_start = at;
		run = change;
	}
}

int maps_remove(struct tracker *tracker, struct watch *watch, uint64_t start, uint64_t end,
		struct cause cause)
{
	struct ledger *ledger = watch->ledger;
	struct event event = watch_event(tracker, watch, EVENT_UNMAP, cause.tid);

	int r = cause.tid ? doubt_settle(tracker, watch, start, end) : 0;
	if (r == 0 && ledger->unforked.root)
		r = space_unmap(&ledger->unforked, start, end);
	ledger->changed_at = tracker->now;

	uint64_t bytes = space_measure(watch_space(watch), &start, &end);
	if (r < 0 || bytes == 0)
		return r;
	event.unmap = (struct event_unmap){ start, end, bytes, 0, cause.call };
	if (!cause.tid)
		event.unmap.since =
			MAX(ledger->known_until, space_find(watch_space(watch), start)->born);
	return emit(tracker, &event);
}

static bool has_stack_ending_at(const struct watch *watch, uint64_t end)
{
	const struct mapping *top = space_find(watch_space(watch), end - 1);

	return top && top->end == end && !file_is_backed(top->file);
}

/* Reading another process's memory can grow its stack, and the record then names the reader. */
static int take_foreign_stack(struct tracker *tracker, const struct region *region)
{
	struct watch *watch;

	IDMAP_FOREACH(&tracker->watches, watch) {
		int r = has_stack_ending_at(watch, region->end)
				? doubt_untraced(tracker, watch, region->start, region->end)
				: 0;
		if (r < 0)
			return r;
	}
	return 0;
}

static bool is_foreign_stack(const struct watch *watch, const struct record_map *map)
{
	uint64_t start = map->region.start, end = map->region.end;

	if (!region_is_named(&map->region, "[stack]") || ledger_is_in_doubt(watch->ledger))
		return false;
	return map->foreign || space_measure(watch_space(watch), &start, &end) == 0;
}

static enum call guess_call(const struct record_map *map)
{
	const struct region *region = &map->region;

	if (map->by_brk || region_is_named(region, "[heap]"))
		return CALL_BRK;
	if (region_is_named(region, "[stack]"))
		return CALL_STACK;
	if (region->name_size > 5 && memcmp(region->name, "/SYSV", 5) == 0)
		return CALL_SHMAT;
	return CALL_MMAP;
}

static int take_line(struct tracker *tracker, struct watch *watch, const struct record *record,
		     const struct mapping *line)
{
	const struct record_map *map = &record->map;
	_cleanup_(stack_unrefp) struct stack *stack =
		samples_claim_call_stack(tracker, record->tid);
	struct cause cause = { .tid = record->tid, .call = guess_call(map), .stack = stack };
	bool is_fixed = map->fixed_start < map->fixed_end;
	int r = 0;

	if (cause.call == CALL_STACK)
		cause.stack = NULL;
	if (is_fixed) {
		cause.call = CALL_MMAP;
		r = maps_put(tracker, watch, line, map->fixed_start, map->fixed_end, cause);
	}
	if (r == 0)
		r = maps_overlay(tracker, watch, line, line->start, line->end, cause, false);

	/* Nothing differs: what was there went unseen, and is back. */
	if (r == 0 && !is_fixed && cause.call != CALL_STACK &&
	    (watch_is_polled(tracker, watch) || ledger_is_in_doubt(watch->ledger)))
		r = put_part(tracker, watch, line, line->file, line->start, line->end, cause);
	return r < 0 ? r : doubt_settle(tracker, watch, line->start, line->end);
}

/* The scout misses a process that it did not know to belong. */
static int request_late(struct tracker *tracker, struct record *record)
{
	_cleanup_(file_unrefp) struct file *file = NULL;

	if (record->map.requested)
		return 0;
	record->map.requested = true;
	return maps_request_file(tracker, &record->map.region, record->map.generation, record->pid,
				 record->tid, record->time, 0, &file);
}

int maps_take(struct tracker *tracker, struct watch *watch, struct record *record)
{
	struct region *region = &record->map.region;
	struct ledger *ledger = watch->ledger;

	if (exec_is_phantom(tracker, &record->map))
		return 0;
	if (region_is_named(region, "//toolong") || region_is_named(region, "//enomem"))
		return doubt_untraced(tracker, watch, region->start, region->end);
	if (ledger->exec_phase == EXEC_ENDING &&
	    (!region->name_size || region->name[0] != '[' || region_is_named(region, "[stack]") ||
	     region_is_named(region, "[heap]")))
		ledger->exec_phase = EXEC_OVER;
	if (ledger->exec_phase == EXEC_OVER && is_foreign_stack(watch, &record->map))
		return take_foreign_stack(tracker, region);

	/* The first growth of the heap comes before the kernel knows it as one. */
	if (record->map.by_brk && region->name_size == 0) {
		region->name = "[heap]";
		region->name_size = (uint32_t)strlen(region->name);
	}

	struct file_identity identity = { 0 };
	struct mapping line = { 0 };
	bool may_wait = region_is_file(region) && record_may_wait(record, VERSION_WAIT_MAX);
	int r = request_late(tracker, record);
	if (r == 0)
		r = maps_resolve(tracker, region, record->time, may_wait, &line, &identity);
	if (r == 0)
		r = ledger->exec_phase == EXEC_OVER
			    ? take_line(tracker, watch, record, &line)
			    : exec_take_map(tracker, watch, record, line, &identity);
	file_unref(line.file);
	schedule_activity(tracker, watch, true);
	return r;
}
