#include "runtimes/reader.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "files/content.h"
#include "runtimes/kept-answers.h"
#include "runtimes/reader-protocol.h"
#include "runtimes/table.h"
#include "snapshot/proc-snapshot.h"

#define ALLOWANCE_MAX (500 * MSEC)
#define ALLOWANCE_DIVISOR 4    /* It grows by this part of the time that passes. */
#define COMMON_ALLOWANCES 2    /* All readers together have as much as so many. */
#define FREE_WAIT (500 * USEC) /* For each stack. */

/* While records are overdue, waiting costs this much more. */
#define OVERDUE_FACTOR 8

#define IDLE_TIME_MAX (5 * MINUTE)
#define RESTART_PAUSE (10 * SECOND)
#define TEND_PAUSE (200 * MSEC)

struct reader {
	struct job start;
	struct readers *readers;
	uint32_t pid, tid;
	uint64_t process_start;
	struct reader_order order;
	int started; /* From the worker: the socket, or an error. */

	int socket; /* -1 before the start, and after a failure. */
	bool is_starting, is_released, owes_answer;
	enum runtime_state state;
	uint64_t allowance, free_wait, stack_time;
	uint64_t asked_at; /* Or when it failed. */
	uint64_t cpu_time;
	struct kept_answers kept;
	uint64_t tended_at;
};

void readers_done(struct readers *readers)
{
	buffer_done(&readers->packet);
	free(readers->frames.items);
}

static void run_start(struct job *job, const struct worker *worker)
{
	struct reader *reader = (struct reader *)job;
	struct task_stat stat;

	reader->started = broker_start_reader(worker->channel, reader->tid, reader->order);
	/* Another process may have the number by now. */
	if (reader->started >= 0 && (proc_read_stat(worker->channel, reader->pid, 0, &stat) < 0 ||
				     stat.start > reader->process_start + MSEC)) {
		close(reader->started);
		reader->started = -ESRCH;
	}
	if (reader->started == -ESRCH && runtime_of(reader->order.language)->outlives_process)
		reader->started = broker_start_reader(worker->channel, 0, reader->order);
}

static void fail(struct reader *reader, enum runtime_state state)
{
	closep(&reader->socket);
	reader->state = state;
	reader->asked_at = clock_now();
}

static void end_start(struct job *job)
{
	struct reader *reader = (struct reader *)job;

	reader->is_starting = false;
	reader->socket = MAX(reader->started, -1);
	if (reader->is_released)
		reader_release(reader);
	else if (reader->started == -ESRCH)
		fail(reader, RUNTIME_GONE);
	else if (reader->started < 0)
		fail(reader, reader->started == -EACCES || reader->started == -EPERM
				     ? RUNTIME_NO_ACCESS
				     : RUNTIME_TOO_MANY);
}

struct reader *reader_start(struct readers *readers, const struct process *process,
			    struct reader_order order)
{
	static const struct job_type type = { JOB_READ, run_start, NULL, end_start };

	struct reader *reader = readers->n < READERS_MAX ? malloc(sizeof(*reader)) : NULL;
	if (!reader)
		return NULL;
	*reader = (struct reader){
		.start.type = &type,
		.readers = readers,
		.pid = process->pid,
		.tid = process_living_thread(process),
		.process_start = process->start,
		.order = order,
		.started = -ENOMEM,
		.socket = -1,
		.is_starting = true,
		.allowance = ALLOWANCE_MAX,
		.asked_at = clock_now(),
	};
	readers->n++;
	workers_submit(readers->workers, &reader->start, DEVICE_OF_READER(reader->pid));
	return reader;
}

void reader_release(struct reader *reader)
{
	if (!reader)
		return;
	reader->is_released = true;
	if (reader->is_starting)
		return;
	reader->readers->n--;
	closep(&reader->socket);
	kept_answers_done(&reader->kept);
	free(reader);
}

uint64_t reader_asked_at(const struct reader *reader)
{
	return reader->asked_at;
}

enum runtime_state reader_state(const struct reader *reader)
{
	return reader->state;
}

bool reader_tend(struct reader *reader, uint64_t time)
{
	kept_answers_drop_before(&reader->kept, time);
	reader->tended_at = time;
	return reader->is_starting ||
	       clock_now() <
		       reader->asked_at + (reader->socket < 0 ? RESTART_PAUSE : IDLE_TIME_MAX);
}

/* The copy can go on in pages, and a page that was never touched is missing from it. */
static void put_stack(const struct stack_copy *copy, uint64_t start, struct buffer *packet)
{
	for (uint64_t at = start, size; at - start < WALK_STACK_MAX; at += size) {
		const struct raw_stack_page *page =
			at - copy->address < copy->size ? NULL : stack_copy_page(copy, at);
		uint64_t offset = at - (page ? page->address : copy->address);

		size = MIN(saturating_sub(page ? sizeof(page->bytes) : copy->size, offset),
			   WALK_STACK_MAX - (at - start));
		if (size == 0)
			return;
		buffer_append(packet, (page ? page->bytes : copy->bytes) + offset, size);
	}
}

