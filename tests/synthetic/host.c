#include <stdio.h>
#include <string.h>

#include "random.h"
#include "synthetic.h"

#define PAGE UINT64_C(4096)
#define THREADS 4
#define LIBRARIES 6
#define CELLS 256 /* A server's buffers each have a cell of the address space. */
#define CELL_SIZE (256 * PAGE)
#define LEAKS_MAX 2048
#define FLUSH_INTERVAL (400 * MSEC)
#define FIRST_COMMAND_PID 100000

struct server {
	uint32_t pid;
	uint64_t base;
	uint8_t pages[CELLS]; /* 0 for a free cell. */
	unsigned leaks;
};

struct host {
	struct mock_daemon *mock;
	uint64_t random, step, flushed, written;
	struct file *libraries[LIBRARIES];
	uint32_t commands;
	int result;
};

static uint64_t pick(struct host *host, uint64_t bound)
{
	return random_below(&host->random, bound);
}

/* Small numbers are far more likely, as hot code is. */
static uint64_t pick_skewed(struct host *host, uint64_t bound)
{
	return pick(host, 1 + pick(host, 1 + pick(host, bound)));
}

static void say(struct host *host, uint32_t pid, uint32_t tid, struct event event)
{
	event.time = host->mock->time + 1 + pick(host, 2 * host->step);
	event.pid = pid;
	event.tid = tid;
	if (host->result == 0 && event.time - host->flushed >= FLUSH_INTERVAL) {
		host->result = log_writer_flush(host->mock->writer, event.time);
		host->flushed = event.time;
	}
	if (host->result == 0)
		host->result = mock_daemon_write(host->mock, &event);
	host->written++;
}

static void *checked(struct host *host, void *value)
{
	if (!value)
		host->result = -ENOMEM;
	return value;
}

static struct text *text_of(struct host *host, const char *string)
{
	return checked(host, pool_text(host->mock->pool, string, strlen(string)));
}

/* A path through a call graph in which each function has a few callees. */
static struct stack *pick_stack(struct host *host, size_t branchings)
{
	struct frame frames[24];
	size_t depth = 8 + pick_skewed(host, MIN(ARRAY_SIZE(frames) - 8, 1 + 2 * branchings));
	uint64_t function = 1;

	for (size_t i = 0; i < depth; i++) {
		uint64_t state = function + (depth - i <= branchings ? pick_skewed(host, 4) : 0);

		function = random_below(&state, 2000);
		frames[depth - 1 - i] = (struct frame){ host->libraries[function % LIBRARIES],
							PAGE + function * 64, FRAME_FILE };
	}
	return checked(host, pool_stack(host->mock->pool, frames, depth, false));
}

static void map_image(struct host *host, uint32_t pid, uint64_t base, bool found)
{
	static const struct {
		uint64_t pages;
		uint8_t perms;
	} parts[] = { { 1, PERM_READ },
		      { 40, PERM_READ | PERM_EXEC },
		      { 2, PERM_READ | PERM_WRITE } };

	for (size_t i = 0; i < LIBRARIES; i++) {
		uint64_t start = base + i * 64 * PAGE, offset = 0;

		for (size_t j = 0; j < ARRAY_SIZE(parts); offset += parts[j++].pages * PAGE)
			say(host, pid, pid,
			    (struct event){ .type = EVENT_MAP,
					    .synthesized = found,
					    .map = { .start = start + offset,
						     .end = start + offset + parts[j].pages * PAGE,
						     .offset = offset,
						     .file = host->libraries[i],
						     .perms = parts[j].perms,
						     .call = found ? CALL_UNKNOWN : CALL_MMAP } });
	}
}

static uint64_t pick_base(struct host *host)
{
	return UINT64_C(0x7f0000000000) + pick(host, 1 << 27) * PAGE;
}

static void find_server(struct host *host, struct server *server, unsigned number)
{
	uint32_t pid = SYNTHETIC_PID + number * SYNTHETIC_PID_STEP;
	char name[64];

	*server = (struct server){ .pid = pid, .base = pick_base(host) };
	say(host, pid, pid,
	    (struct event){
		    .type = EVENT_FORK,
		    .synthesized = true,
		    .fork = { .parent_pid = 1, .kind = FORK_FOUND, .start = pid * 10 * MSEC } });

	snprintf(name, sizeof(name), "server-%u", number);
	_cleanup_(text_unrefp) struct text *comm = text_of(host, name);
	say(host, pid, pid,
	    (struct event){ .type = EVENT_COMM, .synthesized = true, .comm = comm });
	for (uint32_t tid = pid + 1; tid < pid + THREADS; tid++)
		say(host, pid, tid,
		    (struct event){ .type = EVENT_FORK, .fork = { pid, pid, pid, FORK_THREAD } });

	snprintf(name, sizeof(name), "/system.slice/server-%u.service", number);
	_cleanup_(text_unrefp) struct text *path = text_of(host, name);
	say(host, pid, pid,
	    (struct event){ .type = EVENT_CGROUP, .synthesized = true, .cgroup = { path } });
	map_image(host, pid, server->base, true);
	say(host, pid, pid,
	    (struct event){ .type = EVENT_SNAPSHOT, .synthesized = true, .snapshot_exact = true });
}

