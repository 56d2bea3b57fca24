#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "synthetic.h"

int scribe_open(struct scribe *scribe, const char *dir, const struct log_limits *limits,
		struct mmapd_error *err)
{
	*scribe = (struct scribe){ .pool = pool_new() };
	if (!scribe->pool)
		return error_no_memory(err);
	if (mkdir(dir, 0750) < 0 && errno != EEXIST)
		return error_set(err, errno, "cannot create %s: %m", dir);
	_cleanup_close_ int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, errno, "cannot open %s: %m", dir);

	int r = log_writer_open(fd, dir, limits, &scribe->model, &scribe->writer, err);
	if (r < 0)
		return r;
	return log_writer_recover(scribe->writer, scribe->pool, &scribe->model, &scribe->time, err);
}

void scribe_done(struct scribe *scribe)
{
	log_writer_free(take_ptr(&scribe->writer));
	model_done(&scribe->model);
	pool_release(take_ptr(&scribe->pool));
}

int scribe_write(struct scribe *scribe, const struct event *event)
{
	int r = scribe->witness.take ? event_send(scribe->witness, event) : 0;

	scribe->time = event->time;
	if (r == 0)
		r = log_writer_append(scribe->writer, event);
	return r < 0 ? r : model_apply(&scribe->model, event);
}

int scribe_begin(struct scribe *scribe, uint8_t boot, uint64_t time, uint64_t wall)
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
	int r = scribe_write(
		scribe,
		&(struct event){ .time = time, .type = EVENT_RECORDING, .recording = &recording });
	if (r < 0)
		return r;
	return scribe_write(
		scribe,
		&(struct event){ .time = time, .type = EVENT_CLOCK, .clock = { wall, time } });
}
