/* An exec, whose records do not quite describe the address space that it builds. */
#include <fcntl.h>

#include "base/io.h"
#include "track/state.h"

#define FOUR_GIB (4 * GIB)
#define UNKNOWN_IMAGE_AUDIT_DELAY (400 * MSEC)

int exec_find_host_layout(struct tracker *tracker)
{
	_cleanup_(buffer_done) struct buffer maps = { 0 };
	_cleanup_(buffer_done) struct buffer scratch = { 0 };
	struct region region;

	int r = read_file_at(AT_FDCWD, "/proc/self/maps", 64 * MIB, &maps);
	struct cursor text = cursor_over(maps.data, maps.size);
	while (r >= 0 && (r = maps_next(&text, &scratch, &region)) > 0) {
		if (region_is_named(&region, "[stack]"))
			tracker->stack_top = UINT64_C(2) << (63 - __builtin_clzll(region.start));
		if (region_is_named(&region, "[vsyscall]")) {
			tracker->vsyscall = region;
			tracker->vsyscall.name = "[vsyscall]";
		}
	}
	return r;
}

/* The arguments are put together on a stack at the very top, even by an exec that then fails. */
bool exec_is_phantom(const struct tracker *tracker, const struct record_map *map)
{
	const struct region *region = &map->region;

	return region->name_size == 0 && map->fixed_start == map->fixed_end &&
	       (region->perms & PERM_WRITE) &&
	       tracker->stack_top - region->end <= tracker->page_size;
}

int exec_take(struct tracker *tracker, struct watch *watch, const struct record *record)
{
	_cleanup_(text_unrefp) struct text *comm =
		pool_text(tracker->setup.pool, record->comm.name, record->comm.size);
	struct event event = watch_event(tracker, watch, EVENT_EXEC, record->pid);

	/* Twin events report it twice. */
	if (watch->ledger->exec_phase == EXEC_BEGUN && comm == watch->process->comm)
		return 0;
	event.comm = comm;
	int r = comm ? emit(tracker, &event) : -ENOMEM;
	if (r == 0)
		r = watch_renew_ledger(tracker, watch);
	if (r < 0)
		return r;

	struct ledger *ledger = watch->ledger;
	uint64_t blind_until = MAX(ledger->blind_until, tracker->blind_until);
	ledger->exec_phase = EXEC_BEGUN;
	watch->renamed_at = tracker->now;
	watch->unwatched = false;
	if (record->pid == tracker->setup.command_pid)
		tracker->setup.command_pid = 0;
	if (tracker->now < blind_until) {
		struct event_gap gap = { tracker->now, blind_until, .cause = GAP_LOST_SIGHT };

		r = doubt_raise(tracker, watch, 0, ADDRESS_END, gap);
	}
	if (r == 0)
		r = cover_keep_doubt(tracker, watch);

	/* A service or a container has entered its cgroup by now. The scout has asked which. */
	const struct inquiry *inquiry = idmap_get(&tracker->inquiries, record->pid);
	if (r == 0 && inquiry && inquiry->arrived_at && inquiry->look.result == 0 &&
	    inquiry->look.since > tracker->now)
		r = reconcile_facts(tracker, watch, &inquiry->look);
	schedule_activity(tracker, watch, true);
	return r;
}

/*
 * The loader first maps a whole image, to find room, and then gives back all but the first segment
 * without a record. For a large alignment it does that twice, the first time only to try.
 */
static int correct_image(struct tracker *tracker, struct watch *watch, const struct region *region,
			 const struct file_identity *identity, struct mapping *line,
			 struct cause cause)
{
	struct region last = watch->ledger->image;
	uint64_t size = region->end - region->start;
	bool is_again = last.inode == region->inode && last.major == region->major &&
			last.minor == region->minor;

	watch->ledger->image = *region;
	watch->ledger->image.name = NULL;
	if (is_again && (last.offset != region->offset || last.end - last.start != size))
		return 0;

	if (!identity->image_size)
		schedule_maps(tracker, watch->ledger, tracker->now + UNKNOWN_IMAGE_AUDIT_DELAY);
	else if (size == identity->image_size && identity->first_segment_size)
		line->end = MIN(line->end, line->start + identity->first_segment_size);
	if (is_again && size == identity->image_size)
		return maps_remove(tracker, watch, last.start, last.end, cause);
	return 0;
}

/* It has no record. */
static int add_vsyscall(struct tracker *tracker, struct watch *watch, struct cause cause)
{
	struct mapping line = { 0 };

	if (!tracker->vsyscall.end)
		return 0;
	int r = maps_resolve(tracker, &tracker->vsyscall, tracker->now, false, &line, NULL);
	if (r == 0)
		r = maps_put(tracker, watch, &line, line.start, line.end, cause);
	file_unref(line.file);
	return r;
}

int exec_take_map(struct tracker *tracker, struct watch *watch, const struct record *record,
		  struct mapping line, const struct file_identity *identity)
{
	const struct region *region = &record->map.region;
	struct cause cause = { .tid = record->tid, .call = CALL_EXEC };
	struct ledger *ledger = watch->ledger;
	int r = 0;

	if (ledger->exec_phase == EXEC_BEGUN)
		ledger->exec_phase = EXEC_LOADING;
	if (region_is_file(region))
		r = correct_image(tracker, watch, region, identity, &line, cause);
	if (r == 0)
		r = region_is_file(region)
			    ? maps_put(tracker, watch, &line, line.start, line.end, cause)
			    : maps_overlay(tracker, watch, &line, line.start, line.end, cause,
					   false);
	if (r >= 0)
		r = doubt_settle(tracker, watch, line.start, line.end);
	if (r < 0)
		return r;

	if (region_is_named(region, "[stack]"))
		ledger->is_32_bit = region->end <= FOUR_GIB;
	if (!region_is_named(region, "[vdso]"))
		return 0;
	ledger->exec_phase = EXEC_ENDING;
	return ledger->is_32_bit ? 0 : add_vsyscall(tracker, watch, cause);
}
