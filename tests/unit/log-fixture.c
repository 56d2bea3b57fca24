#include "log-fixture.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "event/fields.h"
#include "log/directory.h"

/* Check reports every assertion that holds to its parent, which is too slow for each event. */
#define REQUIRE(condition)                              \
	do {                                            \
		if (!(condition))                       \
			ck_abort_msg("%s", #condition); \
	} while (0)

#define PUT(out, ...) \
	put_numbers(out, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) / 8)

static void put_numbers(struct buffer *out, const uint64_t *numbers, size_t n)
{
	for (size_t i = 0; i < n; i++)
		buffer_printf(out, " %" PRIx64, numbers[i]);
}

static void put_bytes(struct buffer *out, const void *data, size_t size)
{
	const uint8_t *bytes = data;

	buffer_puts(out, " '");
	for (size_t i = 0; i < size; i++)
		if (bytes[i] >= ' ' && bytes[i] <= '~')
			buffer_put_byte(out, bytes[i]);
		else
			buffer_printf(out, "\\%02x", bytes[i]);
	buffer_puts(out, "'");
}

static void put_text(struct buffer *out, const struct text *text)
{
	if (text)
		put_bytes(out, text->bytes, text->size);
	else
		buffer_puts(out, " -");
}

static void put_file(struct buffer *out, const struct file *file)
{
	put_text(out, file ? file->path : NULL);
	if (file)
		PUT(out, file->id.major, file->id.minor, file->id.inode, file->id.version);
}

static void put_stack(struct buffer *out, const struct stack *stack)
{
	buffer_puts(out, !stack ? " -" : stack->truncated ? " truncated" : " whole");
	for (size_t i = 0; stack && i < stack->depth; i++) {
		const struct runtime_function *function = stack->frames[i].function;

		put_file(out, stack->frames[i].file);
		if (function) {
			put_text(out, function->runtime);
			put_text(out, function->name);
			put_text(out, function->source);
		}
		PUT(out, stack->frames[i].kind, stack->frames[i].address);
	}
}

static void put_recording(struct buffer *out, const struct recording *it)
{
	put_bytes(out, it->boot, BOOT_ID_SIZE);
	buffer_printf(out, " %s|%s|%s|%s|%s", it->host, it->kernel, it->machine, it->version,
		      it->target);
	PUT(out, it->id, it->map_stacks_size, it->fault_period, it->frequency, it->page_size,
	    it->cpus, it->max_map_count, it->unmaps, it->no_data);
}

/* For the types that the golden transcript does not spell out. */
static void put_fields(struct buffer *out, const struct event *e)
{
	FIELD_FOREACH(event_declaration(e->type), field) {
		union field_value value = event_get_field(e, field);

		if (field->kind == FIELD_TEXT)
			put_text(out, value.text);
		else if (field->kind == FIELD_FILE)
			put_file(out, value.file);
		else if (field->kind == FIELD_STACK)
			put_stack(out, value.stack);
		else
			PUT(out, value.number);
	}
}

