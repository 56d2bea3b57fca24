#include "files/content.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/hashset.h"
#include "base/io.h"
#include "symbols/content-hash.h"
#include "symbols/elf-open.h"

#define SAMPLE_SIZE 4096

/* The bits of a version that depend on ctime, which a mere unlink or chmod moves too. */
#define VERSION_CTIME_BITS UINT64_C(0xffff)

void file_locator_done(struct file_locator *locator)
{
	file_unref(locator->file);
	handle_unref(locator->handle);
}

void content_done(struct content *content)
{
	if (content->owns_fd)
		close(content->fd);
	elf_file_done(&content->elf);
	*content = (struct content){ 0 };
}

static uint64_t stamp_to_ns(struct statx_timestamp stamp)
{
	return stamp.tv_sec < 0 ? 0 : (uint64_t)stamp.tv_sec * SECOND + stamp.tv_nsec;
}

uint64_t time_stamp_lag(uint64_t stamp)
{
	struct timespec tick = { 0 };

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	return 2 * timespec_to_ns(tick) + (stamp % SECOND == 0 ? SECOND : 0);
}

uint64_t content_written_at(const struct content *content)
{
	/* The wall clock comes first, so that a pause cannot date the write too early. */
	uint64_t age = saturating_sub(clock_read(CLOCK_REALTIME),
				      MIN(content->modified_at, content->changed_at));

	return saturating_sub(clock_now(), age);
}

/*
 * The same for the same content after a restart. Reproducible builds make equal times and sizes
 * common, so the headers at both ends count too; and without a build id, so does ctime.
 */
static int work_out_version(const struct content *content, uint64_t inode, uint64_t born_at,
			    uint64_t *ret)
{
	const uint64_t facts[] = { inode, content->size, content->modified_at, born_at };
	const uint64_t offsets[] = { 0, saturating_sub(content->size, SAMPLE_SIZE) };
	uint64_t hash = hash_bytes(facts, sizeof(facts), 0);
	uint8_t sample[SAMPLE_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		ssize_t n = pread_all(content->fd, sample, sizeof(sample), offsets[i]);

		if (n < 0)
			return (int)n;
		hash = hash_bytes(sample, (size_t)n, hash);
	}
	hash = hash_bytes(content->elf.build_id, content->elf.build_id_size, hash);

	uint64_t changed_at = content->elf.build_id_size ? 0 : content->changed_at;
	*ret = (hash & ~VERSION_CTIME_BITS) |
	       (hash_bytes(&changed_at, sizeof(changed_at), 0) & VERSION_CTIME_BITS) | 1;
	return 0;
}

static int inspect(struct content *content, uint64_t inode)
{
	struct statx status;
	struct statfs fs;

	if (statx(content->fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) < 0 ||
	    fstatfs(content->fd, &fs) < 0)
		return -errno;
	content->shares_id = fs.f_type == BTRFS_SUPER_MAGIC;
	content->size = status.stx_size;
	content->modified_at = stamp_to_ns(status.stx_mtime);
	content->changed_at = stamp_to_ns(status.stx_ctime);
	content->born_at = status.stx_mask & STATX_BTIME ? stamp_to_ns(status.stx_btime) : 0;

	int r = elf_file_open(content->fd, &content->elf);
	if (r < 0)
		return r == -ENOEXEC ? 0 : r;
	/* On overlayfs, a mere chmod copies the file up, and so gives it a new birth. */
	return work_out_version(content, inode,
				fs.f_type == OVERLAYFS_SUPER_MAGIC ? 0 : content->born_at,
				&content->version);
}

int content_adopt(int fd, uint64_t inode, struct content *ret)
{
	*ret = (struct content){ .fd = fd, .owns_fd = true };
	return inspect(ret, inode);
}

