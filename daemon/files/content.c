#include "files/content.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/hashset.h"
#include "base/io.h"

#define SAMPLE_SIZE 4096
#define HASH_STEP (128 * KIB)
#define OWN_MAPS_SIZE_MAX (16 * MIB)

/* The bits of a version that depend on ctime, which a mere unlink or chmod moves too. */
#define VERSION_CTIME_BITS UINT64_C(0xffff)

DEFINE_CLEANUP(XXH3_state_t *, XXH3_freeState)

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

/*
 * The same for the same content after a restart. Reproducible builds make equal times and sizes
 * common, so the headers at both ends count too; and without a build id, so does ctime.
 */
static int work_out_version(struct content *content, uint64_t inode, uint64_t born_at)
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
	content->version = (hash & ~VERSION_CTIME_BITS) |
			   (hash_bytes(&changed_at, sizeof(changed_at), 0) & VERSION_CTIME_BITS) |
			   1;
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

	int r = elf_file_open(content->fd, &content->elf);
	if (r < 0)
		return r == -ENOEXEC ? 0 : r;
	return work_out_version(content, inode,
				status.stx_mask & STATX_BTIME ? stamp_to_ns(status.stx_btime) : 0);
}

int content_adopt(int fd, uint64_t inode, struct content *ret)
{
	*ret = (struct content){ .fd = fd, .owns_fd = true };
	return inspect(ret, inode);
}

/* What the kernel calls the file when it is mapped. It is never touched, so it may shrink. */
static bool maps_as(int fd, const struct file_id *id)
{
	_cleanup_(buffer_done) struct buffer maps = { 0 };
	char start[24], expected[48];

	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	if (page == MAP_FAILED)
		return false;
	buffer_put_byte(&maps, '\n');
	int r = read_file_at(AT_FDCWD, "/proc/self/maps", OWN_MAPS_SIZE_MAX, &maps);
	munmap(page, 1);

	snprintf(start, sizeof(start), "\n%08" PRIxPTR "-", (uintptr_t)page);
	const char *field =
		r == 0 && buffer_string(&maps) ? strstr((char *)maps.data, start) : NULL;
	for (int skipped = 0; field && skipped < 3; skipped++)
		field = strchr(field + 1, ' ');
	snprintf(expected, sizeof(expected), " %02" PRIx32 ":%02" PRIx32 " %" PRIu64 " ", id->major,
		 id->minor, id->inode);
	return field && strncmp(field, expected, strlen(expected)) == 0;
}

static bool is_inode(int fd, const struct file_id *id, uint64_t generation)
{
	struct stat status;
	long actual = 0;

	if (fstat(fd, &status) < 0)
		return false;
	/* On overlayfs and btrfs, which have no device of their own, stat() tells another story. */
	if (status.st_dev != makedev(id->major, id->minor) || status.st_ino != id->inode)
		if (major(status.st_dev) != 0 || !maps_as(fd, id))
			return false;
	return !generation || ioctl(fd, FS_IOC_GETVERSION, &actual) < 0 || actual == 0 ||
	       (uint32_t)actual == (uint32_t)generation;
}

static bool has_wanted_version(const struct content *content, const struct file *file)
{
	return !file->id.version || !file_is_backed(file) ||
	       ((content->version ^ file->id.version) & ~VERSION_CTIME_BITS) == 0;
}

static bool try_descriptor(int fd, const struct file_locator *locator, struct content *content)
{
	const struct file *file = locator->file;

	if (fd < 0)
		return false;
	*content = (struct content){ .fd = fd, .owns_fd = true };
	if (is_inode(fd, &file->id, locator->mapping.generation) &&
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
		    broker_open_mapped(worker->channel, mapping->tid, mapping->start, mapping->end),
		    locator, ret)) {
		locator->users->latest = mapping->tid;
		ret->is_live = true;
		return 0;
	}

	/* Any root may be tried, since what it yields is checked. 0 is the broker's. */
	const uint32_t roots[] = { mapping->tid, 0, locator->users->oldest,
				   locator->users->latest };
	for (size_t i = 0; i < ARRAY_SIZE(roots) && !worker_is_stopping(worker); i++)
		if ((roots[i] || i == 1) &&
		    try_descriptor(broker_open_elf(worker->channel, roots[i], file->path->bytes),
				   locator, ret))
			return 0;
	return -ESTALE;
}

bool content_is_in_host_root(const struct worker *worker, const struct file *file)
{
	if (worker_is_stopping(worker))
		return false;

	_cleanup_close_ int fd = broker_open_elf(worker->channel, 0, file->path->bytes);
	return fd >= 0 && is_inode(fd, &file->id, 0);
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
	_cleanup_(XXH3_freeStatep) XXH3_state_t *state = XXH3_createState();
	_cleanup_free_ uint8_t *bytes = malloc(HASH_STEP);

	if (!state || !bytes)
		return -ENOMEM;
	if (content->size > CONTENT_SIZE_MAX)
		return -EFBIG;
	XXH3_128bits_reset(state);
	for (uint64_t at = 0; at < content->size; at += HASH_STEP) {
		size_t size = MIN(content->size - at, HASH_STEP);

		if (worker_is_stopping(worker))
			return -ECANCELED;
		ssize_t n = pread_all(content->fd, bytes, size, at);
		if (n != (ssize_t)size)
			return n < 0 ? (int)n : -ESTALE;
		XXH3_128bits_update(state, bytes, size);
	}
	XXH128_canonicalFromHash((XXH128_canonical_t *)hash, XXH3_128bits_digest(state));
	return content_is_unchanged(content) ? 0 : -ESTALE;
}
