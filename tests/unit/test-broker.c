/* A real broker, asked about this very process. The tests hold with and without root. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "broker/broker.h"
#include "sandbox/sandbox.h"
#include "unit.h"

static struct broker *broker;
static struct broker_channel *channel;
static uint32_t self;

static void start(void)
{
	struct mmapd_error err;

	self = (uint32_t)getpid();
	ck_assert_msg(broker_start(&(struct broker_setup){ .cgroup_fd = -1 }, &broker, &err) == 0,
		      "%s", err.message);
	channel = broker_channel(broker, BROKER_FILES);
}

static void stop(void)
{
	broker_free(take_ptr(&broker));
}

static bool is_file(int fd, const char *path)
{
	struct stat a, b;
	bool same = fstat(fd, &a) == 0 && stat(path, &b) == 0 && a.st_ino == b.st_ino;

	closep(&fd);
	return same;
}

START_TEST(maps_longer_than_a_packet_arrive_whole)
{
	_cleanup_(buffer_done) struct buffer maps = { 0 };
	const size_t page = (size_t)getpagesize(), count = 10000;
	char *base = mmap(NULL, 2 * count * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; i < count; i++)
		mprotect(base + 2 * i * page, page, PROT_READ | PROT_EXEC);
	buffer_puts(&maps, "kept\n");
	ck_assert_int_eq(broker_read_proc(channel, self, self, PROC_MAPS, &maps), 0);
	ck_assert_mem_eq(maps.data, "kept\n", 5);

	const char *rest = buffer_string(&maps);
	size_t found = 0;
	for (; rest;
	     rest = memchr(rest + 1, '\n', maps.size - (size_t)(rest + 1 - (char *)maps.data))) {
		char line[64];
		int n = snprintf(line, sizeof(line), "\n%lx-%lx r-xp",
				 (unsigned long)(base + 2 * found * page),
				 (unsigned long)(base + (2 * found + 1) * page));

		found += strncmp(rest, line, (size_t)n) == 0;
	}
	ck_assert_uint_eq(found, count);
}
END_TEST

START_TEST(tasks_are_listed_and_compared)
{
	_cleanup_(buffer_done) struct buffer ids = { 0 };
	uint32_t other = (uint32_t)broker_pid(broker);

	ck_assert_int_eq(broker_list_tasks(channel, other, &ids), 0);
	ck_assert_uint_ge(ids.size, (BROKER_CHANNEL_COUNT + 1) * sizeof(uint32_t));
	ck_assert_mem_eq(ids.data, &other, sizeof(other));
	ids.size = 0;
	ck_assert_int_eq(broker_list_tasks(channel, 0, &ids), 0);
	ck_assert_ptr_nonnull(memmem(ids.data, ids.size, &self, sizeof(self)));

	ck_assert_int_eq(broker_share_memory(channel, self, self), 1);
	ck_assert_int_eq(broker_share_memory(channel, self, (uint32_t)getppid()), 0);
	ck_assert_int_eq(broker_list_tasks(channel, INT32_MAX, &ids), -ESRCH);
	ck_assert_int_eq(broker_read_proc(channel, INT32_MAX, 0, PROC_STAT, &ids), -ESRCH);
}
END_TEST

START_TEST(what_the_recorder_has_no_need_of_is_refused)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	struct perf_event_attr attr = { .type = PERF_TYPE_BREAKPOINT, .exclude_kernel = 1 };

	ck_assert_int_eq(broker_open_event(channel, &attr, (int)self, 0), -EOPNOTSUPP);
	attr.type = PERF_TYPE_TRACEPOINT;
	attr.config = 1;
	ck_assert_int_eq(broker_open_event(channel, &attr, (int)self, 0), -EOPNOTSUPP);
	attr.type = PERF_TYPE_SOFTWARE;
	ck_assert_int_eq(broker_open_event(channel, &attr, 0, 0), -EINVAL);
	ck_assert_int_eq(broker_open_event(channel, &attr, BROKER_CGROUP_TASKS, 0), -EINVAL);
	attr.sigtrap = 1;
	ck_assert_int_eq(broker_open_event(channel, &attr, (int)self, 0), -EOPNOTSUPP);

	ck_assert_int_eq(broker_enrol(channel, self, true), -EOPNOTSUPP);
	ck_assert_int_eq(broker_read_proc(channel, self, 0, PROC_FILE_COUNT, &text), -EINVAL);
	ck_assert_uint_eq(text.size, 0);
	ck_assert_int_eq(broker_ping(channel), 0);
}
END_TEST

START_TEST(only_regular_elf_files_are_opened_by_path)
{
	char path[] = "/tmp/mmapd-test-XXXXXX";
	_cleanup_close_ int fd = mkstemp(path);

	ck_assert(is_file(broker_open_elf(channel, self, "/../../bin/sh"), "/bin/sh"));
	ck_assert(is_file(broker_open_elf(channel, 0, "/bin/sh"), "/bin/sh"));
	ck_assert_int_eq(broker_open_elf(channel, self, "/dev/null"), -EBADFD);
	ck_assert_int_eq(broker_open_elf(channel, self, "/proc/version"), -EBADFD);
	ck_assert_int_eq(broker_open_elf(channel, self, "/proc/self/exe"), -ELOOP);
	ck_assert_int_eq(broker_open_elf(channel, INT32_MAX, "/bin/sh"), -ESRCH);

	ck_assert_int_gt(dprintf(fd, "%100s", "text"), 0);
	ck_assert_int_eq(broker_open_elf(channel, self, path), -ENOEXEC);
	ck_assert(unlink(path) == 0 && mkfifo(path, 0600) == 0);
	ck_assert_int_eq(broker_open_elf(channel, self, path), -EBADFD);
	unlink(path);
}
END_TEST

START_TEST(a_jit_map_is_no_link)
{
	/* Above every pid, so that no real program has this name. */
	uint32_t number = self + (1U << 23);
	char path[64], other[80];

	snprintf(path, sizeof(path), "/tmp/perf-%u.map", number);
	snprintf(other, sizeof(other), "%s.other", path);
	close(open(other, O_CREAT | O_WRONLY, 0600));

	ck_assert_int_eq(broker_open_jit_map(channel, self, number), -ENOENT);
	ck_assert_int_eq(symlink(other, path), 0);
	ck_assert_int_eq(broker_open_jit_map(channel, self, number), -EBADFD);
	ck_assert(unlink(path) == 0 && link(other, path) == 0);
	ck_assert_int_eq(broker_open_jit_map(channel, self, number), -EPERM);
	ck_assert_int_eq(unlink(other), 0);
	ck_assert(is_file(broker_open_jit_map(channel, self, number), path));
	/* Only root can give a file away. */
	if (chown(path, 65534, 65534) == 0)
		ck_assert_int_eq(broker_open_jit_map(channel, self, number), -EPERM);
	unlink(path);
}
END_TEST

