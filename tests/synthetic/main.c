/* Writes a synthetic log, and prints its first and last wall time in seconds since the epoch. */
#include <inttypes.h>
#include <stdio.h>

#include "synthetic.h"

static uint64_t argument(int argc, char **argv, int index, uint64_t otherwise)
{
	return index < argc ? strtoull(argv[index], NULL, 10) : otherwise;
}

int main(int argc, char **argv)
{
	const struct log_limits limits = { .rotate_size = 16 * MIB, .rotate_interval = HOUR };
	const struct synthetic_options options = {
		.events = argument(argc, argv, 2, 0),
		.rate = argument(argc, argv, 3, 10000),
		.servers = (unsigned)argument(argc, argv, 4, 20),
		.seed = argument(argc, argv, 5, 1),
	};
	_cleanup_(mock_daemon_done) struct mock_daemon mock = { 0 };
	struct mmapd_error err;

	if (options.events == 0 || options.rate == 0 || options.servers == 0) {
		fprintf(stderr, "usage: %s DIR EVENTS [EVENTS_A_SECOND [SERVERS [SEED]]]\n",
			argv[0]);
		return 2;
	}
	int r = mock_daemon_open(&mock, argv[1], &limits, &err);
	if (r == 0 && mock.time > 0)
		r = error_set(&err, EEXIST, "%s holds a log already", argv[1]);
	if (r < 0) {
		fprintf(stderr, "%s\n", err.message);
		return 1;
	}
	r = mock_daemon_begin(&mock, 1, SYNTHETIC_MONOTONIC, SYNTHETIC_WALL);
	if (r == 0)
		r = synthetic_record(&mock, &options);
	if (r == 0)
		r = log_writer_rotate(mock.writer, mock.time + 1);
	if (r < 0 || log_writer_stats(mock.writer).events_dropped > 0) {
		fprintf(stderr, "cannot write all events to %s\n", argv[1]);
		return 1;
	}
	uint64_t end = model_wall_time(&mock.model, mock.time);
	printf("%" PRIu64 " %" PRIu64 ".%09" PRIu64 "\n", SYNTHETIC_WALL / SECOND, end / SECOND,
	       end % SECOND);
	return 0;
}
