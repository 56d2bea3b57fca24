#include "attach/cpus.h"

#include "decode/procfs.h"

#define CPU_NUMBER_MAX 65535

/* 0-3,8,10-11 */
int cpus_parse(struct cursor ranges, cpu_list *list)
{
	uint8_t separator = ',';

	for (list->n = 0; separator == ',';) {
		uint64_t first = procfs_number(&ranges, 10), last = first;

		separator = cursor_byte(&ranges);
		if (separator == '-') {
			last = procfs_number(&ranges, 10);
			separator = cursor_byte(&ranges);
		}
		if (ranges.failed || last > CPU_NUMBER_MAX)
			return -EBADMSG;
		for (uint64_t cpu = first; cpu <= last; cpu++)
			if (array_push(list, (int)cpu) < 0)
				return -ENOMEM;
	}
	return 0;
}

int cpus_read(struct broker_channel *channel, enum host_file file, cpu_list *list,
	      struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	int r = broker_read_host_file(channel, file, &text)
			?: cpus_parse(cursor_over(text.data, text.size), list);

	return r < 0 ? error_set(
			       err, r,
			       "cannot read the list of CPUs in /sys/devices/system/cpu: %m; mmapd needs /sys")
		     : 0;
}
