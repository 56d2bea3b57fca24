/*
 * Writes the log of a host that never was, with the stacks of a real recording: hours of it in
 * seconds, and with reboots and clock steps, which a test cannot do to its own machine. The log
 * ends now. It has no store: link or copy that of the recording.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "replay/replay.h"
#include "synthetic.h"

#define FREQUENCY 19
#define FIRST_PID 1000
#define CODE_SIZE (64 * KIB)
#define FILES_A_PROCESS 8
#define CLOCK_STEP (90 * SECOND)

enum {
	SEED,
	SECONDS,
	RATE,
	BUSY,
	IDLE,
	BOOTS,
	STEPS,
	ROTATE,
	SPLICE,
	DUMPED,
	SETTING_COUNT
};

static struct {
	const char *name;
	uint64_t value;
} settings[SETTING_COUNT] = {
	[SEED] = { "seed", 1 },
	[SECONDS] = { "seconds", 600 },
	[RATE] = { "rate", 76 }, /* Samples a second. */
	[BUSY] = { "busy", 4 },	 /* Processes for each program of the recording. */
	[IDLE] = { "idle", 0 },	 /* Further ones, which get no samples. */
	[BOOTS] = { "boots", 1 },
	[STEPS] = { "steps", 0 },      /* Every so many seconds, the clock goes back. */
	[ROTATE] = { "rotate", 3600 }, /* Seconds. */
	[SPLICE] = { "splice", 0 }, /* Make a stack of so many further ones: few are alike then. */
	[DUMPED] = { "dumped", 0 }, /* Each second has a sample that a JVM's perf map names. */
};

struct program {
	struct text *comm;
	ARRAY(struct file *) files;
};

struct specimen {
	size_t program;
	struct stack *stack;
};

static ARRAY(struct program) programs;
static ARRAY(struct specimen) specimens;
static struct idmap files;
static struct replay *source;
static struct pool *pool;
static struct mock_daemon mock;
static uint64_t random_state, now;

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", strerror(-result));
}

static uint64_t random_below(uint64_t bound)
{
	random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (random_state >> 24) % bound;
}

static void add_specimen(const struct process *process, struct stack *stack)
{
	size_t index = 0;

	while (index < programs.n && programs.items[index].comm != process->comm)
		index++;
	if (index == programs.n)
		check(array_push(&programs, (struct program){ .comm = text_ref(process->comm) }));
	check(array_push(&specimens, (struct specimen){ index, stack_ref(stack) }));

	struct program *program = &programs.items[index];
	for (size_t i = 0; i < stack->depth; i++)
		if (stack->frames[i].file)
			check(idmap_put(&files, (uintptr_t)stack->frames[i].file,
					stack->frames[i].file));
	if (program->files.n > 0)
		return;
	SPACE_FOREACH(&process->memory->space, mapping)
		if (mapping->perms & PERM_EXEC && file_is_backed(mapping->file) &&
		    program->files.n < FILES_A_PROCESS) {
			check(array_push(&program->files, file_ref(mapping->file)));
			check(idmap_put(&files, (uintptr_t)mapping->file, mapping->file));
		}
}

static void read_source(const char *dir)
{
	static const struct selection everything;
	const struct event *event;
	struct mmapd_error error;
	int step = replay_open(dir, &everything, &source, &error);

	while (step >= 0 && (step = replay_next(source, &event, &error)) > REPLAY_END) {
		if (step != REPLAY_EVENT || event->type != EVENT_SAMPLE)
			continue;
		const struct process *process = model_process(replay_model(source), event->pid);
		if (process && process->comm && event->sample.stack)
			add_specimen(process, event->sample.stack);
	}
	if (step < 0)
		errx(1, "%s", error.message);
	if (specimens.n == 0)
		errx(1, "%s has no samples", dir);
	pool = specimens.items[0].stack->pooled.pool;
}

static void emit(uint8_t type, uint32_t pid, struct event event)
{
	event.type = type;
	event.time = now;
	event.pid = event.tid = pid;
	check(mock_daemon_write(&mock, &event));
}

static void start_process(uint32_t pid, const struct program *program)
{
	char path[64];
	int size = snprintf(path, sizeof(path), "/system.slice/%s.service", program->comm->bytes);
	_cleanup_(text_unrefp) struct text *cgroup = pool_text(pool, path, (size_t)size);
	struct event_map map = { .start = GIB, .end = 2 * GIB, .perms = PERM_READ | PERM_WRITE };

	emit(EVENT_FORK, pid, (struct event){ .fork = { .kind = FORK_FOUND, .start = now } });
	emit(EVENT_COMM, pid, (struct event){ .comm = program->comm });
	emit(EVENT_CGROUP, pid, (struct event){ .cgroup.path = cgroup });
	emit(EVENT_MAP, pid, (struct event){ .map = map });
	for (size_t i = 0; i < program->files.n; i++) {
		map = (struct event_map){ .start = map.end,
					  .end = map.end + CODE_SIZE,
					  .file = program->files.items[i],
					  .perms = PERM_READ | PERM_EXEC };
		emit(EVENT_MAP, pid, (struct event){ .map = map });
	}
	emit(EVENT_SNAPSHOT, pid, (struct event){ .snapshot_exact = true });
}

