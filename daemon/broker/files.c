#include "broker/files.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/io.h"

/* Their files pass for regular ones, but reading can block, consume, or show kernel memory. */
static bool is_kernel_interface(const struct statfs *fs)
{
	return fs->f_type == PROC_SUPER_MAGIC || fs->f_type == SYSFS_MAGIC ||
	       fs->f_type == DEBUGFS_MAGIC || fs->f_type == TRACEFS_MAGIC ||
	       fs->f_type == SECURITYFS_MAGIC;
}

static int reopen_regular(int proc_fd, int path_fd)
{
	struct statfs fs;
	struct stat status;
	char link[32];

	if (fstat(path_fd, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode) || (fstatfs(path_fd, &fs) == 0 && is_kernel_interface(&fs)))
		return -EBADFD;

	/* Without O_NONBLOCK, the holder of a lease could make this wait. */
	snprintf(link, sizeof(link), "self/fd/%d", path_fd);
	int fd = openat(proc_fd, link, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	return fd < 0 ? -errno : fd;
}

/* Neither ".." nor a symbolic link leads out of the root of @tid. */
static int find_in_root(int proc_fd, uint32_t tid, const char *path, int flags)
{
	struct open_how how = {
		.flags = (unsigned)(O_PATH | O_CLOEXEC | flags),
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	char root[32] = "/";

	if (tid)
		snprintf(root, sizeof(root), "%" PRIu32 "/root", tid);
	_cleanup_close_ int root_fd = openat(proc_fd, root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root_fd < 0)
		return errno == ENOENT ? -ESRCH : -errno;

	/* EAGAIN: a rename somewhere on the host raced with a "..". */
	for (int tries = 0;; tries++) {
		int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));

		if (fd >= 0 || errno != EAGAIN || tries == 8)
			return fd < 0 ? -errno : fd;
	}
}

int files_find_cgroup(const char *mount_point, const char *path)
{
	struct open_how how = {
		.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV,
	};

	_cleanup_close_ int root_fd = open(mount_point, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root_fd < 0)
		return -errno;
	path += strspn(path, "/");
	int fd = (int)syscall(SYS_openat2, root_fd, *path ? path : ".", &how, sizeof(how));
	return fd < 0 ? -errno : fd;
}

#define MAPPED_LINK_FORMAT "%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64

ssize_t files_read_mapped_path(int proc_fd, uint32_t tid, uint64_t start, uint64_t end, char *path,
			       size_t capacity)
{
	char link[64];

	snprintf(link, sizeof(link), MAPPED_LINK_FORMAT, tid, start, end);
	ssize_t size = readlinkat(proc_fd, link, path, capacity);
	return size < 0 ? -errno : size;
}

int files_watch(int inotify_fd, int fd, uint32_t mask)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	int watch = inotify_add_watch(inotify_fd, link, mask);
	return watch < 0 ? -errno : watch;
}

int files_open_mapped(int proc_fd, uint32_t tid, uint64_t start, uint64_t end)
{
	char link[64];

	snprintf(link, sizeof(link), MAPPED_LINK_FORMAT, tid, start, end);
	_cleanup_close_ int path_fd = openat(proc_fd, link, O_PATH | O_CLOEXEC);
	if (path_fd < 0 && errno == EPERM) {
		snprintf(link, sizeof(link), "%" PRIu32 "/exe", tid);
		path_fd = openat(proc_fd, link, O_PATH | O_CLOEXEC);
	}
	return path_fd < 0 ? -errno : reopen_regular(proc_fd, path_fd);
}

int files_open_elf(int proc_fd, uint32_t tid, const char *path)
{
	Elf32_Ehdr header; /* As far as it is used here, both classes are alike. */

	_cleanup_close_ int path_fd = find_in_root(proc_fd, tid, path, 0);
	if (path_fd < 0)
		return path_fd;
	_cleanup_close_ int fd = reopen_regular(proc_fd, path_fd);
	if (fd < 0)
		return fd;

	/* Else this request would read any file on the host. A core dump is ELF too. */
	ssize_t n = pread_all(fd, &header, sizeof(header), 0);
	if (n < 0)
		return (int)n;
	if ((size_t)n < sizeof(header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_type == ET_CORE)
		return -ENOEXEC;
	return take_fd(&fd);
}

int files_open_jit_map(int proc_fd, uint32_t tid, uint32_t inner_pid)
{
	struct stat task = { 0 }, file;
	char path[32];

	snprintf(path, sizeof(path), "%" PRIu32, tid);
	if (tid && fstatat(proc_fd, path, &task, 0) < 0)
		return errno == ENOENT ? -ESRCH : -errno;

	snprintf(path, sizeof(path), "/tmp/perf-%" PRIu32 ".map", inner_pid);
	_cleanup_close_ int path_fd = find_in_root(proc_fd, tid, path, O_NOFOLLOW);
	if (path_fd < 0)
		return path_fd;
	if (fstat(path_fd, &file) < 0)
		return -errno;
	/* A hard link could lend this name to any file of root's. */
	if ((tid && file.st_uid != task.st_uid && file.st_uid != 0) || file.st_nlink > 1)
		return -EPERM;
	return reopen_regular(proc_fd, path_fd);
}
