#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "service/keys.h"
#include "service/options.h"
#include "unit.h"

static struct options options;
static struct mmapd_error err;

/* Parses the words of @flags, after "--config FILE" if there is a @file. */
static int parse(const char *file, const char *flags)
{
	static char line[512], *argv[32];
	_cleanup_close_ int fd = memfd_create("config", 0);
	int argc = 0;

	if (file) {
		ck_assert_int_eq(write_all(fd, file, strlen(file)), 0);
		snprintf(line, sizeof(line), "mmapd --config /proc/self/fd/%d %s", fd, flags);
	} else {
		snprintf(line, sizeof(line), "mmapd %s", flags);
	}
	for (char *word = strtok(line, " "); word; word = strtok(NULL, " "))
		argv[argc++] = word;
	argv[argc] = NULL;
	options_done(&options);
	return options_parse(argc, argv, NULL, &options, &err);
}

#define accept(file, flags) ck_assert_msg(parse(file, flags) == 0, "%s", err.message)

static void refuse(const char *file, const char *flags, const char *cause)
{
	ck_assert_msg(parse(file, flags) < 0, "accepted, in spite of: %s", cause);
	ck_assert_msg(strstr(err.message, cause), "\"%s\" lacks \"%s\"", err.message, cause);
}

START_TEST(defaults_depend_on_the_target)
{
	unsetenv("LOGS_DIRECTORY");
	accept(NULL, "-p 7,8 --pid=9");
	ck_assert(options.target == TARGET_PIDS && options.pids.n == 3);
	ck_assert_uint_eq(options.pids.items[2], 9);
	ck_assert_uint_eq(options.settings.frequency, 99);
	ck_assert_double_eq(options.settings.budget_cores, 0);
	ck_assert_uint_eq(options.stack_size, STACK_SIZE_AUTO);
	ck_assert_str_eq(options.log_dir, "./mmapd.data");
	const struct log_limits *limits = &options.settings.limits;
	ck_assert(limits->rotate_size == 16 * MIB && limits->rotate_interval == HOUR);
	ck_assert(limits->max_size == GIB && limits->max_age == 14 * DAY);

	setenv("LOGS_DIRECTORY", "/one:/two", 1);
	accept(NULL, "--all");
	ck_assert_uint_eq(options.settings.frequency, 19);
	ck_assert_double_ge(options.settings.budget_cores, 0.05);
	ck_assert_str_eq(options.log_dir, "/one");

	setenv("LOGS_DIRECTORY", ":", 1);
	accept(NULL, "--cgroup /a -F0 --budget 0");
	ck_assert_str_eq(options.log_dir, "./mmapd.data");
	ck_assert(options.settings.frequency == 0 && options.settings.budget_cores == 0);
}
END_TEST

START_TEST(a_command_keeps_its_own_flags)
{
	accept(NULL, "--map-stacks -- make --all -F 3");
	ck_assert(options.target == TARGET_COMMAND && options.settings.map_stacks_size == 1);
	ck_assert_uint_eq(options.settings.frequency, 99);
	ck_assert_str_eq(options.command[1], "--all");
}
END_TEST

START_TEST(sizes_are_rounded_to_what_the_kernel_takes)
{
	accept(NULL, "-a --stack-size 64K --buffer-size 100K --map-stacks=1M");
	ck_assert_uint_eq(options.stack_size, 65528);
	ck_assert_uint_eq(options.buffer_size, 128 * KIB);
	ck_assert_uint_eq(options.settings.map_stacks_size, MIB);
}
END_TEST

START_TEST(a_wrong_call_names_its_cause)
{
	refuse(NULL, "", "nothing to record");
	refuse(NULL, "--", "nothing to record");
	refuse(NULL, "-a -p 1", "all and pid exclude each other");
	refuse(NULL, "-p 1 -- true", "pid and a command exclude each other");
	refuse(NULL, "-p nginx", "\"nginx\" is not a process id");
	refuse(NULL, "-p 0", "not a process id");
	refuse(NULL, "-p 1 2", "with commas");
	refuse(NULL, "-p", "-p needs a value");
	refuse(NULL, "make", "a command goes after \"--\"");
	refuse(NULL, "--map-stacks 1M -- true", "--map-stacks=SIZE");
	refuse(NULL, "-a --frequncy=3", "the nearest is --frequency");
	refuse(NULL, "-az", "unknown option -z");
	refuse(NULL, "-a --max-size 1X", "--max-size: \"1X\" is not a size");
	refuse(NULL, "-a --max-size 1", "too small");
	refuse(NULL, "-a --stack-size 1M", "the most is 64K");
	refuse(NULL, "-a --runtimes python,ruby", "\"ruby\" is not python, java or node");
	refuse(NULL, "-a --runtimes ,", "say none");
	refuse(NULL, "-a --unmaps bpf", "not auto, trace or poll");
	refuse(NULL, "-a --unmaps poll --map-stacks", "needs tracing");
	refuse(NULL, "--config /no/such/file", "/no/such/file: No such file");
}
END_TEST