static uint32_t count_processes(void)
{
	return (uint32_t)(settings[BUSY].value * programs.n + settings[IDLE].value);
}

static void boot(uint64_t wall)
{
	struct recording recording = replay_model(source)->recording;
	struct file *file;

	for (size_t i = 0; i < BOOT_ID_SIZE; i++)
		recording.boot[i] = (uint8_t)random_below(256);
	recording.id = wall;
	recording.frequency = FREQUENCY;
	snprintf(recording.host, sizeof(recording.host), "host-%" PRIu64, settings[SEED].value);

	now = 10 * SECOND;
	emit(EVENT_RECORDING, 0, (struct event){ .recording = &recording });
	emit(EVENT_CLOCK, 0, (struct event){ .clock = { .realtime = wall, .boottime = now } });
	for (uint32_t i = 0; i < count_processes(); i++)
		start_process(FIRST_PID + i, &programs.items[i % programs.n]);
	IDMAP_FOREACH(&files, file)
		if (file->object) {
			struct object object = *file->object;

			emit(EVENT_OBJECT, 0, (struct event){ .object = { file, &object } });
		}
}

static struct stack *splice_stacks(struct stack *leaf)
{
	static struct frame frames[STACK_DEPTH_MAX];
	const struct stack *part = leaf;
	size_t depth = 0;

	if (settings[SPLICE].value == 0)
		return stack_ref(leaf);
	for (uint64_t i = 0; i <= settings[SPLICE].value; i++) {
		for (size_t at = 0; at < part->depth && depth < STACK_DEPTH_MAX; at++)
			frames[depth++] = part->frames[at];
		part = specimens.items[random_below(specimens.n)].stack;
	}
	return pool_stack(pool, frames, depth, false);
}

static void sample_dumped_code(void)
{
	struct frame frame = { .kind = FRAME_ANONYMOUS, .address = CODE_SIZE };
	_cleanup_(stack_unrefp) struct stack *stack = pool_stack(pool, &frame, 1, false);
	_cleanup_(text_unrefp) struct text *name = pool_text(pool, "App.run", strlen("App.run"));

	emit(EVENT_JIT, FIRST_PID,
	     (struct event){ .jit = { CODE_SIZE, 2 * CODE_SIZE, name, .is_from_dump = true } });
	emit(EVENT_SAMPLE, FIRST_PID, (struct event){ .sample = { stack, SECOND / FREQUENCY } });
}

static void run_for_a_second(uint64_t second)
{
	uint64_t start = now, rate = settings[RATE].value;

	for (uint64_t i = 0; i < rate; i++) {
		struct specimen specimen = specimens.items[random_below(specimens.n)];
		_cleanup_(stack_unrefp) struct stack *stack = splice_stacks(specimen.stack);
		size_t process = specimen.program + programs.n * random_below(settings[BUSY].value);

		now = start + i * SECOND / rate;
		emit(EVENT_SAMPLE, FIRST_PID + (uint32_t)process,
		     (struct event){ .sample = { stack, SECOND / FREQUENCY } });
	}
	if (settings[DUMPED].value)
		sample_dumped_code();
	for (uint32_t i = 0; second % 30 == 0 && i < count_processes(); i++)
		emit(EVENT_USAGE, FIRST_PID + i,
		     (struct event){ .usage.resident_bytes =
					     (25600 + random_below(1000)) * 4 * KIB });
	now = start + SECOND;
}

static void simulate(void)
{
	uint64_t seconds = settings[SECONDS].value, steps = settings[STEPS].value;
	uint64_t uptime = (seconds + settings[BOOTS].value - 1) / settings[BOOTS].value;
	uint64_t wall = clock_read(CLOCK_REALTIME) - seconds * SECOND;

	for (uint64_t second = 0; second < seconds; second++, wall += SECOND) {
		if (second % uptime == 0) {
			boot(wall);
		} else if (steps && second % steps == 0) {
			wall -= CLOCK_STEP;
			emit(EVENT_CLOCK, 0, (struct event){ .clock = { wall, now } });
		}
		run_for_a_second(second);

		bool rotates = (second + 1) % settings[ROTATE].value == 0 ||
			       (second + 1) % uptime == 0 || second + 1 == seconds;
		check(rotates ? log_writer_rotate(mock.writer, now)
			      : log_writer_flush(mock.writer, now));
	}
}

static void read_setting(const char *word)
{
	size_t size = strcspn(word, "=");

	for (size_t i = 0; i < SETTING_COUNT; i++)
		if (word[size] && strncmp(settings[i].name, word, size) == 0) {
			settings[i].value = strtoull(word + size + 1, NULL, 10);
			return;
		}
	errx(2, "no such setting: %s", word);
}

int main(int argc, char **argv)
{
	static const struct log_limits limits = { 16 * MIB, 1000 * DAY, 1000 * GIB, 1000 * DAY };
	struct mmapd_error error;

	if (argc < 3)
		errx(2, "usage: simulate RECORDING NEW_LOG [SETTING=NUMBER]...");
	for (int i = 3; i < argc; i++)
		read_setting(argv[i]);
	random_state = settings[SEED].value;
	read_source(argv[1]);

	if (mock_daemon_open(&mock, argv[2], &limits, &error) < 0)
		errx(1, "%s", error.message);
	simulate();
	mock_daemon_done(&mock);
	return 0;
}
