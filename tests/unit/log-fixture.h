/* A log in a temporary directory, with a transcript of what was written to hold readers against. */
#pragma once

#include <limits.h>

#include "base/array.h"
#include "log/verify.h"
#include "synthetic.h"
#include "unit.h"

#define NO_LIMITS ((struct log_limits){ 0 })

struct line {
	char *text; /* Every field of the event. */
	enum log_item item;
	struct event event; /* What it points to is gone. */
};

typedef ARRAY(struct line) transcript;

void transcript_done(transcript *lines);
size_t transcript_count_gaps(const transcript *lines, enum gap_cause cause);
size_t transcript_count_items(const transcript *lines, enum log_item item);

/* Fails unless the events of @read, but for checkpoints, are the first @n of @written. */
void assert_events_are(const transcript *read, const transcript *written, size_t n);

struct test_log {
	char dir[PATH_MAX / 2];
	char path[PATH_MAX]; /* Lent by test_log_path() and test_log_segment(). */
	struct mock_daemon mock;
	transcript written;
};

/* Opens a writer on a new directory, and begins a recording. */
void test_log_start(struct test_log *log, struct log_limits limits);
void test_log_done(struct test_log *log);

/* Drops the writer as a kill would, and opens another. */
void test_log_reopen(struct test_log *log, struct log_limits limits);

/* Writes about that many events of a synthetic host, and flushes. */
void test_log_record(struct test_log *log, uint64_t events);
void test_log_flush(struct test_log *log);
void test_log_rotate(struct test_log *log);

const char *test_log_path(struct test_log *log, const char *name);
const char *test_log_segment(struct test_log *log, uint64_t sequence);
uint64_t file_size(const char *path);
void write_file(const char *path, const void *data, size_t size);
void flip_bit(const char *path, uint64_t bit);

struct test_reader {
	struct pool *pool;
	struct log_reader *reader;
	struct model model;
	transcript lines;
};

void test_reader_open(struct test_reader *reader, const char *dir);
void test_reader_done(struct test_reader *reader);

/* Reads up to that many items into the transcript and the model. */
void test_reader_read(struct test_reader *reader, size_t limit);

/* Opens, and reads to the end. */
struct test_reader read_log(const char *dir);
struct log_summary verify_log(const char *dir);

void assert_same_model(const struct model *a, const struct model *b);
