#include "broker/broker.h"

#include <assert.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>

#include "base/io.h"
#include "broker/protocol.h"
#include "broker/server.h"

#define EXIT_WAIT_MS 1000

struct broker_channel {
	int socket;
	char data[REPLY_DATA_MAX];
};

struct broker {
	pid_t pid;
	int lifeline;
	bool has_stuck_user;
	struct broker_channel channels[BROKER_CHANNEL_COUNT];
};

struct far_ends {
	int lifeline, sockets[BROKER_CHANNEL_COUNT];
};

static void far_ends_close(struct far_ends *ends)
{
	closep(&ends->lifeline);
	for (size_t i = 0; i < BROKER_CHANNEL_COUNT; i++)
		closep(&ends->sockets[i]);
}

static void close_near_ends(struct broker *broker)
{
	closep(&broker->lifeline);
	for (size_t i = 0; i < BROKER_CHANNEL_COUNT; i++)
		closep(&broker->channels[i].socket);
}

/* Both ends are -1 after a failure. */
static bool connect_pair(int *near, int *far)
{
	int pair[2] = { -1, -1 };
	int r = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair);

	*near = pair[0];
	*far = pair[1];
	return r == 0;
}

static int fork_broker(struct broker *broker, const struct broker_setup *setup)
{
	_cleanup_(far_ends_close) struct far_ends far;
	bool connected = connect_pair(&broker->lifeline, &far.lifeline);

	for (size_t i = 0; i < BROKER_CHANNEL_COUNT; i++)
		connected &= connect_pair(&broker->channels[i].socket, &far.sockets[i]);
	if (!connected)
		return -errno;

	broker->pid = fork();
	if (broker->pid == 0) {
		close_near_ends(broker);
		broker_serve(far.lifeline, far.sockets, setup);
	}
	return broker->pid < 0 ? -errno : 0;
}

int broker_start(const struct broker_setup *setup, struct broker **ret, struct mmapd_error *err)
{
	_cleanup_(broker_freep) struct broker *broker = calloc(1, sizeof(*broker));
	struct mmapd_error greeting;

	if (!broker)
		return error_no_memory(err);
	int r = fork_broker(broker, setup);
	if (r < 0)
		return error_set(err, r, "cannot start the broker: %m");

	if (TEMP_FAILURE_RETRY(recv(broker->lifeline, &greeting, sizeof(greeting), 0)) !=
	    sizeof(greeting))
		return error_set(err, EPIPE, "the broker died as it started");
	if (greeting.code)
		return error_set(err, greeting.code, "%s", greeting.message);
	*ret = take_ptr(&broker);
	return 0;
}

void broker_free(struct broker *broker)
{
	if (!broker)
		return;
	if (broker->pid > 0) {
		struct pollfd gone = { .fd = broker->lifeline };

		/* A broker that is stuck in a file system is left for init to reap. */
		shutdown(broker->lifeline, SHUT_WR);
		if (poll(&gone, 1, EXIT_WAIT_MS) > 0)
			waitpid(broker->pid, NULL, 0);
	}
	if (broker->has_stuck_user) {
		broker_cancel(broker);
		return;
	}
	close_near_ends(broker);
	free(broker);
}

void broker_keep_channels(struct broker *broker)
{
	broker->has_stuck_user = true;
}

struct broker_channel *broker_channel(struct broker *broker, unsigned id)
{
	assert(id < BROKER_CHANNEL_COUNT);
	return &broker->channels[id];
}

pid_t broker_pid(const struct broker *broker)
{
	return broker->pid;
}

int broker_death_fd(const struct broker *broker)
{
	return broker->lifeline;
}

void broker_cancel(struct broker *broker)
{
	for (size_t i = 0; i < BROKER_CHANNEL_COUNT; i++)
		shutdown(broker->channels[i].socket, SHUT_RDWR);
}

/* Returns the descriptor, if one came, else the result. @contents gets the data. */
static int receive_reply(struct broker_channel *channel, struct buffer *contents, bool *ret_more)
{
	struct reply reply;
	struct iovec parts[] = { { &reply, sizeof(reply) }, { channel->data, REPLY_DATA_MAX } };
	union descriptor_message control;
	struct msghdr message = {
		.msg_iov = parts,
		.msg_iovlen = ARRAY_SIZE(parts),
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(channel->socket, &message, MSG_CMSG_CLOEXEC));
	if (size < (ssize_t)sizeof(reply)) {
		/* Whatever is left of this answer must not pass for the next. */
		shutdown(channel->socket, SHUT_RDWR);
		*ret_more = false;
		return -EPIPE;
	}
	*ret_more = reply.more;
	if (contents)
		buffer_append(contents, channel->data, (size_t)size - sizeof(reply));
	if (message.msg_flags & MSG_CTRUNC)
		return -EMFILE;
	if (CMSG_FIRSTHDR(&message))
		memcpy(&reply.result, CMSG_DATA(&control.header), sizeof(reply.result));
	return reply.result;
}

