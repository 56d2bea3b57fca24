#include "recorder/host.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/io.h"
#include "decode/procfs.h"

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"

static int read_boot_id(uint8_t boot[BOOT_ID_SIZE], struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	size_t n_digits = 0;

	int r = read_file_at(AT_FDCWD, BOOT_ID_PATH, KIB, &text);
	if (r < 0)
		return error_set(err, r, "cannot read " BOOT_ID_PATH ": %m; mmapd needs /proc");
	for (size_t i = 0; i < text.size && n_digits < 2 * (size_t)BOOT_ID_SIZE; i++) {
		int digit = text.data[i];

		if (!isxdigit(digit))
			continue;
		boot[n_digits / 2] =
			(uint8_t)(boot[n_digits / 2] << 4 |
				  (isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10));
		n_digits++;
	}
	return 0;
}

/* A command's arguments can be secrets, so only its name is kept. */
static void describe_target(const struct options *options, struct buffer *text)
{
	if (options->target == TARGET_ALL)
		buffer_puts(text, "--all");
	if (options->target == TARGET_CGROUP)
		buffer_printf(text, "--cgroup %s", options->cgroup);
	if (options->target == TARGET_COMMAND)
		buffer_printf(text, "-- %s", options->command[0]);
	for (size_t i = 0; i < options->pids.n; i++)
		buffer_printf(text, "%s%u", i ? "," : "--pid ", (unsigned)options->pids.items[i]);
}

int describe_host(const struct options *options, struct recording *ret, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer target = { 0 };
	struct utsname names = { 0 };
	int64_t max_map_count = 0;

	uname(&names);
	read_number("/proc/sys/vm/max_map_count", &max_map_count);
	describe_target(options, &target);
	if (!buffer_string(&target))
		return error_no_memory(err);

	*ret = (struct recording){
		.id = clock_read(CLOCK_REALTIME),
		.version = MMAPD_VERSION,
		.page_size = (uint32_t)getpagesize(),
		.cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
		.max_map_count = (uint32_t)max_map_count,
		.no_data = options->no_data,
	};
	snprintf(ret->host, sizeof(ret->host), "%s", options->host ?: names.nodename);
	snprintf(ret->kernel, sizeof(ret->kernel), "%s", names.release);
	snprintf(ret->machine, sizeof(ret->machine), "%s", names.machine);
	snprintf(ret->target, sizeof(ret->target), "%s", buffer_string(&target));
	return read_boot_id(ret->boot, err);
}

int check_time_namespace(struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer offsets = { 0 };

	/* Each line is a clock's name, seconds and nanoseconds. Without the feature there is no
	 * file. */
	read_file_at(AT_FDCWD, "/proc/self/timens_offsets", KIB, &offsets);
	if (!strpbrk(buffer_string(&offsets) ?: "", "123456789"))
		return 0;
	return error_set(
		err, EOPNOTSUPP,
		"mmapd runs in a time namespace whose clocks differ from those of the "
		"kernel's records; start it outside, for example with nsenter --time --target 1");
}

int find_host_layout(struct host_layout *ret)
{
	_cleanup_(buffer_done) struct buffer maps = { 0 };
	_cleanup_(buffer_done) struct buffer scratch = { 0 };
	struct region region;

	*ret = (struct host_layout){
		.page_size = (uint64_t)getpagesize(),
		.tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK),
	};
	int r = read_file_at(AT_FDCWD, "/proc/self/maps", 64 * MIB, &maps);
	struct cursor text = cursor_over(maps.data, maps.size);
	while (r >= 0 && (r = maps_next(&text, &scratch, &region)) > 0) {
		if (region_is_named(&region, "[stack]"))
			ret->stack_top = UINT64_C(2) << (63 - __builtin_clzll(region.start));
		if (region_is_named(&region, "[vsyscall]")) {
			ret->vsyscall = region;
			ret->vsyscall.name = "[vsyscall]";
		}
	}
	return r;
}

void describe_plan(const struct plan *plan, struct recording *recording)
{
	recording->unmaps = plan_traces(plan) ? UNMAPS_TRACE : UNMAPS_POLL;
	recording->frequency = plan->frequency;
	recording->fault_period = plan->fault_period;
	recording->map_stacks_size = plan->map_stacks_size;
}