static void put_event(struct buffer *out, const struct event *e)
{
	buffer_puts(out, event_type_name(e->type));
	PUT(out, e->time, e->pid, e->tid, e->synthesized);
	switch (e->type) {
	case EVENT_MAP:
		PUT(out, e->map.start, e->map.end, e->map.offset, e->map.perms, e->map.call,
		    e->map.flags);
		put_file(out, e->map.file);
		put_stack(out, e->map.stack);
		break;
	case EVENT_UNMAP:
		PUT(out, e->unmap.start, e->unmap.end, e->unmap.bytes, e->unmap.since,
		    e->unmap.call);
		break;
	case EVENT_MOVE:
		PUT(out, e->move.start, e->move.end, e->move.to, e->move.keeps_source);
		break;
	case EVENT_FORK:
		PUT(out, e->fork.parent_pid, e->fork.parent_tid, e->fork.space_pid, e->fork.kind,
		    e->fork.start);
		break;
	case EVENT_EXEC:
	case EVENT_COMM:
		put_text(out, e->comm);
		break;
	case EVENT_EXIT:
		PUT(out, e->exit.kind);
		break;
	case EVENT_CGROUP:
		put_text(out, e->cgroup.path);
		PUT(out, e->cgroup.inner_pid);
		if (pod_equals(&e->cgroup.pod, &(struct pod){ 0 }))
			break;
		put_text(out, e->cgroup.pod.namespace_name);
		put_text(out, e->cgroup.pod.name);
		put_text(out, e->cgroup.pod.container);
		break;
	case EVENT_SAMPLE:
		PUT(out, e->sample.weight);
		put_stack(out, e->sample.stack);
		break;
	case EVENT_FAULT:
		PUT(out, e->fault.address, e->fault.weight, e->fault.kind);
		put_stack(out, e->fault.stack);
		break;
	case EVENT_USAGE:
		PUT(out, e->usage.resident_bytes);
		break;
	case EVENT_OBJECT:
		put_file(out, e->object.file);
		put_bytes(out, e->object.object->hash, CONTENT_HASH_SIZE);
		put_bytes(out, e->object.object->build_id, e->object.object->build_id_size);
		PUT(out, e->object.object->replaced_at);
		break;
	case EVENT_JIT:
		PUT(out, e->jit.start, e->jit.end);
		put_text(out, e->jit.name);
		break;
	case EVENT_RECORDING:
		put_recording(out, e->recording);
		break;
	case EVENT_CLOCK:
		PUT(out, e->clock.realtime, e->clock.boottime);
		break;
	case EVENT_GAP:
		PUT(out, e->gap.since, e->gap.until, e->gap.lost, e->gap.cause,
		    e->gap.samples_only);
		break;
	case EVENT_SNAPSHOT:
		PUT(out, e->snapshot_exact);
		break;
	default:
		put_fields(out, e);
		break;
	}
}

static void transcribe(transcript *lines, enum log_item item, const struct event *event)
{
	struct buffer text = { 0 };

	if (item == LOG_CHECKPOINT)
		buffer_puts(&text, "checkpoint");
	else
		put_event(&text, event);
	struct line line = { (char *)buffer_string(&text), item };
	if (item != LOG_CHECKPOINT)
		line.event = *event;
	REQUIRE(line.text && array_push(lines, line) == 0);
}

static int take_event(void *lines, const struct event *event)
{
	transcribe(lines, LOG_EVENT, event);
	return 0;
}

void transcript_done(transcript *lines)
{
	for (size_t i = 0; i < lines->n; i++)
		free(lines->items[i].text);
	free(lines->items);
	*lines = (transcript){ 0 };
}

size_t transcript_count_gaps(const transcript *lines, enum gap_cause cause)
{
	size_t n = 0;

	for (size_t i = 0; i < lines->n; i++)
		n += lines->items[i].event.type == EVENT_GAP &&
		     lines->items[i].event.gap.cause == cause;
	return n;
}

size_t transcript_count_items(const transcript *lines, enum log_item item)
{
	size_t n = 0;

	for (size_t i = 0; i < lines->n; i++)
		n += lines->items[i].item == item;
	return n;
}

void assert_events_are(const transcript *read, const transcript *written, size_t n)
{
	size_t seen = 0;

	for (size_t i = 0; i < read->n; i++) {
		if (read->items[i].item != LOG_EVENT)
			continue;
		const char *wanted = seen < n ? written->items[seen].text : "the end";
		if (strcmp(read->items[i].text, wanted) != 0)
			ck_abort_msg("event %zu is\n%.400s\nnot\n%.400s", seen, read->items[i].text,
				     wanted);
		seen++;
	}
	ck_assert_uint_eq(seen, n);
}

void test_log_reopen(struct test_log *log, struct log_limits limits)
{
	struct mmapd_error err = { 0 };

	mock_daemon_done(&log->mock);
	int r = mock_daemon_open(&log->mock, log->dir, &limits, &err);
	ck_assert_msg(r == 0, "%s", err.message);
	log->mock.observer = (struct event_sink){ take_event, &log->written };
}

void test_log_start(struct test_log *log, struct log_limits limits)
{
	*log = (struct test_log){ 0 };
	test_directory_make(log->dir, sizeof(log->dir));
	test_log_reopen(log, limits);
	ck_assert_int_eq(mock_daemon_begin(&log->mock, 1, SYNTHETIC_MONOTONIC, SYNTHETIC_WALL), 0);
}

