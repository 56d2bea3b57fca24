#include "snapshot/memory-limits.h"

#include "base/clock.h"
#include "base/hashset.h"
#include "decode/procfs.h"

/* cgroup v1 shows the lack of a limit as a number near the largest. */
#define LIMIT_MAX (UINT64_C(1) << 62)

/* At the start, thousands of processes are read, and neighbours mostly share a cgroup. */
#define UNLIMITED_MEMORY (200 * MSEC)

static const struct hierarchy {
	enum cgroup_file limit_file, stat_file;
	const char *anonymous_label, *shared_label;
} unified = { CGROUP_MEMORY_LIMIT, CGROUP_MEMORY_STAT, "anon ", "shmem " },
  legacy = { CGROUP_V1_MEMORY_LIMIT, CGROUP_V1_MEMORY_STAT, "total_rss ", "total_shmem " };

/* A cgroup without the controller has no files, and the one above it counts. */
static void read_level(struct broker_channel *channel, const struct hierarchy *hierarchy,
		       const char *path, uint64_t own_bytes, struct event_limits *nearest)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };

	broker_read_cgroup(channel, path, hierarchy->limit_file, &text);
	uint64_t limit = labelled_number(text.data, text.size, "");
	if (limit == 0 || limit >= LIMIT_MAX)
		return;

	text.size = 0;
	broker_read_cgroup(channel, path, hierarchy->stat_file, &text);
	uint64_t others = saturating_sub(
		labelled_number(text.data, text.size, hierarchy->anonymous_label) +
			labelled_number(text.data, text.size, hierarchy->shared_label),
		own_bytes);
	if (!nearest->cgroup_bytes ||
	    saturating_sub(limit, others) <
		    saturating_sub(nearest->cgroup_bytes, nearest->others_bytes)) {
		nearest->cgroup_bytes = limit;
		nearest->others_bytes = others;
	}
}

static int read_cgroups(struct broker_channel *channel, const struct buffer *cgroups,
			uint64_t own_bytes, struct event_limits *nearest)
{
	static _Thread_local uint64_t unlimited_hash, unlimited_at;
	bool is_v1;
	struct cursor found = cgroup_file_memory_path(cgroups->data, cgroups->size, &is_v1);
	uint64_t hash = hash_bytes(found.at, cursor_left(&found), 0);

	/* One outside the cgroup namespace is not below the root that is mounted. */
	if (!cursor_left(&found) || (cursor_left(&found) >= 3 && memcmp(found.at, "/..", 3) == 0) ||
	    (hash == unlimited_hash && clock_now() < unlimited_at + UNLIMITED_MEMORY))
		return 0;

	_cleanup_free_ char *path = strndup((const char *)found.at, cursor_left(&found));
	if (!path)
		return -ENOMEM;
	for (char *slash = strchr(path, '\0'); slash; slash = strrchr(path, '/')) {
		*slash = '\0';
		read_level(channel, is_v1 ? &legacy : &unified, path, own_bytes, nearest);
	}
	if (!nearest->cgroup_bytes) {
		unlimited_hash = hash;
		unlimited_at = clock_now();
	}
	return 0;
}

int memory_limits_read(struct broker_channel *channel, uint32_t pid, const struct buffer *cgroups,
		       const struct event_usage *usage, struct event_limits *ret)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };

	int r = broker_read_proc(channel, pid, 0, PROC_LIMITS, &text);
	if (r < 0 || text.size == 0)
		return r ?: -ESRCH;
	*ret = (struct event_limits){ .address_space_bytes = labelled_number(text.data, text.size,
									     "Max address space") };
	return read_cgroups(channel, cgroups, usage_held_bytes(usage), ret);
}
