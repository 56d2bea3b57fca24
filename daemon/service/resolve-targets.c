#include "service/resolve-targets.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/idmap.h"

static int open_if_cgroup2(int dir_fd, const char *path)
{
	_cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs fs;

	if (fd < 0 || fstatfs(fd, &fs) < 0)
		return -errno;
	return fs.f_type == CGROUP2_SUPER_MAGIC ? take_fd(&fd) : -EMEDIUMTYPE;
}

int open_cgroup(const char *path, struct mmapd_error *err)
{
	const char *inside = path + strspn(path, "/");

	int fd = open_if_cgroup2(AT_FDCWD, path);
	if (fd >= 0)
		return fd;

	_cleanup_close_ int root = open_if_cgroup2(AT_FDCWD, "/sys/fs/cgroup");
	if (root < 0)
		root = open_if_cgroup2(AT_FDCWD, "/sys/fs/cgroup/unified");
	if (root < 0)
		return error_set(err, root, "--cgroup needs cgroup v2, mounted in /sys/fs/cgroup");
	fd = open_if_cgroup2(root, *inside ? inside : ".");
	if (fd < 0)
		return error_set(err, fd,
				 "cannot open the cgroup %s: %m; give a cgroup v2 path as in "
				 "/proc/PID/cgroup, such as /system.slice/cron.service",
				 path);
	return fd;
}

static int refuse_log_dir(const char *path, int code, struct mmapd_error *err)
{
	return error_set(err, code, "cannot write the log in %s: %m; choose a directory with -D",
			 path);
}

static int make_dirs(char *path)
{
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		if (slash[strspn(slash, "/")] == '\0')
			break;
		*slash = '\0';
		int r = mkdir(path, 0755);
		*slash = '/';
		if (r < 0 && errno != EEXIST)
			return -errno;
	}
	return mkdir(path, 0750) < 0 && errno != EEXIST ? -errno : 0;
}

/* As the recorder will see it, whose capabilities are gone by the time that it writes. */
static int check_writable(int dir_fd)
{
	struct stat dir;

	if (faccessat(dir_fd, ".", W_OK | X_OK, AT_EACCESS) < 0 || fstat(dir_fd, &dir) < 0)
		return -errno;
	return geteuid() == 0 && (dir.st_mode & S_IRWXU) != S_IRWXU ? -EACCES : 0;
}

int open_log_dir(const char *path, struct mmapd_error *err)
{
	_cleanup_free_ char *copy = strdup(path);
	if (!copy)
		return error_no_memory(err);

	int r = make_dirs(copy);
	if (r < 0)
		return refuse_log_dir(path, r, err);
	_cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	r = fd < 0 ? -errno : check_writable(fd);
	return r < 0 ? refuse_log_dir(path, r, err) : take_fd(&fd);
}

int check_log_dir(const char *path, struct mmapd_error *err)
{
	_cleanup_free_ char *copy = strdup(path);
	if (!copy)
		return error_no_memory(err);

	_cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int r = fd < 0 ? -errno : check_writable(fd);
	for (char *parent = copy; r == -ENOENT && strcmp(parent, ".") != 0;) {
		parent = dirname(parent);
		r = faccessat(AT_FDCWD, parent, W_OK | X_OK, AT_EACCESS) < 0 ? -errno : 0;
	}
	return r < 0 ? refuse_log_dir(path, r, err) : 0;
}

int open_metrics_dir(const char *file, struct mmapd_error *err)
{
	_cleanup_free_ char *copy = strdup(file);
	struct stat status;

	if (!copy)
		return error_no_memory(err);
	/* It is replaced by a rename, which /dev/null or /dev/stdout would not survive. */
	if (lstat(file, &status) == 0 && !S_ISREG(status.st_mode))
		return error_set(err, EINVAL, "cannot write the metrics to %s: not a regular file",
				 file);

	_cleanup_close_ int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int r = fd < 0 ? -errno : check_writable(fd);
	if (r < 0)
		return error_set(err, r, "cannot write the metrics to %s: %m", file);
	return take_fd(&fd);
}

/* The kernel escapes line breaks in the name, so no process can forge a field. */
static const char *status_field(struct buffer *status, const char *field)
{
	const char *text = buffer_string(status);
	char label[32];

	snprintf(label, sizeof(label), "\n%s:\t", field);
	const char *line = text ? strstr(text, label) : NULL;
	return line ? line + strlen(label) : "";
}

uint64_t status_number(struct buffer *status, const char *field)
{
	return strtoull(status_field(status, field), NULL, 10);
}

static int resolve_pid(struct broker_channel *channel, uint32_t *pid, struct mmapd_error *err)
{
	_cleanup_(buffer_done) struct buffer status = { 0 };

	int r = broker_read_proc(channel, *pid, 0, PROC_STATUS, &status);
	if (r == -ESRCH)
		return error_set(err, r, "there is no process %u in this PID namespace", *pid);
	if (r < 0)
		return error_set(err, r, "cannot look at process %u: %m", *pid);

	/* A leader that has left its threads behind shows as a zombie too. */
	if (*status_field(&status, "State") == 'Z' && status_number(&status, "Threads") <= 1)
		return error_set(err, ESRCH,
				 "process %u has exited, and is a zombie until its parent %u waits",
				 *pid, (unsigned)status_number(&status, "PPid"));
	*pid = (uint32_t)status_number(&status, "Tgid");
	return 0;
}

int resolve_pids(struct broker *broker, struct options *options, struct mmapd_error *err)
{
	_cleanup_(idmap_done) struct idmap seen = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < options->pids.n; i++) {
		uint32_t pid = options->pids.items[i];

		int r = resolve_pid(broker_channel(broker, BROKER_EVENTS), &pid, err);
		if (r < 0)
			return r;
		if (idmap_get(&seen, pid))
			continue;
		if (idmap_put(&seen, pid, options) < 0)
			return error_no_memory(err);
		options->pids.items[kept++] = pid;
	}
	options->pids.n = kept;
	return 0;
}
