#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "synthetic.h"

int mock_daemon_open(struct mock_daemon *mock, const char *dir, const struct log_limits *limits,
		     struct mmapd_error *err)
{
	*mock = (struct mock_daemon){ .pool = pool_new() };
	if (!mock->pool)
		return error_no_memory(err);
	if (mkdir(dir, 0750) < 0 && errno != EEXIST)
		return error_set(err, errno, "cannot create %s: %m", dir);
	_cleanup_close_ int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, errno, "cannot open %s: %m", dir);

	int r = log_writer_open(fd, dir, limits, &mock->model, &mock->writer, err);
	if (r < 0)
		return r;
	return log_writer_recover(mock->writer, mock->pool, &mock->model, &mock->time, err);
}

void mock_daemon_done(struct mock_daemon *mock)
{
	log_writer_free(take_ptr(&mock->writer));
	model_done(&mock->model);
	pool_release(take_ptr(&mock->pool));
}

int mock_daemon_write(struct mock_daemon *mock, const struct event *event)
{
	int r = mock->observer.take ? event_send(mock->observer, event) : 0;

	mock->time = event->time;
	if (r == 0)
		r = log_writer_append(mock->writer, event);
	return r < 0 ? r : model_apply(&mock->model, event);
}

int mock_daemon_begin(struct mock_daemon *mock, uint8_t boot, uint64_t time, uint64_t wall)
{
	struct recording recording = {
		.id = wall,
		.host = "synthetic",
		.kernel = "6.1.0",
		.machine = "x86_64",
		.version = "0.1.0",
		.target = "--all",
		.map_stacks_size = 1,
		.fault_period = 100,
		.frequency = 99,
		.page_size = 4096,
		.cpus = 8,
		.max_map_count = 65530,
	};

	memset(recording.boot, boot, BOOT_ID_SIZE);
	int r = mock_daemon_write(
		mock,
		&(struct event){ .time = time, .type = EVENT_RECORDING, .recording = &recording });
	if (r < 0)
		return r;
	return mock_daemon_write(
		mock,
		&(struct event){ .time = time, .type = EVENT_CLOCK, .clock = { wall, time } });
}
