#include "log/directory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"

int log_directory_open(struct log_directory *directory, int at_fd, const char *path,
		       const char *name, struct mmapd_error *err)
{
	*directory = (struct log_directory){ .fd = -1, .name = strdup(name) };
	if (!directory->name)
		return error_no_memory(err);

	directory->fd = openat(at_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory->fd >= 0)
		return 0;
	if (errno == EACCES)
		return error_set(err, errno,
				 "cannot open the log %s: %m; be its owner, or join its group",
				 name);
	if (errno == ENOENT || errno == ENOTDIR)
		return error_set(err, errno,
				 "cannot open the log %s: %m; name the directory that mmapd wrote",
				 name);
	return error_set(err, errno, "cannot open the log %s: %m", name);
}

void log_directory_done(struct log_directory *directory)
{
	closep(&directory->fd);
	free(take_ptr(&directory->name));
}

struct segment_name segment_name(uint64_t sequence)
{
	struct segment_name name;

	snprintf(name.text, sizeof(name.text), "%010" PRIu64 ".mmapd", sequence);
	return name;
}

/* Returns 0 unless @name is exactly what segment_name() makes. */
static uint64_t sequence_of(const char *name)
{
	uint64_t sequence = strtoull(name, NULL, 10);

	return sequence < INT64_MAX && strcmp(name, segment_name(sequence).text) == 0 ? sequence
										      : 0;
}

static int compare_sequences(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

void sequence_list_done(sequence_list *list)
{
	free(list->items);
}

int log_directory_list(const struct log_directory *directory, sequence_list *list,
		       struct mmapd_error *err)
{
	_cleanup_(closedirp) DIR *listing = open_listing(directory->fd, ".");

	list->n = 0;
	for (const struct dirent *entry; listing && (entry = next_entry(listing));) {
		uint64_t sequence = sequence_of(entry->d_name);

		if (sequence && array_push(list, sequence) < 0)
			return error_no_memory(err);
	}
	if (errno)
		return error_set(err, errno, "cannot list %s: %m", directory->name);
	array_sort(list, compare_sequences);
	return 0;
}

int log_directory_store_size(const struct log_directory *directory, struct store_size *ret)
{
	_cleanup_(closedirp) DIR *listing = open_listing(directory->fd, STORE_DIRECTORY);
	struct store_size size = { 0 };

	for (const struct dirent *entry; listing && (entry = next_entry(listing));) {
		struct stat status;

		if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
			if (errno != ENOENT)
				return -errno;
		} else if (S_ISREG(status.st_mode)) {
			size.bytes += (uint64_t)status.st_size;
			size.disk_use += disk_use((uint64_t)status.st_size);
		}
	}
	if (errno && errno != ENOENT && errno != ENOTDIR)
		return -errno;
	*ret = size;
	return 0;
}

/* Testing the writer's flock() would take it, and could keep a writer from starting. */
void log_directory_announce_writer(const struct log_directory *directory)
{
	fcntl(directory->fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK });
}

bool log_directory_has_writer(const struct log_directory *directory)
{
	struct flock lock = { .l_type = F_WRLCK };

	return fcntl(directory->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