START_TEST(flags_win_over_the_file)
{
	const char *file = "pid = 1 2\nfrequency = 7\nfaults = 10\nno-data = yes\n";

	accept(file, "");
	ck_assert(options.pids.n == 2 && options.settings.frequency == 7 && options.no_data);
	accept(file, "-F 8 -p 3 --no-data=no");
	ck_assert(options.pids.n == 1 && options.settings.frequency == 8 && !options.no_data);
	ck_assert_uint_eq(options.settings.fault_period, 10);
	accept("cgroup = /a", "--all");
	ck_assert(options.target == TARGET_ALL && !options.cgroup);
}
END_TEST

START_TEST(a_file_means_the_same_however_it_was_saved)
{
	static const char *const files[] = {
		"[mmapd]\nall = yes\nmax-size = 2G\nlog-dir = /a b#c\n",
		"\xef\xbb\xbf  [mmapd]\r\nall=true\r\nmax-size=2G\r\nlog-dir=/a b#c",
		"all = on\rmax-size = 2G\rlog-dir = /a b#c\r",
		"[ MMAPD ]\n\n\tALL = Yes\n    Max_Size = 2 gb  \n  LogDir : /a b#c\n",
		"; it's\nall = '1' # it's\nmax-size = \"2G\" ; \"x\"\nlog-dir = \"/a b#c\"\n",
		"max-size = 1M\nall = yes\nmax-size = 2048M\n--log-dir=/a b#c\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		accept(files[i], "");
		ck_assert_int_eq(options.target, TARGET_ALL);
		ck_assert_uint_eq(options.settings.limits.max_size, 2 * GIB);
		ck_assert_str_eq(options.log_dir, "/a b#c");
	}
#ifdef HAVE_INI_SETTINGS
	accept("log-dir = '/a #b ;c'", "-a");
	ck_assert_str_eq(options.log_dir, "/a #b ;c");
#endif
}
END_TEST

START_TEST(an_error_in_a_file_names_its_line)
{
	refuse("# one\r\n\r\nmax_sise = 1G\r\n", "-a",
	       ":3: unknown key \"max_sise\"; the nearest is \"max-size\"");
	refuse("freq = 1", "-a", "the nearest is \"frequency\"");
	refuse("\nbudget = lots\nwhat\n", "-a", ":2: budget: \"lots\" is not a percentage");
	refuse("\nno-data\nbudget = lots\n", "-a", ":2: expected \"key = value\"");
	refuse("[other]\nall = yes", "", ":2: \"all\" is in section [other]");
	refuse("log-dir = \"/a", "-a", ":1: log-dir: the value has no closing quote");
	refuse("all = yes\ncgroup = /a", "", ":2: cgroup: all and cgroup exclude each other");
	refuse("config = /a", "-a", "command line only");
	refuse("frequency =", "-a", ":1: frequency:");
}
END_TEST

START_TEST(a_long_line_is_never_split)
{
	char file[6000];

	snprintf(file, sizeof(file), "# %5000s\nfrequency = 3", "all = yes");
	accept(file, "-p 1");
	ck_assert_uint_eq(options.settings.frequency, 3);
	snprintf(file, sizeof(file), "\nlog-dir = /%05000d", 0);
	refuse(file, "-a", ":2: the line is longer than");
}
END_TEST

START_TEST(help_has_every_option)
{
	for (const struct key *key = keys; key->name; key++) {
		char flag[64];

		snprintf(flag, sizeof(flag), " --%s", key->name);
		ck_assert_msg(strstr(options_help, flag), "no%s", flag);
		ck_assert_ptr_eq(key_find(key->name), key);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, defaults_depend_on_the_target);
	tcase_add_test(tests, a_command_keeps_its_own_flags);
	tcase_add_test(tests, sizes_are_rounded_to_what_the_kernel_takes);
	tcase_add_test(tests, a_wrong_call_names_its_cause);
	tcase_add_test(tests, flags_win_over_the_file);
	tcase_add_test(tests, a_file_means_the_same_however_it_was_saved);
	tcase_add_test(tests, an_error_in_a_file_names_its_line);
	tcase_add_test(tests, a_long_line_is_never_split);
	tcase_add_test(tests, help_has_every_option);
}
