#include "broker/handlers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "broker/files.h"
#include "broker/mapped-id.h"
#include "sandbox/jail.h"

/* perf numbers tasks as our PID namespace does, and /proc as that of whoever mounted it. */
static int find_proc(void)
{
	_cleanup_close_ int fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	char self[16] = "";

	if (fd >= 0 && readlinkat(fd, "self", self, sizeof(self) - 1) > 0 &&
	    strtol(self, NULL, 10) == getpid())
		return take_fd(&fd);
	return mount_nowhere("proc");
}

#define INITS_ROOT "/proc/1/root"

static bool sees_cgroups_as_init(void)
{
	struct stat own, inits;

	return stat("/proc/self/ns/cgroup", &own) == 0 && stat("/proc/1/ns/cgroup", &inits) == 0 &&
	       own.st_ino == inits.st_ino && stat(INITS_ROOT "/sys/fs/cgroup", &inits) == 0;
}

int handlers_init(struct handlers *handlers, const struct broker_setup *setup,
		  struct mmapd_error *err)
{
	*handlers = (struct handlers){
		.proc_fd = find_proc(),
		.cgroup_fd = setup->cgroup_fd,
		.uses_inits_cgroups = setup->records_all && sees_cgroups_as_init(),
		.launcher = -EOPNOTSUPP,
		.config_file = setup->config_file,
	};
	if (handlers->proc_fd < 0)
		return error_set(
			err, handlers->proc_fd,
			"/proc does not show this PID namespace, and cannot be mounted: %m; "
			"mount it, as unshare --mount-proc does");
	if (setup->wants_bpf)
		programs_load(setup->cgroup_fd, &handlers->programs, &handlers->why_no_programs);
	error_set(&handlers->why_no_heap, EOPNOTSUPP, "it is not for this target; restart mmapd");
	if (setup->wants_heap && handlers->programs)
		heap_probes_load(handlers->programs, &handlers->heap, &handlers->why_no_heap);
	return 0;
}

