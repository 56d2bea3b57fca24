#include "cli/destination.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/message.h"

bool destination_is_stdout(const char *path)
{
	return !path || strcmp(path, "-") == 0;
}

FILE *destination_open(const char *path)
{
	if (destination_is_stdout(path))
		return stdout;

	_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
	if (file)
		take_fd(&fd);
	else
		say("cannot create %s: %s", path, strerror(errno));
	return file;
}

int destination_close(FILE *file, const char *path, int error)
{
	struct stat status;

	progress_clear();
	if ((file == stdout ? fflush(file) : fclose(file)) != 0 && error == 0)
		error = -errno;
	if (error == 0)
		return STATUS_ANSWERED;

	say("cannot write %s: %s", destination_is_stdout(path) ? "the output" : path,
	    strerror(-error));
	if (!destination_is_stdout(path) && lstat(path, &status) == 0 && S_ISREG(status.st_mode))
		unlink(path);
	return STATUS_FAILED;
}
