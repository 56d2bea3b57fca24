#include "fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"

static char directory[PATH_MAX];

int fuzz_file(const void *data, size_t size)
{
	int fd = memfd_create("input", MFD_CLOEXEC);

	FUZZ_ASSERT(fd >= 0 && write_all(fd, data, size) == 0 && lseek(fd, 0, SEEK_SET) == 0);
	return fd;
}

static int remove_entry(const char *path, _unused_ const struct stat *status, _unused_ int kind,
			struct FTW *place)
{
	return place->level > 0 ? remove(path) : 0;
}

static void empty_directory(void)
{
	FUZZ_ASSERT(nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
}

static void remove_directory(void)
{
	empty_directory();
	rmdir(directory);
}

const char *fuzz_directory(void)
{
	if (!directory[0]) {
		const char *parent = getenv("TMPDIR");

		snprintf(directory, sizeof(directory), "%s/mmapd-fuzz-XXXXXX",
			 parent ? parent : "/tmp");
		FUZZ_ASSERT(mkdtemp(directory) && atexit(remove_directory) == 0);
	}
	empty_directory();
	return directory;
}