static int send_request(struct broker_channel *channel, struct request *request, const char *text,
			const int *fds, size_t n_fds)
{
	size_t length = text ? strlen(text) : 0;
	struct iovec part = { request, offsetof(struct request, text) + length + 1 };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union descriptor_message control;

	if (length >= sizeof(request->text))
		return -ENAMETOOLONG;
	if (text)
		memcpy(request->text, text, length + 1);
	if (n_fds)
		attach_descriptors(&message, &control, fds, n_fds);
	if (TEMP_FAILURE_RETRY(sendmsg(channel->socket, &message, MSG_NOSIGNAL)) < 0)
		return errno == ECONNRESET ? -EPIPE : -errno;
	return 0;
}

static int ask_about_files(struct broker_channel *channel, struct request *request, const int *fds,
			   size_t n_fds)
{
	bool more;

	return send_request(channel, request, NULL, fds, n_fds)
		       ?: receive_reply(channel, NULL, &more);
}

/* A request that fails leaves @contents as it was. */
static int ask(struct broker_channel *channel, struct request *request, const char *text,
	       struct buffer *contents)
{
	size_t size_before = contents ? contents->size : 0;

	int r = send_request(channel, request, text, NULL, 0);
	for (bool more = r == 0; more;)
		r = receive_reply(channel, contents, &more);
	if (!contents)
		return r;
	if (r >= 0 && contents->failed)
		r = -ENOMEM;
	if (r < 0)
		contents->size = size_before;
	return r;
}

int broker_ping(struct broker_channel *channel)
{
	return ask(channel, &(struct request){ .kind = REQUEST_PING }, NULL, NULL);
}

int broker_open_event(struct broker_channel *channel, const struct perf_event_attr *attr, int tid,
		      int cpu)
{
	struct request request = {
		.kind = REQUEST_OPEN_EVENT, .event_task = tid, .cpu = cpu, .attr = *attr
	};

	return ask(channel, &request, NULL, NULL);
}

int broker_describe_hooks(struct broker_channel *channel, struct hook_status *ret)
{
	_cleanup_(buffer_done) struct buffer status = { 0 };

	int r = ask(channel, &(struct request){ .kind = REQUEST_DESCRIBE_HOOKS }, NULL, &status);
	if (r < 0 || status.size != sizeof(*ret))
		return r < 0 ? r : -EBADMSG;
	memcpy(ret, status.data, sizeof(*ret));
	return 0;
}

int broker_set_hooks(struct broker_channel *channel, const struct hook_plan *plan)
{
	struct request request = { .kind = REQUEST_SET_HOOKS, .hooks = *plan };

	return ask(channel, &request, NULL, NULL);
}

int broker_enrol(struct broker_channel *channel, uint32_t pid, bool enrolled)
{
	struct request request = { .kind = enrolled ? REQUEST_ENROL : REQUEST_UNENROL,
				   .task = pid };

	return ask(channel, &request, NULL, NULL);
}

int broker_open_alarm(struct broker_channel *channel)
{
	return ask(channel, &(struct request){ .kind = REQUEST_OPEN_ALARM }, NULL, NULL);
}

int broker_learn_runtime(struct broker_channel *channel, int file_fd,
			 const struct raw_runtime *runtime)
{
	struct request request = { .kind = REQUEST_LEARN_RUNTIME, .runtime = *runtime };

	return ask_about_files(channel, &request, &file_fd, 1);
}

int broker_start_reader(struct broker_channel *channel, uint32_t tid, struct reader_order order)
{
	struct request request = { .kind = REQUEST_START_READER, .task = tid, .order = order };

	return ask(channel, &request, NULL, NULL);
}

int broker_name_kernel_address(struct broker_channel *channel, uint64_t address,
			       struct buffer *text)
{
	return ask(channel,
		   &(struct request){ .kind = REQUEST_NAME_KERNEL_ADDRESS, .start = address }, NULL,
		   text);
}

int broker_list_enrolled(struct broker_channel *channel, struct buffer *pids)
{
	return ask(channel, &(struct request){ .kind = REQUEST_LIST_ENROLLED }, NULL, pids);
}

int broker_collect_losses(struct broker_channel *channel, struct buffer *losses)
{
	return ask(channel, &(struct request){ .kind = REQUEST_COLLECT_LOSSES }, NULL, losses);
}

