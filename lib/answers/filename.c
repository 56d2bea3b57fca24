#include "answers/filename.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "symbols/symbolizer.h"

#define BUILD_ID_DIGITS_MIN 6
#define DELETED " (deleted)"
#define SYSV_PREFIX "/SYSV"
#define SYSV_KEY_DIGITS 8

static bool matches_tail(const char *name, const char *path)
{
	bool is_pattern = strpbrk(name, "*?[");

	for (const char *tail = path; tail;) {
		if (strcmp(name, tail) == 0 || (is_pattern && fnmatch(name, tail, 0) == 0))
			return true;
		tail = name[0] == '/' ? NULL : strchr(tail, '/');
		if (tail)
			tail++;
	}
	return false;
}

bool name_means_path(const char *name, const char *path, size_t size, const char *build_id)
{
	char copy[PATH_MAX + sizeof(DELETED)];

	if (build_id && strlen(name) >= BUILD_ID_DIGITS_MIN &&
	    strncasecmp(name, build_id, strlen(name)) == 0)
		return true;

	size = MIN(size, sizeof(copy) - 1);
	memcpy(copy, path, size);
	copy[size] = '\0';
	if (matches_tail(name, copy))
		return true;
	if (size < strlen(DELETED) || strcmp(copy + size - strlen(DELETED), DELETED) != 0)
		return false;
	copy[size - strlen(DELETED)] = '\0';
	return matches_tail(name, copy);
}

bool file_is_sysv_segment(const struct file *file)
{
	return file->id.major == 0 && file->path->size >= strlen(SYSV_PREFIX) + SYSV_KEY_DIGITS &&
	       strncmp(file->path->bytes, SYSV_PREFIX, strlen(SYSV_PREFIX)) == 0;
}

static bool name_means_segment(const char *name, const struct file *file)
{
	char id[32];

	snprintf(id, sizeof(id), "sysv:%" PRIu64, file->id.inode);
	if (strcasecmp(name, id) == 0)
		return true;
	if (strncasecmp(name, "0x", 2) != 0)
		return false;

	char *end;
	unsigned long long key = strtoull(name, &end, 16);
	return !*end && key == strtoull(file->path->bytes + strlen(SYSV_PREFIX), NULL, 16);
}

bool name_means_file(const char *name, const struct file *file)
{
	char hex[BUILD_ID_HEX_SIZE];

	return (file_is_sysv_segment(file) && name_means_segment(name, file)) ||
	       name_means_path(name, file->path->bytes, file->path->size,
			       object_build_id_hex(file->object, hex));
}
