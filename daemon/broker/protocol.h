/*
 * What crosses a channel, a SOCK_SEQPACKET pair: one request, then replies until one has no @more.
 * A reply is followed by up to REPLY_DATA_MAX bytes in the same packet; the last may carry a
 * descriptor. The broker takes the recorder for an attacker, and believes no field of a request.
 */
#pragma once

#include <limits.h>
#include <linux/perf_event.h>
#include <sys/socket.h>

#include "base/macro.h"
#include "bpf/hooks.h"
#include "broker/common.h"

#define REPLY_DATA_MAX (64 * KIB)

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
	REQUEST_OPEN_KALLSYMS,
	REQUEST_SET_HOOKS,
	REQUEST_ENROL,
	REQUEST_UNENROL,
	REQUEST_LIST_ENROLLED,
	REQUEST_COLLECT_LOSSES,
};

struct request {
	uint32_t kind;
	uint32_t task, other_task;
	uint32_t file; /* An enum proc_file. */
	int32_t event_task, cpu;
	uint64_t start, end;
	union {
		struct perf_event_attr attr;
		struct hook_plan hooks;
	};
	char text[PATH_MAX]; /* Sent up to its NUL. */
};

struct reply {
	int32_t result;
	uint32_t more;
};

union descriptor_message {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};
