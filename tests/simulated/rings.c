#include "rings.h"

#include <sys/mman.h>

#include "../synthetic/random.h"

static void put_task_and_time(struct buffer *record, struct sim_caller caller)
{
	buffer_put_le(record, caller.process->pid, 4);
	buffer_put_le(record, caller.tid, 4);
	buffer_put_le(record, caller.kernel->now += USEC, 8);
}

static void pad(struct buffer *record)
{
	while (record->size % 8 != 0)
		buffer_put_byte(record, 0);
}

/* Frees @body. Returns whether the ring had room. */
static bool publish(struct sim_kernel *kernel, uint32_t type, uint16_t misc, struct buffer *body)
{
	struct sim_ring *ring = &kernel->rings[random_below(&kernel->random, SIM_CPUS)];
	struct perf_event_header header = { type, misc, (uint16_t)(sizeof(header) + body->size) };

	if (kernel->faults.overflows && !ring->lost && random_below(&kernel->random, 1500) == 0) {
		ring->full_since = kernel->now - USEC;
		ring->full_until = kernel->now + random_below(&kernel->random, 300) * MSEC;
	}
	bool has_room = kernel->now > ring->full_until;
	if (has_room) {
		buffer_append(&ring->unread, &header, sizeof(header));
		buffer_append(&ring->unread, body->data, body->size);
	}
	ring->lost += !has_room;
	buffer_done(body);
	return has_room;
}

static void publish_side_band(struct sim_caller caller, uint32_t type, uint16_t misc,
			      struct buffer *body)
{
	pad(body);
	put_task_and_time(body, caller);
	buffer_put_le(body, SIM_SOURCE_ID(PROBE_SIDE_BAND), 8);
	publish(caller.kernel, type, misc, body);
}

void sim_write_line(struct sim_caller caller, struct region line)
{
	const uint64_t fields[] = {
		0, line.start, line.end - line.start, line.offset, line.major, line.inode, 0
	};
	struct buffer body = { 0 };

	buffer_append(&body, fields, sizeof(fields));
	buffer_put_le(&body, line.perms & ~PERM_SHARED, 4);
	buffer_put_le(&body, line.perms & PERM_SHARED ? MAP_SHARED : MAP_PRIVATE, 4);
	buffer_puts(&body, line.name_size ? line.name : "//anon");
	buffer_put_byte(&body, 0);
	publish_side_band(caller, PERF_RECORD_MMAP2, 0, &body);
}

void sim_write_exec(struct sim_caller caller)
{
	struct buffer body = { 0 };

	buffer_put_le(&body, caller.process->pid, 4);
	buffer_put_le(&body, caller.tid, 4);
	buffer_append(&body, "sim", sizeof("sim"));
	publish_side_band(caller, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, &body);
}

void sim_write_fork(struct sim_caller caller, uint32_t pid, uint32_t tid)
{
	const uint32_t fields[] = { pid, caller.process->pid, tid, caller.tid, 0, 0 };
	struct buffer body = { 0 };

	buffer_append(&body, fields, sizeof(fields));
	publish_side_band(caller, PERF_RECORD_FORK, 0, &body);
}

void sim_write_exit(struct sim_caller caller)
{
	struct buffer body = { 0 };

	publish_side_band(caller, PERF_RECORD_EXIT, 0, &body);
}

/* Frees @raw, which starts with a struct raw_header. */
static bool publish_raw(struct sim_caller caller, struct buffer *raw)
{
	struct buffer body = { 0 };

	pad(raw);
	buffer_put_le(&body, SIM_SOURCE_ID(PROBE_BPF_CHANGES), 8);
	put_task_and_time(&body, caller);
	buffer_put_le(&body, raw->size - 4, 4);
	buffer_append(&body, raw->data + 4, raw->size - 4);
	buffer_done(raw);
	return publish(caller.kernel, PERF_RECORD_SAMPLE, 0, &body);
}

void sim_write_change(struct sim_caller caller, const struct raw_change *change)
{
	struct buffer raw = { 0 };

	if (!caller.process->enrolled)
		return;
	buffer_append(&raw, change,
		      offsetof(struct raw_change, spans) +
			      change->header.n_spans * sizeof(struct raw_span));
	publish_raw(caller, &raw);
}

void sim_write_status(struct sim_caller caller)
{
	struct raw_status status = { .header.kind = RAW_STATUS };
	struct buffer raw = { 0 };

	if (!caller.process->enrolled)
		return;
	buffer_append(&raw, &status, sizeof(status));
	publish_raw(caller, &raw);
}

void sim_write_task(struct sim_caller caller, struct raw_task task, uint32_t cgroup)
{
	const char name[] = { (char)('a' + cgroup), '\0' };
	struct buffer raw = { 0 };

	task.time = caller.kernel->now + USEC;
	task.header.flags |= RAW_HAS_CGROUP;
	task.cgroup_names_size = sizeof(name);
	buffer_append(&raw, &task, sizeof(task));
	buffer_append(&raw, name, sizeof(name));
	if (!publish_raw(caller, &raw) && task.header.kind == RAW_BIRTH)
		array_push(&caller.kernel->lost_births, task);
}
