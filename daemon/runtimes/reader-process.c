#include "runtimes/reader-process.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "broker/protocol.h"
#include "runtimes/reader-protocol.h"
#include "runtimes/table.h"
#include "sandbox/sandbox.h"
#include "sandbox/sanitizer.h"
#include "sandbox/syscalls.h"

/* A reader that goes round in circles, or waits for a page for so long, is ended by the kernel. */
#define ANSWER_SECONDS_MAX 10
#define READER_MEMORY_MAX (64 * MIB)
#define READER_ADDRESSES_MAX (256 * MIB) /* Shared memory counts only here. */

struct reader_state {
	int socket, memory_fd;
	struct reader_order order;
	struct remote memory;
	struct image image;
	void *state; /* The runtime's, once it is open. */
	int result;
	struct buffer items;
};

static int read_memory(void *context, uint64_t address, void *to, size_t size)
{
	if (*(const int *)context < 0)
		return -ESRCH;
	if (address > INT64_MAX)
		return -EFAULT;

	ssize_t n = pread(*(const int *)context, to, size, (off_t)address);
	return n == 0 ? -ESRCH : n == (ssize_t)size ? 0 : -EFAULT;
}

static void open_runtime(struct reader_state *reader, const struct runtime *runtime)
{
	reader->memory.failed = false;
	reader->image = (struct image){ &reader->memory };

	bool can_open = image_open(&reader->memory, reader->order.header, &reader->image) ||
			(reader->memory.is_gone && runtime->outlives_process);
	reader->result = can_open ? runtime->open(&reader->image, &reader->state) : -EPROTO;
	if (reader->result < 0 && reader->memory.is_gone)
		reader->result = -ESRCH;
}

static bool answer_question(struct reader_state *reader, const struct runtime *runtime,
			    struct cursor packet)
{
	struct question_header header = { 0 };

	cursor_copy(&packet, &header, sizeof(header));

	const uint8_t *stack = cursor_take(&packet, header.stack_size);
	if (packet.failed)
		return false;

	const struct walk_question question = {
		.time = header.time,
		.pc = header.pc,
		.interrupted = header.interrupted,
		.registers = header.registers,
		.stack = { header.stack_pointer, stack, header.stack_size, sizeof(uint64_t) },
		.captured = packet,
	};
	struct walk_answer answer = { &question, reader->items };

	answer.items.size = 0;
	if (reader->result == -EAGAIN)
		open_runtime(reader, runtime);
	reader->memory.failed = false;
	if (reader->result == 0)
		runtime->walk(reader->state, &question, &answer);
	reader->items = answer.items;

	struct answer_header reply = { reader->result, answer.is_full, reader->memory.is_gone,
				       clock_read(CLOCK_PROCESS_CPUTIME_ID) };
	struct iovec parts[] = { { &reply, sizeof(reply) },
				 { answer.items.data, answer.items.size } };
	return !answer.items.failed &&
	       sendmsg(reader->socket, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 },
		       MSG_NOSIGNAL) >= 0;
}

static void serve(struct reader_state *reader)
{
	static uint64_t packet[(sizeof(struct question_header) + WALK_STACK_MAX + RAW_CAPTURE_MAX) /
			       sizeof(uint64_t)];
	const struct runtime *runtime = runtime_of(reader->order.language);

	reader->memory = (struct remote){ read_memory, &reader->memory_fd };
	reader->result = -EAGAIN;
	alarm(ANSWER_SECONDS_MAX);
	if (!runtime || !runtime->open)
		return;
	/* After an exec, the memory is another program's, perhaps a privileged one's. */
	if (image_fingerprint(&reader->memory, reader->order.header) != reader->order.fingerprint)
		closep(&reader->memory_fd);
	alarm(0);
	if (syscalls_limit_reader() < 0)
		return;
	for (ssize_t size; (size = recv(reader->socket, packet, sizeof(packet), 0)) > 0;) {
		alarm(ANSWER_SECONDS_MAX);
		if (!answer_question(reader, runtime, cursor_over(packet, (size_t)size)))
			return;
		alarm(0);
	}
}

/* Returns false once the broker has gone. */
static bool launch(int socket)
{
	struct reader_state reader = { 0 };
	int fds[PASSED_FDS_MAX];

	ssize_t size = receive_with_descriptors(socket, &reader.order, sizeof(reader.order), fds);
	reader.socket = fds[0];
	reader.memory_fd = fds[1];
	/* If the fork fails, the recorder finds the socket closed. */
	if (size == sizeof(reader.order) && fork() == 0) {
		close(socket);
		prctl(PR_SET_NAME, "mmapd-reader");
		serve(&reader);
		_exit(EXIT_SUCCESS);
	}
	closep(&reader.socket);
	closep(&reader.memory_fd);
	return size > 0;
}

void launch_readers(int socket)
{
	const struct rlimit memory = { READER_MEMORY_MAX, READER_MEMORY_MAX };
	const struct rlimit addresses = { READER_ADDRESSES_MAX, READER_ADDRESSES_MAX };
	sigset_t timeout;

	prctl(PR_SET_NAME, "mmapd-launcher");
	signal(SIGCHLD, SIG_IGN);
	signal(SIGALRM, SIG_DFL);
	sigemptyset(&timeout);
	sigaddset(&timeout, SIGALRM);
	sigprocmask(SIG_UNBLOCK, &timeout, NULL);
	if (!IS_SANITIZED) {
		setrlimit(RLIMIT_DATA, &memory);
		setrlimit(RLIMIT_AS, &addresses);
	}

	/* A sanitizer reports on the standard error. */
	if (dup2(socket, STDIN_FILENO) < 0 ||
	    close_range(STDERR_FILENO + IS_SANITIZED, ~0U, 0) < 0 || close(STDOUT_FILENO) < 0 ||
	    sandbox_launcher() < 0)
		_exit(EXIT_FAILURE);
	while (launch(STDIN_FILENO))
		;
	_exit(EXIT_SUCCESS);
}