static void run_command(struct host *host, const struct server *parent)
{
	_cleanup_(text_unrefp) struct text *comm = text_of(host, "command");
	uint32_t pid = FIRST_COMMAND_PID + host->commands++ % 1000000;

	say(host, pid, pid,
	    (struct event){ .type = EVENT_FORK,
			    .fork = { parent->pid, parent->pid, parent->pid, FORK_COPY,
				      host->mock->time } });
	say(host, pid, pid, (struct event){ .type = EVENT_EXEC, .comm = comm });
	map_image(host, pid, pick_base(host), false);
	say(host, pid, pid, (struct event){ .type = EVENT_EXIT });
}

static uint64_t cell_start(const struct server *server, uint64_t cell)
{
	return server->base - (cell + 1) * CELL_SIZE;
}

static void map_buffer(struct host *host, const struct server *server, uint32_t tid, uint64_t start,
		       uint64_t pages, size_t branchings)
{
	_cleanup_(stack_unrefp) struct stack *stack = pick_stack(host, branchings);

	say(host, server->pid, tid,
	    (struct event){ .type = EVENT_MAP,
			    .map = { .start = start,
				     .end = start + pages * PAGE,
				     .stack = stack,
				     .perms = PERM_READ | PERM_WRITE,
				     .call = CALL_MMAP } });
}

static void turn_cell(struct host *host, struct server *server, uint32_t tid, uint64_t cell)
{
	uint64_t start = cell_start(server, cell), size = server->pages[cell] * PAGE;

	server->pages[cell] = size ? 0 : (uint8_t)(1 + pick_skewed(host, 255));
	if (size)
		say(host, server->pid, tid,
		    (struct event){ .type = EVENT_UNMAP,
				    .unmap = { start, start + size, size, 0, CALL_MUNMAP } });
	else
		map_buffer(host, server, tid, start, server->pages[cell], 2);
}

static void act(struct host *host, struct server *server)
{
	uint32_t tid = server->pid + (uint32_t)pick(host, THREADS);
	uint64_t choice = pick(host, 1000), cell = pick(host, CELLS);

	if (choice < 300) {
		_cleanup_(stack_unrefp) struct stack *stack = pick_stack(host, 5);

		say(host, server->pid, tid,
		    (struct event){ .type = EVENT_SAMPLE, .sample = { stack, SECOND / 99 } });
	} else if (choice < 400 && server->pages[cell]) {
		_cleanup_(stack_unrefp) struct stack *stack = pick_stack(host, 3);
		uint64_t address =
			cell_start(server, cell) + pick(host, server->pages[cell]) * PAGE;

		say(host, server->pid, tid,
		    (struct event){ .type = EVENT_FAULT,
				    .fault = { stack, address, 100, FAULT_FIRST_TOUCH } });
	} else if (choice < 990) {
		turn_cell(host, server, tid, cell);
	} else if (choice < 995) {
		run_command(host, server);
	} else if (choice < 999) {
		say(host, server->pid, server->pid,
		    (struct event){ .type = EVENT_USAGE,
				    .synthesized = true,
				    .usage.resident_bytes =
					    (4096 + 8 * server->leaks + cell) * PAGE });
	} else if (server->pid == SYNTHETIC_PID && server->leaks < LEAKS_MAX) {
		map_buffer(host, server, tid, cell_start(server, CELLS + server->leaks++), 16, 0);
	}
}

static void name_libraries(struct host *host)
{
	for (unsigned i = 0; i < LIBRARIES; i++) {
		struct object object = { .build_id_size = 20 };
		char path[64];

		snprintf(path, sizeof(path), "/opt/synthetic/lib%c.so", 'a' + i);
		host->libraries[i] = checked(host, pool_file(host->mock->pool, path, strlen(path),
							     (struct file_id){ 8, 1, 100 + i, 1 }));
		memset(object.hash, 0x10 + (int)i, sizeof(object.hash));
		memset(object.build_id, 0xa0 + (int)i, object.build_id_size);
		say(host, 0, 0,
		    (struct event){ .type = EVENT_OBJECT,
				    .object = { host->libraries[i], &object } });
	}
}

int synthetic_record(struct mock_daemon *mock, const struct synthetic_options *options)
{
	_cleanup_free_ struct server *servers = calloc(options->servers, sizeof(*servers));
	struct host host = { .mock = mock,
			     .random = options->seed,
			     .step = MAX(SECOND / options->rate, 1),
			     .flushed = mock->time };

	if (!servers)
		return -ENOMEM;
	name_libraries(&host);
	for (unsigned i = 0; i < options->servers; i++)
		find_server(&host, &servers[i], i);
	while (host.result == 0 && host.written < options->events)
		act(&host, &servers[pick_skewed(&host, options->servers)]);
	for (size_t i = 0; i < LIBRARIES; i++)
		file_unref(host.libraries[i]);
	return host.result;
}