/* A copy-up changes the device that is mapped, and keeps the inode's number. */
static bool was_copied_up(int fd, const struct stat *status, const struct file_id *id)
{
	struct statfs fs;

	return (uint32_t)status->st_ino == (uint32_t)id->inode && fstatfs(fd, &fs) == 0 &&
	       fs.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* @is_live: @fd was opened through the very addresses at which the file was mapped. */
static bool is_inode(const struct worker *worker, int fd, const struct file_id *id,
		     uint64_t generation, bool is_live)
{
	struct stat status;
	long actual = 0;

	if (fstat(fd, &status) < 0)
		return false;
	/* On overlayfs and btrfs, which have no device of their own, stat() tells another story. */
	if (status.st_dev != makedev(id->major, id->minor) || status.st_ino != id->inode) {
		if (is_live && was_copied_up(fd, &status, id))
			return true;
		if (major(status.st_dev) != 0 ||
		    broker_maps_as(worker->channel, fd,
				   (struct mapped_id){ id->major, id->minor, id->inode }) <= 0)
			return false;
	}
	return !generation || ioctl(fd, FS_IOC_GETVERSION, &actual) < 0 || actual == 0 ||
	       (uint32_t)actual == (uint32_t)generation;
}

static bool is_same_version(uint64_t a, uint64_t b)
{
	return ((a ^ b) & ~VERSION_CTIME_BITS) == 0;
}

static bool has_wanted_version(const struct content *content, const struct file *file)
{
	uint64_t version;

	if (!file->id.version || !file_is_backed(file) ||
	    is_same_version(content->version, file->id.version))
		return true;
	/* A log in format 1, which may be continued, counts the birth on overlayfs too. */
	return content->version &&
	       work_out_version(content, file->id.inode, content->born_at, &version) == 0 &&
	       is_same_version(version, file->id.version);
}

static bool try_descriptor(const struct worker *worker, int fd, bool is_live,
			   const struct file_locator *locator, struct content *content)
{
	const struct file *file = locator->file;

	if (fd < 0)
		return false;
	*content = (struct content){ .fd = fd, .owns_fd = true, .is_live = is_live };
	if (is_inode(worker, fd, &file->id, locator->mapping.generation, is_live) &&
	    inspect(content, file->id.inode) == 0 && has_wanted_version(content, file))
		return true;
	content_done(content);
	return false;
}

int content_open(const struct worker *worker, const struct file_locator *locator,
		 struct content *ret)
{
	const struct mapping_ref *mapping = &locator->mapping;
	const struct file *file = locator->file;

	if (locator->handle) {
		*ret = (struct content){ .fd = locator->handle->fd };
		if (inspect(ret, file->id.inode) == 0 && has_wanted_version(ret, file))
			return 0;
		content_done(ret);
	}
	if (mapping->tid && !worker_is_stopping(worker) &&
	    try_descriptor(
		    worker,
		    broker_open_mapped(worker->channel, mapping->tid, mapping->start, mapping->end),
		    true, locator, ret)) {
		locator->users->latest = mapping->tid;
		return 0;
	}

	/* Any root may be tried, since what it yields is checked. 0 is the broker's. */
	const uint32_t roots[] = { mapping->tid, 0, locator->users->oldest,
				   locator->users->latest };
	for (size_t i = 0; i < ARRAY_SIZE(roots) && !worker_is_stopping(worker); i++) {
		if ((!roots[i] && i != 1) ||
		    !try_descriptor(worker,
				    broker_open_elf(worker->channel, roots[i], file->path->bytes),
				    false, locator, ret))
			continue;
		/* Without a version to compare, another root's may be that of another snapshot. */
		ret->is_hosts_copy = ret->shares_id && !file->id.version && i > 0;
		if (!ret->is_hosts_copy || i == 1)
			return 0;
		content_done(ret);
	}
	return -ESTALE;
}

bool content_is_in_host_root(const struct worker *worker, const struct file *file)
{
	if (worker_is_stopping(worker))
		return false;

	_cleanup_close_ int fd = broker_open_elf(worker->channel, 0, file->path->bytes);
	return fd >= 0 && is_inode(worker, fd, &file->id, 0, false);
}

bool content_is_unchanged(const struct content *content)
{
	struct statx status;

	return statx(content->fd, "", AT_EMPTY_PATH, STATX_SIZE | STATX_MTIME, &status) == 0 &&
	       status.stx_size == content->size &&
	       stamp_to_ns(status.stx_mtime) == content->modified_at;
}

uint64_t handle_changed_at(const struct handle *handle)
{
	struct statx status;

	if (statx(handle->fd, "", AT_EMPTY_PATH, STATX_CTIME, &status) < 0)
		return 0;
	return stamp_to_ns(status.stx_ctime);
}

int content_hash(const struct worker *worker, const struct content *content,
		 uint8_t hash[CONTENT_HASH_SIZE])
{
	int r = content_hash_file(content->fd, content->size, worker_cancels, worker, hash);

	return r < 0 || content_is_unchanged(content) ? r : -ESTALE;
}
