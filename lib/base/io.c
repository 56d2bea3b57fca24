#include "base/io.h"

#include <fcntl.h>

#include "base/cleanup.h"

int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = write(fd, (const char *)data + done, size - done);

		if (n < 0 && errno == EINTR)
			continue;
		if (n <= 0)
			return n < 0 ? -errno : -EIO;
		done += (size_t)n;
	}
	return 0;
}

ssize_t pread_all(int fd, void *data, size_t size, uint64_t offset)
{
	size_t done = 0;

	while (done < size) {
		ssize_t n = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));

		if (n < 0 && errno == EINTR)
			continue;
		if (n < 0)
			return -errno;
		if (n == 0)
			break;
		done += (size_t)n;
	}
	return (ssize_t)done;
}

int read_to_end(int fd, size_t limit, struct buffer *buffer)
{
	enum {
		STEP = 4096
	};

	for (size_t done = 0; done <= limit;) {
		uint8_t *room = buffer_room(buffer, STEP);
		if (!room)
			return -ENOMEM;

		ssize_t n = read(fd, room, buffer->capacity - buffer->size - 1);
		if (n < 0 && errno == EINTR)
			continue;
		if (n <= 0)
			return n < 0 ? -errno : 0;
		buffer->size += (size_t)n;
		done += (size_t)n;
	}
	return -EFBIG;
}

int read_file_at(int dir_fd, const char *path, size_t limit, struct buffer *buffer)
{
	_cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : read_to_end(fd, limit, buffer);
}

int read_number(const char *path, int64_t *ret)
{
	_cleanup_(buffer_done) struct buffer buffer = { 0 };
	char *end;

	int r = read_file_at(AT_FDCWD, path, 64, &buffer);
	if (r < 0)
		return r;
	const char *text = buffer_string(&buffer);
	if (!text)
		return -ENOMEM;
	int64_t value = strtoll(text, &end, 10);
	if (end == text)
		return -EINVAL;
	*ret = value;
	return 0;
}

DIR *open_listing(int at_fd, const char *path)
{
	_cleanup_close_ int fd = openat(at_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (listing)
		take_fd(&fd);
	return listing;
}

const struct dirent *next_entry(DIR *listing)
{
	errno = 0;
	return readdir(listing);
}
