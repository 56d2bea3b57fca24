/*
 * One request to the broker's handlers. A directory stands in for /proc, and requests
 * that go straight to the kernel are bent to this process, so that no other is touched.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "broker/handlers.h"
#include "fuzz.h"

static struct handlers handlers = { .cgroup_fd = -1 };
static struct reply_builder answer;
static int client;
static ino_t inside;

static ino_t make_file(const char *path, const char *text)
{
	_cleanup_close_ int fd = openat(handlers.proc_fd, path, O_WRONLY | O_CREAT, 0600);
	struct stat status;

	FUZZ_ASSERT(dprintf(fd, "%-100s", text) > 0 && fstat(fd, &status) == 0);
	return status.st_ino;
}

static void set_up(void)
{
	static const char *const dirs[] = { "1",      "1/root",	  "1/root/tmp",
					    "1/task", "1/task/1", "1/map_files" };
	int dir = open(fuzz_directory(), O_RDONLY | O_DIRECTORY), ends[2];

	handlers.proc_fd = dir;
	for (size_t i = 0; i < ARRAY_SIZE(dirs); i++)
		FUZZ_ASSERT(mkdirat(dir, dirs[i], 0700) == 0);
	inside = make_file("1/root/elf", "\177ELF");
	make_file("1/outside", "\177ELF");
	make_file("1/root/text", "text");
	make_file("1/maps", "maps");
	FUZZ_ASSERT(symlinkat("/proc/self", dir, "self") == 0 &&
		    symlinkat("..", dir, "1/root/up") == 0 &&
		    symlinkat("../root/elf", dir, "1/map_files/1-2") == 0 &&
		    symlinkat("../text", dir, "1/root/tmp/perf-1.map") == 0 &&
		    mkfifoat(dir, "1/root/fifo", 0600) == 0);
	FUZZ_ASSERT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
	client = ends[0];
	answer.socket = ends[1];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct request request;
	struct reply reply;
	struct iovec part = { &reply, sizeof(reply) };
	union descriptor_message control;
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	struct stat status;

	if (!client)
		set_up();
	memset(&request, 'x', sizeof(request));
	memcpy(&request, data, MIN(size, sizeof(request)));
	request.task = MAX(request.task, 1);
	request.event_task = getpid();
	if (request.kind == REQUEST_SHARE_MEMORY)
		request.task = request.other_task = (uint32_t)getpid();
	/* Not enabled, so that no timer is ever set to the fuzzer's idea of a period. */
	request.attr.disabled = 1;

	FUZZ_ASSERT(handlers_answer(&handlers, &request, size, (const int[]){ -1, -1 }, &answer) ==
		    0);
	FUZZ_ASSERT(recvmsg(client, &message, MSG_DONTWAIT) == sizeof(reply) && !reply.more);
	if (!CMSG_FIRSTHDR(&message))
		return 0;

	_cleanup_close_ int fd = -1;
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	FUZZ_ASSERT(reply.result == 0 && fstat(fd, &status) == 0);
	FUZZ_ASSERT(request.kind == REQUEST_OPEN_EVENT || request.kind == REQUEST_OPEN_HOST_FILE ||
		    status.st_ino == inside);
	return 0;
}