static int send_question(struct reader *reader, const struct reader_question *question)
{
	const struct unwind_point *point = question->point;
	const struct raw_capture *capture = question->capture;
	struct buffer *stack = &reader->readers->packet;
	struct question_header header;

	memset(&header, 0, sizeof(header));
	header.time = question->time;
	header.pc = point->pc;
	header.stack_pointer = point->registers->values[architecture.stack_pointer];
	header.registers.known = point->registers->known;
	memcpy(header.registers.values, point->registers->values, sizeof(header.registers.values));
	header.interrupted = point->interrupted;
	stack->size = 0;
	put_stack(point->copy, header.stack_pointer, stack);
	header.stack_size = (uint32_t)stack->size;
	if (stack->failed)
		return -ENOMEM;

	struct iovec parts[] = { { &header, sizeof(header) },
				 { stack->data, stack->size },
				 { capture ? (void *)capture->bytes : NULL,
				   capture ? capture->size : 0 } };
	if (sendmsg(reader->socket, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 3 },
		    MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		fail(reader, RUNTIME_STALLED);
	reader->owes_answer = true;
	return 0;
}

/* Leaves the answer in the common packet, and returns 1; or 0 if none has come; or -ENOMEM. */
static int receive_answer(struct reader *reader, uint64_t patience)
{
	const size_t capacity = sizeof(struct answer_header) + WALK_ANSWER_MAX;
	struct timespec timeout = { (time_t)(patience / SECOND), (long)(patience % SECOND) };
	struct buffer *packet = &reader->readers->packet;

	if (reader->socket < 0 ||
	    ppoll(&(struct pollfd){ reader->socket, POLLIN }, 1, &timeout, NULL) <= 0)
		return 0;
	packet->size = 0;
	if (!buffer_room(packet, capacity))
		return -ENOMEM;

	ssize_t size = recv(reader->socket, packet->data, capacity, MSG_DONTWAIT);
	if (size < (ssize_t)sizeof(struct answer_header)) {
		fail(reader, RUNTIME_STALLED);
		return 0;
	}
	packet->size = (size_t)size;
	reader->owes_answer = false;
	return 1;
}

/* As receive_answer(). */
static int ask(struct reader *reader, const struct reader_question *question)
{
	uint64_t began = clock_now(), price = question->may_wait ? 1 : OVERDUE_FACTOR;
	struct readers *all = reader->readers;

	reader->allowance = MIN(reader->allowance + (began - reader->asked_at) / ALLOWANCE_DIVISOR,
				ALLOWANCE_MAX);
	all->spent = saturating_sub(all->spent, (began - all->asked_at) * COMMON_ALLOWANCES /
							ALLOWANCE_DIVISOR);
	all->asked_at = began;
	reader->asked_at = began;
	reader->state = RUNTIME_STALLED;
	if (question->time != reader->stack_time)
		reader->free_wait = FREE_WAIT;
	reader->stack_time = question->time;

	uint64_t allowance = MIN(reader->allowance,
				 saturating_sub(COMMON_ALLOWANCES * ALLOWANCE_MAX, all->spent));
	int r = reader->owes_answer ? receive_answer(reader, 0) : 1;
	if (r > 0)
		r = send_question(reader, question)
			    ?: receive_answer(reader, reader->free_wait + allowance / price);

	uint64_t waited = clock_now() - began;
	uint64_t cost = MIN(saturating_sub(waited, reader->free_wait) * price, allowance);
	reader->allowance -= cost;
	all->spent += cost;
	reader->free_wait = saturating_sub(reader->free_wait, waited);
	return r;
}

/* It cannot have used more than the time since the last answer. */
static void count_cpu_time(struct reader *reader, uint64_t total, uint64_t elapsed)
{
	reader->readers->cpu_time += MIN(saturating_sub(total, reader->cpu_time), elapsed);
	reader->cpu_time = total;
}

static bool has_every_name(const struct language_run *run)
{
	for (size_t i = 0; i < run->n; i++)
		if (frame_is_label(&run->frames[i], UNKNOWN_CALLER_LABEL))
			return false;
	return run->end != RUN_AT_DEAD_END;
}

/* Returns as reader_walk() does, and with 1 lends the answer. */
static int get_answer(struct reader *reader, const struct reader_question *question,
		      struct cursor *ret)
{
	const struct question_key key = {
		question->time, question->point->pc,
		question->point->registers->values[architecture.stack_pointer]
	};
	struct readers *readers = reader->readers;
	uint64_t last_asked_at = reader->asked_at;
	struct answer_header header;

	if (!question->is_early && question->time > reader->tended_at + TEND_PAUSE)
		reader_tend(reader, question->time);
	if (kept_answers_find(&reader->kept, key, ret))
		return 1;
	if (reader->is_starting) {
		if (question->may_wait && !workers_lane_is_stalled(readers->workers, JOB_READ,
								   DEVICE_OF_READER(reader->pid)))
			return -EAGAIN;
		reader->state = RUNTIME_STALLED;
	}

	int r = reader->socket < 0 ? 0 : ask(reader, question);
	if (r <= 0)
		return r;
	memcpy(&header, readers->packet.data, sizeof(header));
	count_cpu_time(reader, header.cpu_time, clock_now() - last_asked_at);
	if (header.result < 0 && header.result != -EAGAIN) {
		fail(reader, header.result == -ESRCH ? RUNTIME_GONE : RUNTIME_UNKNOWN_BUILD);
		return 0;
	}
	*ret = cursor_over(readers->packet.data, readers->packet.size);
	if (question->is_early && header.result == 0)
		kept_answers_add(&reader->kept, key, *ret);
	return 1;
}

int reader_walk(struct reader *reader, const struct reader_question *question,
		struct frame_maker *maker, struct language_run *ret)
{
	struct answer_header header = { 0 };
	struct cursor packet;

	int r = get_answer(reader, question, &packet);
	if (r <= 0)
		return r;
	cursor_copy(&packet, &header, sizeof(header));

	const struct answer answer = { packet, header.is_full, question->language };
	r = answer_decode(&answer, question->point, maker, &reader->readers->frames, ret);
	reader->state =
		header.is_gone && (r <= 0 || !has_every_name(ret)) ? RUNTIME_GONE : RUNTIME_READ;
	return r;
}
