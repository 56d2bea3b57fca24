/*
 * A whole command of the fleet, against a server that says anything. The input is a byte that picks
 * the command, the content of the file that this reads, and then the replies in turn, each behind
 * "\nHTTP " and three digits of status. The linker replaces http_post(), so no socket is opened.
 */
#include <fcntl.h>

#include "base/cursor.h"
#include "base/io.h"
#include "fleet/http.h"
#include "fleet/position.h"
#include "log/directory.h"
#include "mmapctl.h"
#include "synthetic.h"

#define REPLY_MARK "\nHTTP "
#define STATUS_DIGITS 3

static const char *const command_lines[] = {
	"fleet init",
	"fleet init --cluster c",
	"fleet hosts --json --credentials file",
	"fleet objects --host w* lib*",
	"fleet top --limit 1",
	"fleet top --json --pid 1 --baseline-label a=b",
	"fleet export --format folded",
	"fleet export --format pprof -o profile",
	"fleet report -o page",
	"ship --once --retries 0 -D .",
	"fleet why",
	"fleet why --json --pod p* --baseline-label a=b",
	"fleet export --format pprof --profile growth -o profile",
};

static struct cursor file, replies;

static struct cursor take_part(struct cursor *input)
{
	size_t left = cursor_left(input);
	const uint8_t *mark = left ? memmem(input->at, left, REPLY_MARK, strlen(REPLY_MARK)) : NULL;
	struct cursor part = cursor_over(input->at, mark ? (size_t)(mark - input->at) : left);

	cursor_take(input, cursor_left(&part) + strlen(REPLY_MARK));
	return part;
}

/* The names are those that --wrap looks for. */
__typeof__(http_post) __wrap_http_post;
__typeof__(position_load) __wrap_position_load, __real_position_load;

/* After the last reply, every request gets status 200 and no rows. */
int __wrap_http_post(struct http *http, _unused_ const char *path, _unused_ const char *header,
		     const struct buffer *body, _unused_ struct mmapd_error *err)
{
	struct cursor reply = take_part(&replies);
	char status[STATUS_DIGITS + 1] = "200";

	FUZZ_ASSERT(!body->failed);
	cursor_copy(&reply, status, STATUS_DIGITS);
	http->status = strtol(status, NULL, 10);

	/* Of the exact size, so that a sanitizer sees a read past its end. */
	size_t size = cursor_left(&reply);
	buffer_done(&http->reply);
	http->reply = (struct buffer){ size ? malloc(size) : NULL, size, size };
	FUZZ_ASSERT(http->reply.data || size == 0);
	cursor_copy(&reply, http->reply.data, size);
	return 0;
}

/* Content of just the size of a position gets the magic and the checksum that it needs. */
bool __wrap_position_load(int fd, struct ship_position *ret)
{
	struct ship_position given;

	if (cursor_left(&file) != sizeof(given)) {
		FUZZ_ASSERT(write_all(fd, file.at, cursor_left(&file)) == 0);
		return __real_position_load(fd, ret);
	}
	memcpy(&given, file.at, sizeof(given));
	FUZZ_ASSERT(position_save(fd, &given, NULL) == 0 && __real_position_load(fd, ret));
	FUZZ_ASSERT(memcmp(&given, ret, sizeof(given)) == 0);
	return true;
}

/* It starts at the second segment, so that the shipper also asks what the server has had. */
static void write_log(const char *dir)
{
	const struct synthetic_options host = { .seed = 1, .events = 60, .rate = 1, .servers = 1 };
	_cleanup_(mock_daemon_done) struct mock_daemon mock = { 0 };

	FUZZ_ASSERT(mock_daemon_open(&mock, dir, &(struct log_limits){ 0 }, NULL) == 0);
	FUZZ_ASSERT(mock_daemon_begin(&mock, 1, SYNTHETIC_MONOTONIC, SYNTHETIC_WALL) == 0);
	FUZZ_ASSERT(log_writer_rotate(mock.writer, mock.time + 1) == 0);
	mock.time += SECOND;
	FUZZ_ASSERT(synthetic_record(&mock, &host) == 0);
	FUZZ_ASSERT(log_writer_rotate(mock.writer, mock.time + 1) == 0);

	_cleanup_close_ int dir_fd = open(dir, O_PATH | O_CLOEXEC);
	FUZZ_ASSERT(unlinkat(dir_fd, segment_name(1).text, 0) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *dir = fuzz_directory();

	replies = cursor_over(data, size);
	const char *command_line = command_lines[cursor_byte(&replies) % ARRAY_SIZE(command_lines)];
	file = take_part(&replies);

	fuzz_put_file(dir, "file", file.at, cursor_left(&file));
	if (strstr(command_line, "ship"))
		write_log(dir);
	fuzz_mmapctl(dir, "%s --clickhouse http://127.0.0.1", command_line);
	return 0;
}
