/*
 * narrate DIR: writes the events that stdin describes, for histories that a test cannot live
 * through, such as reboots. tests/live/story.py writes the lines:
 *
 *     VERB TIME PID TID A B C D E F xTEXT      (decimal numbers; the text in hexadecimal)
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "synthetic.h"

struct line {
	char verb[16];
	struct event event;
	uint64_t a, b, c, d, e, f;
	char text[512];
	size_t text_size;
};

static bool read_line(struct line *line)
{
	char hex[1024];

	*line = (struct line){ 0 };
	if (scanf("%15s %" SCNu64 " %" SCNu32 " %" SCNu32 " %" SCNu64 " %" SCNu64 " %" SCNu64
		  " %" SCNu64 " %" SCNu64 " %" SCNu64 " %1023s",
		  line->verb, &line->event.time, &line->event.pid, &line->event.tid, &line->a,
		  &line->b, &line->c, &line->d, &line->e, &line->f, hex) != 11)
		return false;
	for (const char *at = hex + 1; at[0] && at[1]; at += 2)
		line->text[line->text_size++] = (char)strtol((char[]){ at[0], at[1], 0 }, NULL, 16);
	while (line->event.type < EVENT_TYPE_COUNT &&
	       strcmp(event_type_name(line->event.type), line->verb) != 0)
		line->event.type++;
	return true;
}

/* What a sample is in, or an object is of: the kernel, or else a program. */
static struct file *code_file(struct mock_daemon *mock, bool is_program)
{
	const char *path = is_program ? "/program" : "[kernel]";

	return pool_file(mock->pool, path, strlen(path),
			 (struct file_id){ .inode = is_program, .version = 1 });
}

static int write_event(struct mock_daemon *mock, const struct line *line)
{
	_cleanup_(text_unrefp) struct text *text =
		pool_text(mock->pool, line->text, line->text_size);
	_cleanup_(file_unrefp) struct file *file = NULL;
	_cleanup_(stack_unrefp) struct stack *stack = NULL;
	struct event event = line->event;
	struct object object = { 0 };
	struct recording recording = {
		.id = line->b,
		.target = "--all",
		.page_size = 4096,
		.max_map_count = 65530,
		.unmaps = line->c,
		.no_data = line->d,
		.fault_period = line->e,
		.frequency = line->f,
	};

	switch (event.type) {
	case EVENT_RECORDING:
		memset(recording.boot, (int)line->a, BOOT_ID_SIZE);
		event.recording = &recording;
		break;
	case EVENT_CLOCK:
		event.clock = (struct event_clock){ line->a, event.time };
		break;
	case EVENT_FORK:
		event.fork = (struct event_fork){ line->b, line->b, line->b, line->a, event.time };
		event.synthesized = line->a == FORK_FOUND;
		break;
	case EVENT_EXEC:
	case EVENT_COMM:
		event.comm = text;
		break;
	case EVENT_CGROUP:
		event.cgroup = (struct event_cgroup){ text, line->a };
		break;
	case EVENT_EXIT:
		event.exit.kind = line->a;
		break;
	case EVENT_MAP:
		if (line->text_size)
			file = pool_file(mock->pool, line->text, line->text_size,
					 (struct file_id){ line->f ? 8 : 0, 0, line->f });
		event.map = (struct event_map){ line->a, line->b, line->e, file,
						NULL,	 line->c, line->d };
		break;
	case EVENT_UNMAP:
		event.unmap = (struct event_unmap){ line->a, line->b, line->b - line->a, line->c,
						    line->c ? CALL_UNKNOWN : CALL_MUNMAP };
		event.synthesized = line->c;
		break;
	case EVENT_MOVE:
		event.move = (struct event_move){ line->a, line->b, line->c };
		break;
	case EVENT_FAULT:
		event.fault = (struct event_fault){ .address = line->a, .weight = 1 };
		break;
	case EVENT_SAMPLE:
		file = code_file(mock, line->c);
		stack = pool_stack(
			mock->pool,
			&(struct frame){ file, line->a, line->c ? FRAME_FILE : FRAME_KERNEL }, 1,
			false);
		event.sample = (struct event_sample){ .stack = stack, .weight = line->b };
		break;
	case EVENT_OBJECT:
		file = code_file(mock, line->c);
		memcpy(object.hash, line->text, CONTENT_HASH_SIZE);
		object.build_id_size = (uint8_t)MIN(
			saturating_sub(line->text_size, CONTENT_HASH_SIZE), BUILD_ID_SIZE_MAX);
		memcpy(object.build_id, line->text + CONTENT_HASH_SIZE, object.build_id_size);
		event.object = (struct event_object){ file, &object };
		break;
	case EVENT_GAP:
		event.gap = (struct event_gap){ line->a, line->b, line->c, line->d, line->e };
		break;
	case EVENT_SNAPSHOT:
		event.snapshot_exact = line->a;
		break;
	default:
		return -EINVAL;
	}
	return mock_daemon_write(mock, &event);
}

int main(int argc, char **argv)
{
	_cleanup_(mock_daemon_done) struct mock_daemon mock = { 0 };
	struct mmapd_error err = { .message = "usage: narrate DIR" };
	struct line line;

	if (argc != 2 || mock_daemon_open(&mock, argv[1], &(struct log_limits){ 0 }, &err) < 0) {
		fprintf(stderr, "narrate: %s\n", err.message);
		return EXIT_FAILURE;
	}
	while (read_line(&line)) {
		int r;

		if (strcmp(line.verb, "flush") == 0)
			r = log_writer_flush(mock.writer, line.event.time);
		else if (strcmp(line.verb, "rotate") == 0)
			r = log_writer_rotate(mock.writer, line.event.time);
		else
			r = write_event(&mock, &line);
		if (r < 0) {
			fprintf(stderr, "narrate: %s: %s\n", line.verb, strerror(-r));
			return EXIT_FAILURE;
		}
	}
	return feof(stdin) ? EXIT_SUCCESS : EXIT_FAILURE;
}