START_TEST(a_dead_broker_is_noticed)
{
	struct pollfd death = { .fd = broker_death_fd(broker), .events = POLLIN };

	kill(broker_pid(broker), SIGINT);
	ck_assert_int_eq(broker_ping(channel), 0);
	ck_assert_int_eq(poll(&death, 1, 0), 0);
	kill(broker_pid(broker), SIGKILL);
	ck_assert_int_eq(poll(&death, 1, -1), 1);
	ck_assert_int_eq(broker_ping(channel), -EPIPE);
}
END_TEST

START_TEST(cancelling_fails_every_channel)
{
	broker_cancel(broker);
	for (unsigned i = 0; i < BROKER_CHANNEL_COUNT; i++)
		ck_assert_int_eq(broker_ping(broker_channel(broker, i)), -EPIPE);
}
END_TEST

/* Returns the number of the first thing that is not as it should be, or 0. */
static int try_the_sandbox(int dir_fd)
{
	struct recorder_rights rights = { dir_fd, .metrics_dir_fd = -1, .cgroup_fd = -1 };

	sandbox_detach_directories(&rights);
	if (sandbox_recorder(&rights, NULL) < 0)
		return 1;
	for (int capability = 0; capability < 64; capability++)
		if (has_capability(capability))
			return 2;
	if (openat(dir_fd, "inside", O_CREAT | O_WRONLY, 0600) < 0 || unlinkat(dir_fd, "inside", 0))
		return 3;
	if (open("/dev/null", O_WRONLY) >= 0)
		return 4;
	if (socket(AF_INET, SOCK_STREAM, 0) >= 0 || kill(getppid(), 0) == 0 ||
	    fchmod(dir_fd, 0700) == 0)
		return 5;
	if (syscall(SYS_bpf, BPF_PROG_LOAD, NULL, 0) >= 0 || errno != ENOSYS)
		return 7;
	execl("/bin/false", "false", NULL);
	return broker_ping(channel) == 0 ? 0 : 6;
}

START_TEST(a_kept_channel_outlives_the_broker)
{
	broker_keep_channels(broker);
	stop();
	ck_assert_int_eq(broker_ping(channel), -EPIPE);
}
END_TEST

START_TEST(the_recorder_can_write_its_log_and_little_else)
{
	char path[] = "/tmp/mmapd-test-XXXXXX";
	_cleanup_close_ int dir_fd = open(mkdtemp(path), O_RDONLY | O_DIRECTORY);
	int status;

	pid_t child = fork();
	if (child == 0)
		_exit(try_the_sandbox(dir_fd));
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	rmdir(path);
	ck_assert(WIFEXITED(status));
	ck_assert_int_eq(WEXITSTATUS(status), 0);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, start, stop);
	tcase_add_test(tests, maps_longer_than_a_packet_arrive_whole);
	tcase_add_test(tests, tasks_are_listed_and_compared);
	tcase_add_test(tests, what_the_recorder_has_no_need_of_is_refused);
	tcase_add_test(tests, only_regular_elf_files_are_opened_by_path);
	tcase_add_test(tests, a_jit_map_is_no_link);
	tcase_add_test(tests, a_dead_broker_is_noticed);
	tcase_add_test(tests, cancelling_fails_every_channel);
	tcase_add_test(tests, a_kept_channel_outlives_the_broker);
	tcase_add_test(tests, the_recorder_can_write_its_log_and_little_else);
}
