#include <fcntl.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "decode/procfs.h"
#include "event/event.h"
#include "unit.h"

#define TEXT(string) string, strlen(string)

START_TEST(a_line_of_maps_keeps_its_whole_name)
{
	_cleanup_(buffer_done) struct buffer scratch = { 0 };
	struct cursor text =
		cursor_over(TEXT("7f00-8f00 r-xs 0000a000 103:0f 42     /a b\\012c (deleted)\n"
				 "9000-a000 -w-p 00000000 00:00 0 \n"
				 "b000 rw-p\n"));
	struct region region;

	ck_assert_int_eq(maps_next(&text, &scratch, &region), 1);
	ck_assert(region.start == 0x7f00 && region.end == 0x8f00 && region.offset == 0xa000);
	ck_assert(region.major == 0x103 && region.minor == 15 && region.inode == 42);
	ck_assert_str_eq(perms_name(region.perms), "r-xs");
	ck_assert(region_is_named(&region, "/a b\nc (deleted)"));
	ck_assert_int_eq(maps_next(&text, &scratch, &region), 1);
	ck_assert(region.perms == PERM_WRITE && region.name_size == 0);
	ck_assert_int_eq(maps_next(&text, &scratch, &region), -EBADMSG);
	ck_assert_int_eq(maps_next(&text, &scratch, &region), 0);
}
END_TEST

START_TEST(a_name_cannot_pose_as_the_rest_of_a_stat_file)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	struct task_stat stat;

	prctl(PR_SET_NAME, "a) Z 1\n(");
	ck_assert_int_eq(read_file_at(AT_FDCWD, "/proc/self/stat", MIB, &text), 0);
	ck_assert_int_eq(stat_parse(text.data, text.size, &stat), 0);
	ck_assert_str_eq(stat.comm, "a) Z 1\n(");
	ck_assert(stat.ppid == (uint32_t)getppid() && stat.loaded);
	ck_assert(!stat.dead && !stat.exiting && !stat.kernel_thread);
	ck_assert(stat.start > 0 && stat.start <= clock_read(CLOCK_BOOTTIME));
	ck_assert_int_eq(stat_parse(text.data, 40, &stat), -EBADMSG);
}
END_TEST

START_TEST(the_inner_pid_is_the_last_of_several)
{
	ck_assert_uint_eq(status_inner_pid(TEXT("Name:\tx\nNStgid:\t900\t50\t7\nNSpid:\t1\t2\n")),
			  7);
	ck_assert_uint_eq(status_inner_pid(TEXT("NStgid:\t900\n")), 0);
}
END_TEST

static void check_cgroup(const char *text, const char *want)
{
	struct cursor path = cgroup_file_path(TEXT(text));

	ck_assert_uint_eq(cursor_left(&path), strlen(want));
	ck_assert_mem_eq(path.at, want, strlen(want));
}

START_TEST(the_cgroup_is_the_unified_one_unless_that_is_unused)
{
	check_cgroup("0::/system.slice/a:b.service\n", "/system.slice/a:b.service");
	check_cgroup("2:cpu:/x\n1:name=systemd:/old.service\n0::/new.service\n", "/new.service");
	check_cgroup("1:name=systemd:/old.service\n0::/\n", "/old.service");
	check_cgroup("2:cpu:/x\n0::/\n", "/");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_line_of_maps_keeps_its_whole_name);
	tcase_add_test(tests, a_name_cannot_pose_as_the_rest_of_a_stat_file);
	tcase_add_test(tests, the_inner_pid_is_the_last_of_several);
	tcase_add_test(tests, the_cgroup_is_the_unified_one_unless_that_is_unused);
}
