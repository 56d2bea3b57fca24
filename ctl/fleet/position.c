/*
 * The file has a fixed size and is overwritten in place by one write, which a kill cannot tear and
 * a full disk does not stop. It holds 64-bit little-endian numbers: magic, fields, checksum.
 */
#include "fleet/position.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/cursor.h"
#include "base/io.h"

#define MAGIC UINT64_C(0x3170696873706d6d) /* "mmpship1" */

struct stored_position {
	uint64_t magic;
	struct ship_position position;
	uint64_t checksum;
};

_Static_assert(sizeof(struct stored_position) == 72, "another layout needs another magic");

static uint64_t checksum_of(const struct stored_position *stored)
{
	return XXH3_64bits(stored, offsetof(struct stored_position, checksum));
}

int position_open(const char *dir, uint64_t key, struct mmapd_error *err)
{
	_cleanup_free_ char *path = NULL;

	if (asprintf(&path, "%s/ship-%016" PRIx64 ".position", dir, key) < 0) {
		path = NULL;
		return error_no_memory(err);
	}
	mkdir(dir, 0750);

	_cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0640);
	if (fd < 0)
		return error_set(
			err, errno,
			"cannot keep the position in %s: %m; choose a writable --state-dir", dir);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return error_set(err, errno, "cannot lock %s: %s", path,
				 errno == EWOULDBLOCK
					 ? "another mmapctl is shipping this log to this server"
					 : strerror(errno));
	return take_fd(&fd);
}

bool position_load(int fd, struct ship_position *ret)
{
	struct stored_position stored;
	ssize_t size = pread_all(fd, &stored, sizeof(stored), 0);

	*ret = (struct ship_position){ 0 };
	if (size != sizeof(stored) || stored.magic != MAGIC ||
	    stored.checksum != checksum_of(&stored))
		return size == 0;
	*ret = stored.position;
	return true;
}

int position_save(int fd, const struct ship_position *position, struct mmapd_error *err)
{
	struct stored_position stored = { .magic = MAGIC, .position = *position };

	stored.checksum = checksum_of(&stored);
	errno = ENOSPC;
	if (pwrite(fd, &stored, sizeof(stored), 0) != sizeof(stored))
		return error_set(err, errno, "cannot save the position in --state-dir: %m");
	return 0;
}
