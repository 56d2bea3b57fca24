#include "sandbox/jail.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "sandbox/sanitizer.h"

#define SOCKET_IN_JAIL "/notify"

static int copy_mount(int dir_fd, const char *path)
{
	return open_tree(dir_fd, path,
			 OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
}

static int make_read_only(int mount_fd)
{
	struct mount_attr attr = { .attr_set = MOUNT_ATTR_RDONLY };

	return mount_setattr(mount_fd, "", AT_EMPTY_PATH, &attr, sizeof(attr)) < 0 ? -errno : 0;
}

int jail_detach_directory(int dir_fd, bool read_only)
{
	_cleanup_close_ int copy = copy_mount(dir_fd, "");
	if (copy < 0 || (read_only && make_read_only(copy) < 0))
		return -errno;

	_cleanup_close_ int inside = openat(copy, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return inside < 0 || dup3(inside, dir_fd, O_CLOEXEC) < 0 ? -errno : 0;
}

int mount_nowhere(const char *type)
{
	_cleanup_close_ int context = fsopen(type, FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;

	int fd = fsmount(context, FSMOUNT_CLOEXEC,
			 MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
	return fd < 0 ? -errno : fd;
}

static int attach_mount(int mount_fd, int dir_fd, const char *path)
{
	return move_mount(mount_fd, "", dir_fd, path, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

static int bring_in(int root_fd, const char *outside, const char *inside, mode_t type)
{
	_cleanup_close_ int copy = copy_mount(AT_FDCWD, outside);

	if (copy < 0 ||
	    (type == S_IFDIR ? mkdirat(root_fd, inside, 0) : mknodat(root_fd, inside, type, 0)) < 0)
		return -errno;
	return attach_mount(copy, root_fd, inside);
}

int jail_enter(void)
{
	const char *socket = getenv("NOTIFY_SOCKET");

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return -errno;

	/* Paths go on leading to the old root, which lies under this one. */
	_cleanup_close_ int root_fd = mount_nowhere("tmpfs");
	int r = root_fd < 0 ? root_fd : attach_mount(root_fd, AT_FDCWD, "/");
	if (r == 0 && IS_SANITIZED)
		r = bring_in(root_fd, "/proc", "proc", S_IFDIR);
	if (r < 0)
		return r;

	bool has_socket = socket && socket[0] == '/' &&
			  bring_in(root_fd, socket, &SOCKET_IN_JAIL[1], S_IFREG) == 0;
	if (make_read_only(root_fd) < 0 || fchdir(root_fd) < 0)
		return -errno;

	/* The old mounts are let go, so that they can be unmounted. An initramfs cannot be left. */
	bool has_pivoted = syscall(SYS_pivot_root, ".", ".") == 0;
	if (has_pivoted ? umount2(".", MNT_DETACH) < 0 : chroot(".") < 0)
		return -errno;
	return has_socket && setenv("NOTIFY_SOCKET", SOCKET_IN_JAIL, true) < 0 ? -errno : 0;
}
