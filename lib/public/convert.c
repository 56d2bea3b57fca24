#include "public/convert.h"

#include "replay/stamp.h"

/* The size of a query in the first release, and hence the least. */
#define QUERY_SIZE_MIN (offsetof(struct mmapd_query, flags) + sizeof(uint64_t))
#define QUERY_SIZE_MAX 4096
#define KNOWN_FLAGS (MMAPD_QUERY_FOLLOW | MMAPD_QUERY_HISTORY | MMAPD_QUERY_KERNEL_STAMPS)

_Static_assert(MMAPD_PERM_READ == PERM_READ && MMAPD_PERM_WRITE == PERM_WRITE &&
		       MMAPD_PERM_EXEC == PERM_EXEC && MMAPD_PERM_SHARED == PERM_SHARED,
	       "permissions are passed on as they are");

/* Fields that the caller's header lacks stay zero. Those that this library lacks have to be. */
static int copy_query(const struct mmapd_query *query, struct mmapd_query *copy,
		      struct mmapd_error *err)
{
	if (query->size < QUERY_SIZE_MIN || query->size > QUERY_SIZE_MAX)
		return error_set(err, EINVAL, "set the query's size to sizeof(struct mmapd_query)");

	bool is_newer = query->flags & ~KNOWN_FLAGS;
	for (size_t i = sizeof(*copy); i < query->size; i++)
		is_newer |= ((const uint8_t *)query)[i] != 0;
	if (is_newer)
		return error_set(err, EOPNOTSUPP,
				 "the query has a flag or field that libmmapd " MMAPD_VERSION
				 " does not know; upgrade it");
	memcpy(copy, query, MIN(query->size, sizeof(*copy)));
	return 0;
}

static int time_from(const struct mmapd_log *log, const struct mmapd_time *time, uint64_t flags,
		     struct log_time *ret, struct mmapd_error *err)
{
	if (time->monotonic && !time->wall)
		return stamp_locate(log->dir, time->monotonic, flags & MMAPD_QUERY_KERNEL_STAMPS,
				    ret, err);
	*ret = (struct log_time){ .monotonic = time->monotonic, .wall = time->wall };
	memcpy(ret->boot, time->boot, BOOT_ID_SIZE);
	return 0;
}

int query_from_public(const struct mmapd_log *log, const struct mmapd_query *query,
		      struct public_query *ret, struct mmapd_error *err)
{
	struct selection *selection = &ret->selection;
	struct mmapd_query copy = { 0 };

	int r = query ? copy_query(query, &copy, err) : 0;
	if (r < 0)
		return r;
	*ret = (struct public_query){
		.selection = { copy.pid, copy.comm, copy.unit, copy.cgroup, copy.container,
			       copy.pod, copy.pod_namespace,
			       .follows = copy.flags & MMAPD_QUERY_FOLLOW },
		.interval = copy.interval,
		.history = copy.flags & MMAPD_QUERY_HISTORY,
	};
	r = time_from(log, &copy.since, copy.flags, &selection->exact_since, err);
	if (r >= 0)
		r = time_from(log, &copy.until, copy.flags, &selection->exact_until, err);
	if (r >= 0)
		r = time_from(log, &copy.at, copy.flags, &ret->at, err);
	if (r < 0)
		return r;
	selection->since = selection->exact_since.wall;
	selection->until = selection->exact_until.wall;
	if (selection_is_backwards(selection))
		return error_set(err, EINVAL, "the query's window ends before it starts");
	return 0;
}

int question_about_process(const struct mmapd_log *log, const struct mmapd_query *query,
			   struct public_query *ret, struct mmapd_error *err)
{
	int r = query_from_public(log, query, ret, err);
	if (r < 0)
		return r;

	ret->selection.follows = false;
	r = ret->selection.pid ? selection_check_pids(ret->selection.pid, err) : 0;
	if (r >= 0 && r != 1)
		return error_set(err, EINVAL, "the query's pid has to name one process");
	return MIN(r, 0);
}

struct mmapd_time public_time(const struct log_time *time)
{
	struct mmapd_time result = { .wall = time->wall, .monotonic = time->monotonic };

	memcpy(result.boot, time->boot, BOOT_ID_SIZE);
	return result;
}

struct mmapd_coverage public_coverage(const struct coverage *coverage)
{
	return (struct mmapd_coverage){
		.size = sizeof(struct mmapd_coverage),
		.gaps = coverage->mapping_gaps.count,
		.lost = coverage->mapping_gaps.lost,
		.sample_gaps = coverage->sample_gaps.count,
		.poll_delay = coverage->poll_delay,
		.certain = coverage_is_certain(coverage, BASIS_MAPPINGS),
		.damaged = coverage->mapping_gaps.causes & 1U << GAP_DAMAGE,
		.polled = coverage->missing_ever & RECORDED_UNMAPS,
		.no_data = coverage->missing_ever & RECORDED_DATA,
		.clock_stepped = coverage->repeated_time || coverage->skipped_time,
	};
}

struct mmapd_mapping public_mapping(const struct mapping *mapping, uint64_t mapped_at)
{
	struct file_id id = mapping->file ? mapping->file->id : (struct file_id){ 0 };

	return (struct mmapd_mapping){
		.size = sizeof(struct mmapd_mapping),
		.start = mapping->start,
		.end = mapping->end,
		.offset = mapping->offset,
		.inode = id.inode,
		.mapped_at = mapped_at,
		.path = mapping->file ? mapping->file->path->bytes : "",
		.kind = mapping_kind_name(mapping_kind(mapping)),
		.call = call_name(mapping->call),
		.device_major = id.major,
		.device_minor = id.minor,
		.perms = mapping->perms,
		.tid = mapping->tid,
		.synthesized = mapping->synthesized,
	};
}
