#include "broker/menu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/kcmp.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "broker/files.h"
#include "decode/probe.h"

/* A mount that is attached nowhere: no other process sees it, and it goes with its descriptor. */
static int mount_privately(const char *type)
{
	_cleanup_close_ int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;

	int fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC,
			      MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
				      MOUNT_ATTR_NOEXEC);
	return fd < 0 ? -errno : fd;
}

static int find_tracefs(void)
{
	_cleanup_close_ int fd = open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statfs fs;

	if (fd >= 0 && fstatfs(fd, &fs) == 0 && fs.f_type == TRACEFS_MAGIC)
		return take_fd(&fd);
	return mount_privately("tracefs");
}

/* perf numbers tasks as our PID namespace does, and /proc as that of whoever mounted it. */
static int find_proc(void)
{
	_cleanup_close_ int fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	char self[16] = "";

	if (fd >= 0 && readlinkat(fd, "self", self, sizeof(self) - 1) > 0 &&
	    strtol(self, NULL, 10) == getpid())
		return take_fd(&fd);
	return mount_privately("proc");
}

int menu_init(struct menu *menu, int cgroup_fd, struct mmapd_error *err)
{
	*menu = (struct menu){
		.proc_fd = find_proc(),
		.cgroup_fd = cgroup_fd,
		.tracefs_fd = find_tracefs(),
	};
	if (menu->proc_fd < 0)
		return error_set(
			err, menu->proc_fd,
			"/proc does not show this PID namespace, and cannot be mounted: %m; "
			"mount it, as unshare --mount-proc does");
	return 0;
}

void menu_done(struct menu *menu)
{
	closep(&menu->proc_fd);
	closep(&menu->tracefs_fd);
}