int broker_attach_heap(struct broker_channel *channel, uint32_t pid, int file_fd,
		       const struct heap_sites *sites)
{
	struct request request = { .kind = REQUEST_ATTACH_HEAP, .task = pid, .sites = *sites };

	return ask_about_files(channel, &request, &file_fd, 1);
}

int broker_detach_heap(struct broker_channel *channel, uint16_t follower)
{
	return ask(channel, &(struct request){ .kind = REQUEST_DETACH_HEAP, .follower = follower },
		   NULL, NULL);
}

int broker_read_cgroup(struct broker_channel *channel, const char *path, enum cgroup_file file,
		       struct buffer *contents)
{
	return ask(channel, &(struct request){ .kind = REQUEST_READ_CGROUP, .file = file }, path,
		   contents);
}

int broker_read_proc(struct broker_channel *channel, uint32_t pid, uint32_t tid,
		     enum proc_file file, struct buffer *contents)
{
	struct request request = {
		.kind = REQUEST_READ_PROC, .task = pid, .other_task = tid, .file = file
	};

	return ask(channel, &request, NULL, contents);
}

int broker_stream_proc(struct broker_channel *channel, uint32_t pid, uint32_t tid,
		       enum proc_file file, text_consumer *consume, void *context)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	struct request request = {
		.kind = REQUEST_READ_PROC, .task = pid, .other_task = tid, .file = file
	};
	int consumed = 0;

	/* The whole answer is read even after a failure, or its rest would pass for the next. */
	int r = send_request(channel, &request, NULL, NULL, 0);
	for (bool more = r == 0; more;) {
		r = receive_reply(channel, consumed == 0 ? &text : NULL, &more);
		if (consumed == 0)
			consumed = text.failed ? -ENOMEM : consume(context, &text);
	}
	if (r == 0 && consumed == 0 && text.size > 0)
		return -EBADMSG;
	return r < 0 ? r : consumed;
}

int broker_list_pod_logs(struct broker_channel *channel, enum pod_logs directory, const char *part,
			 struct buffer *listing)
{
	return ask(channel, &(struct request){ .kind = REQUEST_LIST_POD_LOGS, .file = directory },
		   part, listing);
}

int broker_list_tasks(struct broker_channel *channel, uint32_t pid, struct buffer *ids)
{
	return ask(channel, &(struct request){ .kind = REQUEST_LIST_TASKS, .task = pid }, NULL,
		   ids);
}

int broker_share_memory(struct broker_channel *channel, uint32_t a, uint32_t b)
{
	struct request request = { .kind = REQUEST_SHARE_MEMORY, .task = a, .other_task = b };

	return ask(channel, &request, NULL, NULL);
}

int broker_open_mapped(struct broker_channel *channel, uint32_t tid, uint64_t start, uint64_t end)
{
	struct request request = {
		.kind = REQUEST_OPEN_MAPPED, .task = tid, .start = start, .end = end
	};

	return ask(channel, &request, NULL, NULL);
}

int broker_open_elf(struct broker_channel *channel, uint32_t tid, const char *path)
{
	return ask(channel, &(struct request){ .kind = REQUEST_OPEN_ELF, .task = tid }, path, NULL);
}

int broker_open_jit_map(struct broker_channel *channel, uint32_t tid, uint32_t inner_pid)
{
	struct request request = { .kind = REQUEST_OPEN_JIT_MAP,
				   .task = tid,
				   .other_task = inner_pid };

	return ask(channel, &request, NULL, NULL);
}

int broker_open_host_file(struct broker_channel *channel, enum host_file file)
{
	return ask(channel, &(struct request){ .kind = REQUEST_OPEN_HOST_FILE, .file = file }, NULL,
		   NULL);
}

int broker_read_host_file(struct broker_channel *channel, enum host_file file,
			  struct buffer *contents)
{
	_cleanup_close_ int fd = broker_open_host_file(channel, file);

	return fd < 0 ? fd : read_to_end(fd, MIB, contents);
}

int broker_read_mapped_path(struct broker_channel *channel, uint32_t tid, uint64_t start,
			    uint64_t end, struct buffer *path)
{
	struct request request = {
		.kind = REQUEST_READ_MAPPED_PATH, .task = tid, .start = start, .end = end
	};

	return ask(channel, &request, NULL, path);
}

int broker_maps_as(struct broker_channel *channel, int fd, struct mapped_id id)
{
	return ask_about_files(channel, &(struct request){ .kind = REQUEST_MAPS_AS, .id = id }, &fd,
			       1);
}

int broker_watch(struct broker_channel *channel, int inotify_fd, int fd, uint32_t mask)
{
	struct request request = { .kind = REQUEST_WATCH, .watch_mask = mask };

	return ask_about_files(channel, &request, (const int[]){ fd, inotify_fd }, 2);
}
