#include "broker/mapped-id.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/macro.h"

#define OWN_MAPS_SIZE_MAX (16 * MIB)

/* A control page, and room for a record with the longest path. */
#define RING_PAGES 3

struct mmap2_start {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, size, offset;
	struct mapped_id id;
};

/* The page is never touched, so the file may shrink. */
static void *map_page(int fd)
{
	return mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
}

static int proc_names(int proc_fd, int fd, struct mapped_id id)
{
	_cleanup_(buffer_done) struct buffer maps = { 0 };
	char start[24], expected[48];

	void *page = map_page(fd);
	if (page == MAP_FAILED)
		return -errno;
	buffer_put_byte(&maps, '\n');
	int r = read_file_at(proc_fd, "self/maps", OWN_MAPS_SIZE_MAX, &maps);
	munmap(page, 1);

	snprintf(start, sizeof(start), "\n%08" PRIxPTR "-", (uintptr_t)page);
	const char *field =
		r == 0 && buffer_string(&maps) ? strstr((char *)maps.data, start) : NULL;
	for (int skipped = 0; field && skipped < 3; skipped++)
		field = strchr(field + 1, ' ');
	snprintf(expected, sizeof(expected), " %02" PRIx32 ":%02" PRIx32 " %" PRIu64 " ", id.major,
		 id.minor, id.inode);
	return field && strncmp(field, expected, strlen(expected)) == 0;
}

static int record_names(int fd, struct mapped_id id)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
		.mmap2 = 1,
		.mmap_data = 1,
	};
	const size_t page_size = (size_t)getpagesize();

	_cleanup_close_ int event = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	if (event < 0)
		return -errno;
	char *ring = mmap(NULL, RING_PAGES * page_size, PROT_READ, MAP_SHARED, event, 0);
	if (ring == MAP_FAILED)
		return -errno;

	/* Only now, or the ring's own mapping would be the first record. */
	void *page = ioctl(event, PERF_EVENT_IOC_ENABLE, 0) == 0 ? map_page(fd) : MAP_FAILED;
	const struct mmap2_start *record = (const void *)(ring + page_size);
	bool is_named = record->header.type == PERF_RECORD_MMAP2 &&
			record->start == (uintptr_t)page &&
			memcmp(&record->id, &id, sizeof(id)) == 0;

	if (page != MAP_FAILED)
		munmap(page, 1);
	munmap(ring, RING_PAGES * page_size);
	return is_named;
}

int file_maps_as(int proc_fd, int fd, struct mapped_id id)
{
	return proc_names(proc_fd, fd, id) ?: record_names(fd, id);
}