static int send_reply(struct answer *answer, struct reply reply)
{
	struct iovec parts[] = { { &reply, sizeof(reply) }, { answer->data, answer->size } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	_cleanup_close_ int fd = take_fd(&answer->fd);
	union descriptor_message control = { .space = { 0 } };

	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	answer->size = 0;
	return TEMP_FAILURE_RETRY(sendmsg(answer->socket, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

static int make_room(struct answer *answer, size_t size)
{
	if (sizeof(answer->data) - answer->size >= size)
		return 0;
	return send_reply(answer, (struct reply){ .more = true });
}

static int answer_with_file(struct answer *answer, int dir_fd, const char *path)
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

static int answer_with_fd(struct answer *answer, int fd)
{
	if (fd < 0)
		return fd;
	answer->fd = fd;
	return 0;
}

static bool is_on_the_menu(struct menu *menu, const struct perf_event_attr *attr)
{
	/* Nothing that signals the observed process, and no kernel registers. */
	if (attr->sigtrap || (attr->sample_type & PERF_SAMPLE_REGS_INTR))
		return false;
	if (attr->type == PERF_TYPE_TRACEPOINT)
		return attr->config <= UINT16_MAX &&
		       (menu->tracepoints[attr->config / CHAR_BIT] >> attr->config % CHAR_BIT & 1);
	return attr->type == PERF_TYPE_SOFTWARE;
}

static int open_event(struct menu *menu, const struct request *request)
{
	struct perf_event_attr attr = request->attr;
	unsigned long flags = PERF_FLAG_FD_CLOEXEC;
	int task = request->event_task;

	if (!is_on_the_menu(menu, &attr))
		return -EOPNOTSUPP;
	if (task == BROKER_CGROUP_TASKS && menu->cgroup_fd >= 0) {
		task = menu->cgroup_fd;
		flags |= PERF_FLAG_PID_CGROUP;
	} else if (task <= 0 && task != BROKER_ALL_TASKS) {
		return -EINVAL;
	}

	attr.size = sizeof(attr);
	_cleanup_close_ int fd =
		(int)syscall(SYS_perf_event_open, &attr, task, request->cpu, -1, flags);
	if (fd < 0 || (request->text[0] && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, request->text) < 0))
		return -errno;
	return take_fd(&fd);
}

/* No other, or the recorder could read the arguments of any system call. */
static bool is_probed(const char *name)
{
	for (size_t i = 0; i < PROBE_COUNT; i++)
		if (probe_kinds[i].tracepoint && strcmp(name, probe_kinds[i].tracepoint) == 0)
			return true;
	return false;
}

static int read_tracepoint(struct menu *menu, const char *name, struct answer *answer)
{
	static const char label[] = "\nID: ";
	char path[128];

	if (!is_probed(name) ||
	    snprintf(path, sizeof(path), "events/%s/format", name) >= (int)sizeof(path))
		return -EOPNOTSUPP;
	if (menu->tracefs_fd < 0)
		return menu->tracefs_fd;

	int r = answer_with_file(answer, menu->tracefs_fd, path);
	if (r < 0)
		return r;
	answer->data[answer->size] = '\0'; /* The last read had room, and used none. */
	const char *line = strstr(answer->data, label);
	if (!line)
		return -EBADMSG;

	uint16_t id = (uint16_t)strtoul(line + strlen(label), NULL, 10);
	menu->tracepoints[id / CHAR_BIT] |= (unsigned char)(1U << id % CHAR_BIT);
	return 0;
}

static int read_proc(struct menu *menu, const struct request *request, struct answer *answer)
{
	static const char *const names[PROC_FILE_COUNT] = {
		[PROC_MAPS] = "maps",
		[PROC_STAT] = "stat",
		[PROC_STATUS] = "status",
		[PROC_CGROUP] = "cgroup",
	};
	char path[64];

	if (request->file >= PROC_FILE_COUNT)
		return -EINVAL;
	if (request->other_task)
		snprintf(path, sizeof(path), "%" PRIu32 "/task/%" PRIu32 "/%s", request->task,
			 request->other_task, names[request->file]);
	else
		snprintf(path, sizeof(path), "%" PRIu32 "/%s", request->task, names[request->file]);

	int r = answer_with_file(answer, menu->proc_fd, path);
	return r == -ENOENT ? -ESRCH : r;
}

static int list_tasks(struct menu *menu, uint32_t pid, struct answer *answer)
{
	char path[32] = ".";

	if (pid)
		snprintf(path, sizeof(path), "%" PRIu32 "/task", pid);
	_cleanup_(closedirp) DIR *dir = open_listing(menu->proc_fd, path);
	if (!dir)
		return errno == ENOENT ? -ESRCH : -errno;

	for (;;) {
		const struct dirent *entry = next_entry(dir);
		if (!entry)
			return -errno;

		uint32_t id = (uint32_t)strtoul(entry->d_name, NULL, 10);
		if (id == 0)
			continue;
		int r = make_room(answer, sizeof(id));
		if (r < 0)
			return r;
		memcpy(answer->data + answer->size, &id, sizeof(id));
		answer->size += sizeof(id);
	}
}

static int share_memory(uint32_t a, uint32_t b)
{
	long order = syscall(SYS_kcmp, a, b, KCMP_VM, 0, 0);

	return order < 0 ? -errno : order == 0;
}

static int open_kallsyms(struct menu *menu)
{
	int fd = openat(menu->proc_fd, "kallsyms", O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static int carry_out(struct menu *menu, const struct request *request, struct answer *answer)
{
	switch (request->kind) {
	case REQUEST_PING:
		return 0;
	case REQUEST_OPEN_EVENT:
		return answer_with_fd(answer, open_event(menu, request));
	case REQUEST_READ_TRACEPOINT:
		return read_tracepoint(menu, request->text, answer);
	case REQUEST_READ_PROC:
		return read_proc(menu, request, answer);
	case REQUEST_LIST_TASKS:
		return list_tasks(menu, request->task, answer);
	case REQUEST_SHARE_MEMORY:
		return share_memory(request->task, request->other_task);
	case REQUEST_OPEN_MAPPED:
		return answer_with_fd(answer, files_open_mapped(menu->proc_fd, request->task,
								request->start, request->end));
	case REQUEST_OPEN_ELF:
		return answer_with_fd(answer,
				      files_open_elf(menu->proc_fd, request->task, request->text));
	case REQUEST_OPEN_JIT_MAP:
		return answer_with_fd(answer, files_open_jit_map(menu->proc_fd, request->task,
								 request->other_task));
	case REQUEST_OPEN_KALLSYMS:
		return answer_with_fd(answer, open_kallsyms(menu));
	default:
		return -EOPNOTSUPP;
	}
}

int menu_answer(struct menu *menu, const struct request *request, size_t size,
		struct answer *answer)
{
	const size_t fixed = offsetof(struct request, text);
	int result = -EBADMSG;

	answer->fd = -1;
	answer->size = 0;
	if (size > fixed && size <= sizeof(*request) && request->text[size - fixed - 1] == '\0')
		result = carry_out(menu, request, answer);
	return send_reply(answer, (struct reply){ .result = result });
}