void test_log_done(struct test_log *log)
{
	mock_daemon_done(&log->mock);
	transcript_done(&log->written);
	test_directory_remove(log->dir);
}

void test_log_flush(struct test_log *log)
{
	ck_assert_int_eq(log_writer_flush(log->mock.writer, ++log->mock.time), 0);
}

void test_log_rotate(struct test_log *log)
{
	ck_assert_int_eq(log_writer_rotate(log->mock.writer, ++log->mock.time), 0);
}

void test_log_record(struct test_log *log, uint64_t events)
{
	struct synthetic_options options = {
		.seed = log->mock.time, .events = events, .rate = 10000, .servers = 1
	};

	ck_assert_int_eq(synthetic_record(&log->mock, &options), 0);
	test_log_flush(log);
}

const char *test_log_path(struct test_log *log, const char *name)
{
	snprintf(log->path, sizeof(log->path), "%s/%s", log->dir, name);
	return log->path;
}

const char *test_log_segment(struct test_log *log, uint64_t sequence)
{
	return test_log_path(log, segment_name(sequence).text);
}

uint64_t file_size(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

void write_file(const char *path, const void *data, size_t size)
{
	_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0640);

	REQUIRE(fd >= 0 && write_all(fd, data, size) == 0 && ftruncate(fd, (off_t)size) == 0);
}

void flip_bit(const char *path, uint64_t bit)
{
	_cleanup_close_ int fd = open(path, O_RDWR | O_CLOEXEC);
	uint8_t byte = 0;

	REQUIRE(pread(fd, &byte, 1, (off_t)(bit / 8)) == 1);
	byte ^= 1 << bit % 8;
	REQUIRE(pwrite(fd, &byte, 1, (off_t)(bit / 8)) == 1);
}

void test_reader_open(struct test_reader *reader, const char *dir)
{
	struct mmapd_error err = { 0 };

	*reader = (struct test_reader){ .pool = pool_new() };
	if (log_reader_open(dir, reader->pool, &reader->reader, &err) < 0)
		ck_abort_msg("%s", err.message);
}

void test_reader_done(struct test_reader *reader)
{
	transcript_done(&reader->lines);
	model_done(&reader->model);
	log_reader_free(reader->reader);
	pool_release(reader->pool);
}

void test_reader_read(struct test_reader *reader, size_t limit)
{
	struct mmapd_error err = { 0 };
	const struct event *event = NULL;

	for (int r;
	     limit-- > 0 && (r = log_reader_next(reader->reader, &event, &err)) != LOG_END;) {
		if (r < 0)
			ck_abort_msg("%s", err.message);
		transcribe(&reader->lines, (enum log_item)r, event);
		if (r == LOG_CHECKPOINT)
			model_done(&reader->model);
		else
			REQUIRE(model_apply(&reader->model, event) == 0);
	}
}

struct test_reader read_log(const char *dir)
{
	struct test_reader reader;

	test_reader_open(&reader, dir);
	test_reader_read(&reader, SIZE_MAX);
	return reader;
}

static void ignore_damage(_unused_ void *context, const struct log_damage *damage)
{
	REQUIRE(damage->file[0] && damage->reason[0]);
}

struct log_summary verify_log(const char *dir)
{
	struct mmapd_error err = { 0 };
	struct log_summary summary = { 0 };

	if (log_verify(dir, (struct log_damage_sink){ ignore_damage }, &summary, &err) < 0)
		ck_abort_msg("%s", err.message);
	return summary;
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(((const struct line *)a)->text, ((const struct line *)b)->text);
}

/* Sorted, since threads come in the order of a hash table. */
static transcript describe(const struct model *model)
{
	transcript lines = { 0 };

	ck_assert_int_eq(
		model_describe(model, UINT64_MAX, (struct event_sink){ take_event, &lines }), 0);
	if (lines.n > 0)
		qsort(lines.items, lines.n, sizeof(*lines.items), compare_lines);
	return lines;
}

void assert_same_model(const struct model *a, const struct model *b)
{
	_cleanup_(transcript_done) transcript first = describe(a), second = describe(b);

	assert_events_are(&first, &second, second.n);
}
