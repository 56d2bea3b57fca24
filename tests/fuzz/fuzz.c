#include "fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sys/mman.h>

#include "base/cleanup.h"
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

void fuzz_put_file(const char *dir, const char *name, const void *data, size_t size)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	FUZZ_ASSERT(fd >= 0 && write_all(fd, data, size) == 0);
}

int fuzz_words(char *text, const char *separator, char *ret_words[FUZZ_WORDS_MAX + 1])
{
	int n = 0;

	ret_words[n++] = "program";
	while (text && n < FUZZ_WORDS_MAX)
		ret_words[n++] = strsep(&text, separator);
	ret_words[n] = NULL;
	return n;
}
