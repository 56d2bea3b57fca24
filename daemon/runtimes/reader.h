/*
 * The recorder's end of one reader. It trusts neither the reader's answers nor its speed.
 *
 * An answer takes some microseconds, so the main thread waits for it, but only within an allowance
 * that grows back with time. A reader that has used that up, or that still owes an answer, is not
 * asked. So a process that stalls reads of its memory loses its own frames, and holds up nothing
 * else. All readers together have an allowance too, which no single one can use up.
 */
#pragma once

#include "files/workers.h"
#include "model/model.h"
#include "runtimes/answer.h"

#define READERS_MAX 128

struct reader;

/* What all readers have in common. It starts zeroed but for @workers, which it borrows. */
struct readers {
	struct workers *workers;
	size_t n;
	uint64_t cpu_time;
	uint64_t spent, asked_at; /* Of their common allowance. */
	struct buffer packet;
	frame_array frames;
};

void readers_done(struct readers *readers);

/* Has a worker start one. NULL if there are too many. */
struct reader *reader_start(struct readers *readers, const struct process *process,
			    struct reader_order order);

/* Ends it. Accepts NULL. */
void reader_release(struct reader *reader);

uint64_t reader_asked_at(const struct reader *reader);

/* How the last question went. */
enum runtime_state reader_state(const struct reader *reader);

/*
 * Drops the answers for stacks from before @time. Returns false if it has not been asked for long,
 * or has failed a while ago. Another can then take its place.
 */
bool reader_tend(struct reader *reader, uint64_t time);

struct reader_question {
	const struct unwind_point *point;
	const struct raw_capture *capture; /* May be NULL. */
	enum language language;
	uint64_t time;
	bool may_wait;
	bool is_early; /* The same question will come again, and gets the same answer. */
};

/* As walk() in struct language_source. */
int reader_walk(struct reader *reader, const struct reader_question *question,
		struct frame_maker *maker, struct language_run *ret);
