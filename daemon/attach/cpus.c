#include "attach/cpus.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "decode/procfs.h"

#define CPU_NUMBER_MAX 65535

int cpus_read(const char *state, cpu_list *list, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/%s", state);
	int r = read_file_at(AT_FDCWD, path, MIB, &text);
	if (r < 0)
		return error_set(err, r, "cannot read %s: %m; mmapd needs /sys", path);

	/* 0-3,8,10-11 */
	struct cursor ranges = cursor_over(text.data, text.size);
	uint8_t separator = ',';
	for (list->n = 0; separator == ',';) {
		uint64_t first = procfs_number(&ranges, 10), last = first;

		separator = cursor_byte(&ranges);
		if (separator == '-') {
			last = procfs_number(&ranges, 10);
			separator = cursor_byte(&ranges);
		}
		if (ranges.failed || last > CPU_NUMBER_MAX)
			return error_set(err, EBADMSG, "%s is not a list of CPUs", path);
		for (uint64_t cpu = first; cpu <= last; cpu++)
			if (array_push(list, (int)cpu) < 0)
				return error_no_memory(err);
	}
	return 0;
}
