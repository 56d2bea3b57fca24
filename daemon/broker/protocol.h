/*
 * What crosses a channel, a SOCK_SEQPACKET pair: one request, then replies until one has no @more.
 * A reply is followed by up to REPLY_DATA_MAX bytes in the same packet. A request and the last
 * reply may carry descriptors. The broker takes the recorder for an attacker, and believes no field
 * of a request.
 */
#pragma once

#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/macro.h"
#include "bpf/hooks.h"
#include "broker/common.h"

#define REPLY_DATA_MAX (64 * KIB)
#define PASSED_FDS_MAX 2

enum request_kind {
	REQUEST_PING,
	REQUEST_OPEN_EVENT,
	REQUEST_DESCRIBE_HOOKS,
	REQUEST_READ_PROC,
	REQUEST_LIST_TASKS,
	REQUEST_SHARE_MEMORY,
	REQUEST_OPEN_MAPPED,
	REQUEST_OPEN_ELF,
	REQUEST_OPEN_JIT_MAP,
	REQUEST_OPEN_HOST_FILE,
	REQUEST_SET_HOOKS,
	REQUEST_ENROL,
	REQUEST_UNENROL,
	REQUEST_LIST_ENROLLED,
	REQUEST_COLLECT_LOSSES,
	REQUEST_READ_MAPPED_PATH,
	REQUEST_MAPS_AS,
	REQUEST_WATCH,
	REQUEST_READ_CGROUP,
	REQUEST_ATTACH_HEAP,
	REQUEST_DETACH_HEAP,
	REQUEST_NAME_KERNEL_ADDRESS,
	REQUEST_OPEN_ALARM,
	REQUEST_LEARN_RUNTIME,
	REQUEST_START_READER,
	REQUEST_LIST_POD_LOGS,
};

struct request {
	uint32_t kind;
	uint32_t task, other_task;
	uint32_t file; /* An enum proc_file, host_file, cgroup_file or pod_logs. */
	int32_t event_task, cpu;
	uint64_t start, end;
	union {
		struct perf_event_attr attr;
		struct hook_plan hooks;
		struct mapped_id id;
		uint32_t watch_mask;
		struct heap_sites sites;
		uint16_t follower;
		struct raw_runtime runtime;
		struct reader_order order;
	};
	char text[PATH_MAX]; /* Sent up to its NUL. */
};

struct reply {
	int32_t result;
	uint32_t more;
};

union descriptor_message {
	struct cmsghdr header;
	char space[CMSG_SPACE(PASSED_FDS_MAX * sizeof(int))];
};

/* Makes @message carry @n descriptors, in @control. */
static inline void attach_descriptors(struct msghdr *message, union descriptor_message *control,
				      const int *fds, size_t n)
{
	*control = (union descriptor_message){ .space = { 0 } };
	control->header.cmsg_len = CMSG_LEN(n * sizeof(int));
	control->header.cmsg_level = SOL_SOCKET;
	control->header.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&control->header), fds, n * sizeof(int));
	message->msg_control = control;
	message->msg_controllen = sizeof(*control);
}

/* As recv() with MSG_TRUNC. The caller owns @fds, which are -1 where none came. */
static inline ssize_t receive_with_descriptors(int socket, void *data, size_t capacity,
					       int fds[PASSED_FDS_MAX])
{
	struct iovec part = { data, capacity };
	union descriptor_message control;
	struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	for (size_t i = 0; i < PASSED_FDS_MAX; i++)
		fds[i] = -1;

	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_TRUNC));
	if (size > 0 && CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	return size;
}
