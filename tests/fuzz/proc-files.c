/* The same bytes as each of the files that the daemon reads in /proc. */
#include "base/cleanup.h"
#include "decode/procfs.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(buffer_done) struct buffer scratch = { 0 };
	_cleanup_(buffer_done) struct buffer names = { 0 };
	struct cursor text = cursor_over(data, size);
	struct task_stat stat;
	struct region region;

	for (int r; (r = maps_next(&text, &scratch, &region)) != 0;) {
		if (r < 0)
			continue;
		FUZZ_ASSERT(region.start < region.end && region.name_size <= TEXT_SIZE_MAX);
		buffer_append(&names, region.name, region.name_size);
	}
	if (stat_parse(data, size, &stat) == 0)
		FUZZ_ASSERT(strlen(stat.comm) < sizeof(stat.comm));
	status_inner_pid(data, size);

	struct cursor path = cgroup_file_path(data, size);
	buffer_append(&names, path.at, cursor_left(&path));
	return 0;
}