static int send_reply(struct reply_builder *answer, struct reply reply)
{
	struct iovec parts[] = { { &reply, sizeof(reply) }, { answer->data, answer->size } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	_cleanup_close_ int fd = take_fd(&answer->fd);
	union descriptor_message control;

	if (fd >= 0)
		attach_descriptors(&message, &control, &fd, 1);
	answer->size = 0;
	return TEMP_FAILURE_RETRY(sendmsg(answer->socket, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

static int make_room(struct reply_builder *answer, size_t size)
{
	if (sizeof(answer->data) - answer->size >= size)
		return 0;
	return send_reply(answer, (struct reply){ .more = true });
}

static int answer_with(struct reply_builder *answer, const void *data, size_t size)
{
	int r = make_room(answer, size);
	if (r < 0)
		return r;
	memcpy(answer->data + answer->size, data, size);
	answer->size += size;
	return 0;
}

static int answer_with_file(struct reply_builder *answer, int dir_fd, const char *path)
{
	_cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;

	for (;;) {
		int r = make_room(answer, 8 * KIB);
		if (r < 0)
			return r;

		ssize_t n =
			read(fd, answer->data + answer->size, sizeof(answer->data) - answer->size);
		if (n <= 0)
			return n < 0 ? -errno : 0;
		answer->size += (size_t)n;
	}
}

static int answer_with_fd(struct reply_builder *answer, int fd)
{
	if (fd < 0)
		return fd;
	answer->fd = fd;
	return 0;
}

static bool is_allowed(const struct perf_event_attr *attr)
{
	/* Nothing that signals the observed process, and no kernel registers. */
	return attr->type == PERF_TYPE_SOFTWARE && !attr->sigtrap &&
	       !(attr->sample_type & PERF_SAMPLE_REGS_INTR);
}

static int open_event(struct handlers *handlers, const struct request *request)
{
	struct perf_event_attr attr = request->attr;
	unsigned long flags = PERF_FLAG_FD_CLOEXEC;
	int task = request->event_task;

	if (!is_allowed(&attr))
		return -EOPNOTSUPP;
	if (task == BROKER_CGROUP_TASKS && handlers->cgroup_fd >= 0) {
		task = handlers->cgroup_fd;
		flags |= PERF_FLAG_PID_CGROUP;
	} else if (task <= 0 && task != BROKER_ALL_TASKS) {
		return -EINVAL;
	}

	attr.size = sizeof(attr);
	_cleanup_close_ int fd =
		(int)syscall(SYS_perf_event_open, &attr, task, request->cpu, -1, flags);
	if (fd < 0)
		return -errno;

	int r = 0;
	if (attr.config == PERF_COUNT_SW_BPF_OUTPUT && handlers->programs)
		r = attr.config1 < OUTPUT_COUNT
			    ? programs_set_output(handlers->programs, attr.config1, request->cpu,
						  fd)
			    : -EINVAL;
	else if (attr.sample_period && handlers->programs)
		r = programs_filter_samples(handlers->programs, fd,
					    attr.config == PERF_COUNT_SW_CPU_CLOCK);
	return r < 0 ? r : take_fd(&fd);
}

static int read_proc(struct handlers *handlers, const struct request *request,
		     struct reply_builder *answer)
{
	static const char *const names[PROC_FILE_COUNT] = {
		[PROC_MAPS] = "maps",	  [PROC_STAT] = "stat",	      [PROC_STATUS] = "status",
		[PROC_CGROUP] = "cgroup", [PROC_SYSCALL] = "syscall", [PROC_LIMITS] = "limits",
	};
	char path[64];

	if (request->file >= PROC_FILE_COUNT)
		return -EINVAL;
	if (request->other_task)
		snprintf(path, sizeof(path), "%" PRIu32 "/task/%" PRIu32 "/%s", request->task,
			 request->other_task, names[request->file]);
	else
		snprintf(path, sizeof(path), "%" PRIu32 "/%s", request->task, names[request->file]);

	int r = answer_with_file(answer, handlers->proc_fd, path);
	return r == -ENOENT ? -ESRCH : r;
}

static int read_cgroup(const struct handlers *handlers, const struct request *request,
		       struct reply_builder *answer)
{
	static const char *const names[CGROUP_FILE_COUNT] = {
		[CGROUP_MEMORY_LIMIT] = "memory.max",
		[CGROUP_MEMORY_STAT] = "memory.stat",
		[CGROUP_V1_MEMORY_LIMIT] = "memory.limit_in_bytes",
		[CGROUP_V1_MEMORY_STAT] = "memory.stat",
	};

	if (request->file >= CGROUP_FILE_COUNT)
		return -EINVAL;

	const char *mount_point = request->file < CGROUP_V1_MEMORY_LIMIT
					  ? INITS_ROOT "/sys/fs/cgroup"
					  : INITS_ROOT "/sys/fs/cgroup/memory";
	_cleanup_close_ int dir_fd = files_find_cgroup(
		mount_point + (handlers->uses_inits_cgroups ? 0 : strlen(INITS_ROOT)),
		request->text);
	return dir_fd < 0 ? dir_fd : answer_with_file(answer, dir_fd, names[request->file]);
}

/* Only names leave these directories. What the containers have logged is never opened. */
static int list_pod_logs(const struct request *request, struct reply_builder *answer)
{
	static const char *const paths[POD_LOGS_COUNT] = {
		[POD_LOGS_PODS] = "/var/log/pods",
		[POD_LOGS_CONTAINERS] = "/var/log/containers",
	};
	char target[PATH_MAX];

	if (request->file >= POD_LOGS_COUNT)
		return -EINVAL;
	_cleanup_(closedirp) DIR *dir = open_listing(AT_FDCWD, paths[request->file]);
	if (!dir)
		return -errno;

	for (const struct dirent *entry; (entry = next_entry(dir));) {
		if (!strstr(entry->d_name, request->text))
			continue;

		ssize_t size = readlinkat(dirfd(dir), entry->d_name, target, sizeof(target) - 1);
		target[MAX(size, 0)] = '\0';
		int r = answer_with(answer, entry->d_name, strlen(entry->d_name) + 1)
				?: answer_with(answer, target, strlen(target) + 1);
		if (r < 0)
			return r;
	}
	return -errno;
}

static int list_tasks(struct handlers *handlers, uint32_t pid, bool only_enrolled,
		      struct reply_builder *answer)
{
	char path[32] = ".";

	if (pid)
		snprintf(path, sizeof(path), "%" PRIu32 "/task", pid);
	_cleanup_(closedirp) DIR *dir = open_listing(handlers->proc_fd, path);
	if (!dir)
		return errno == ENOENT ? -ESRCH : -errno;

	for (;;) {
		const struct dirent *entry = next_entry(dir);
		if (!entry)
			return -errno;

		uint32_t id = (uint32_t)strtoul(entry->d_name, NULL, 10);
		if (id == 0 || (only_enrolled && !programs_is_enrolled(handlers->programs, id)))
			continue;
		int r = answer_with(answer, &id, sizeof(id));
		if (r < 0)
			return r;
	}
}

static int share_memory(uint32_t a, uint32_t b)
{
	long order = syscall(SYS_kcmp, a, b, KCMP_VM, 0, 0);

	return order < 0 ? -errno : order == 0;
}

static int open_host_file(const struct handlers *handlers, uint32_t file)
{
	/* A relative one is in /proc. */
	static const char *const paths[HOST_FILE_COUNT] = {
		[HOST_KALLSYMS] = "kallsyms",
		[HOST_MODULES] = "modules",
		[HOST_MAX_MAP_COUNT] = "sys/vm/max_map_count",
		[HOST_CPUS_POSSIBLE] = "/sys/devices/system/cpu/possible",
		[HOST_CPUS_PRESENT] = "/sys/devices/system/cpu/present",
	};
	const int flags = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

	if (file >= HOST_FILE_COUNT || (file == HOST_CONFIG && !handlers->config_file))
		return -EINVAL;
	int fd = file == HOST_CONFIG ? open(handlers->config_file, flags)
				     : openat(handlers->proc_fd, paths[file], flags);
	return fd < 0 ? -errno : fd;
}

static int read_mapped_path(const struct handlers *handlers, const struct request *request,
			    struct reply_builder *answer)
{
	ssize_t size = files_read_mapped_path(handlers->proc_fd, request->task, request->start,
					      request->end, answer->data, sizeof(answer->data));

	answer->size = (size_t)MAX(size, 0);
	return (int)MIN(size, 0);
}

/* The memory goes to the reader alone. The recorder gets only a socket to that. */
static int start_reader(const struct handlers *handlers, const struct request *request)
{
	struct reader_order order = request->order;
	struct iovec part = { &order, sizeof(order) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union descriptor_message control;
	char path[32];
	int pair[2];

	if (handlers->launcher < 0)
		return handlers->launcher;
	snprintf(path, sizeof(path), "%" PRIu32 "/mem", request->task);
	_cleanup_close_ int memory =
		request->task ? openat(handlers->proc_fd, path, O_RDONLY | O_CLOEXEC) : -1;
	if (request->task && memory < 0)
		return errno == ENOENT ? -ESRCH : -errno;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;

	_cleanup_close_ int near = pair[0], far = pair[1];
	attach_descriptors(&message, &control, (const int[]){ far, memory }, memory < 0 ? 1 : 2);
	return sendmsg(handlers->launcher, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0
		       ? -errno
		       : take_fd(&near);
}

static int describe_hooks(struct handlers *handlers, struct reply_builder *answer)
{
	struct hook_status status = { 0 };

	if (handlers->programs)
		programs_describe(handlers->programs, &status);
	else
		snprintf(status.why_none, sizeof(status.why_none), "%.255s",
			 handlers->why_no_programs.message);
	if (!handlers->heap)
		snprintf(status.why_no_heap, sizeof(status.why_no_heap), "%.255s",
			 handlers->why_no_heap.message);
	return answer_with(answer, &status, sizeof(status));
}

static int collect_losses(struct programs *programs, struct reply_builder *answer)
{
	struct raw_task birth;
	int64_t lost_runs;

	int r = programs_count_lost_runs(programs, &lost_runs);
	if (r == 0)
		r = answer_with(answer, &lost_runs, sizeof(lost_runs));
	/* The kernel can go on adding while this takes. */
	for (int n = 0; r == 0 && n < LOST_BIRTHS_MAX; n++) {
		if (programs_take_lost_birth(programs, &birth) < 0)
			break;
		r = answer_with(answer, &birth, sizeof(birth));
	}
	return r;
}

static int name_kernel_address(struct programs *programs, uint64_t address,
			       struct reply_builder *answer)
{
	char text[RAW_SYMBOL_SIZE];

	return programs_name_address(programs, address, text)
		       ?: answer_with(answer, text, strnlen(text, sizeof(text)));
}

static int drive_programs(struct handlers *handlers, const struct request *request,
			  const int *given_fds, struct reply_builder *answer)
{
	switch (request->kind) {
	case REQUEST_SET_HOOKS:
		return programs_follow(handlers->programs, &request->hooks);
	case REQUEST_ENROL:
	case REQUEST_UNENROL:
		return programs_enrol(handlers->programs, request->task,
				      request->kind == REQUEST_ENROL);
	case REQUEST_LIST_ENROLLED:
		return list_tasks(handlers, 0, true, answer);
	case REQUEST_NAME_KERNEL_ADDRESS:
		return name_kernel_address(handlers->programs, request->start, answer);
	case REQUEST_OPEN_ALARM:
		return answer_with_fd(answer, programs_open_alarm(handlers->programs));
	case REQUEST_LEARN_RUNTIME:
		return programs_learn_runtime(handlers->programs, given_fds[0], &request->runtime);
	case REQUEST_COLLECT_LOSSES:
		return collect_losses(handlers->programs, answer);
	default:
		return -EOPNOTSUPP;
	}
}

static int carry_out(struct handlers *handlers, const struct request *request, const int *given_fds,
		     struct reply_builder *answer)
{
	switch (request->kind) {
	case REQUEST_PING:
		return 0;
	case REQUEST_OPEN_EVENT:
		return answer_with_fd(answer, open_event(handlers, request));
	case REQUEST_DESCRIBE_HOOKS:
		return describe_hooks(handlers, answer);
	case REQUEST_READ_PROC:
		return read_proc(handlers, request, answer);
	case REQUEST_LIST_TASKS:
		return list_tasks(handlers, request->task, false, answer);
	case REQUEST_SHARE_MEMORY:
		return share_memory(request->task, request->other_task);
	case REQUEST_OPEN_MAPPED:
		return answer_with_fd(answer, files_open_mapped(handlers->proc_fd, request->task,
								request->start, request->end));
	case REQUEST_OPEN_ELF:
		return answer_with_fd(
			answer, files_open_elf(handlers->proc_fd, request->task, request->text));
	case REQUEST_OPEN_JIT_MAP:
		return answer_with_fd(answer, files_open_jit_map(handlers->proc_fd, request->task,
								 request->other_task));
	case REQUEST_OPEN_HOST_FILE:
		return answer_with_fd(answer, open_host_file(handlers, request->file));
	case REQUEST_READ_MAPPED_PATH:
		return read_mapped_path(handlers, request, answer);
	case REQUEST_MAPS_AS:
		return file_maps_as(handlers->proc_fd, given_fds[0], request->id);
	case REQUEST_WATCH:
		return files_watch(given_fds[1], given_fds[0], request->watch_mask);
	case REQUEST_READ_CGROUP:
		return read_cgroup(handlers, request, answer);
	case REQUEST_LIST_POD_LOGS:
		return list_pod_logs(request, answer);
	case REQUEST_START_READER:
		return answer_with_fd(answer, start_reader(handlers, request));
	case REQUEST_ATTACH_HEAP:
		return handlers->heap ? heap_probes_attach(handlers->heap, request->task,
							   given_fds[0], &request->sites)
				      : -EOPNOTSUPP;
	case REQUEST_DETACH_HEAP:
		return handlers->heap ? heap_probes_detach(handlers->heap, request->follower)
				      : -EOPNOTSUPP;
	default:
		return handlers->programs ? drive_programs(handlers, request, given_fds, answer)
					  : -EOPNOTSUPP;
	}
}

int handlers_answer(struct handlers *handlers, const struct request *request, size_t size,
		    const int given_fds[PASSED_FDS_MAX], struct reply_builder *answer)
{
	const size_t fixed = offsetof(struct request, text);
	int result = -EBADMSG;

	answer->fd = -1;
	answer->size = 0;
	if (size > fixed && size <= sizeof(*request) && request->text[size - fixed - 1] == '\0')
		result = carry_out(handlers, request, given_fds, answer);
	return send_reply(answer, (struct reply){ .result = result });
}
