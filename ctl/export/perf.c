/*
 * The window is read twice. The first pass learns which content each file had, since the log says
 * so only after the mapping. The second writes the records, and turns frames back into addresses.
 */
#include "export/perf.h"

#include <string.h>

#include "base/escape.h"
#include "cli/destination.h"
#include "cli/message.h"
#include "cli/samples.h"
#include "export/kernel.h"
#include "export/perf-file.h"
#include "export/stand-ins.h"

#define GUESSES_COUNT 4096

struct exporter {
	struct replay *replay;
	struct perf_file out;
	struct idmap files;  /* The mapped code, by its address; a reference to each. */
	struct idmap latest; /* The last of those to be mapped, by the address of its path. */
	bool has_kernel_frames;
	uint8_t kernel_boot[BOOT_ID_SIZE]; /* That of the first. */
	struct log_position start;
	uint64_t until, time;
	struct idmap announced; /* The pids whose threads and mappings perf knows. */
	struct stand_ins stand_ins;
	struct buffer path;
	uint64_t biases[GUESSES_COUNT]; /* Guesses at address minus offset, by process and file. */
};

static void exporter_done(struct exporter *exporter)
{
	struct file *file;

	IDMAP_FOREACH(&exporter->files, file)
		file_unref(file);
	idmap_done(&exporter->files);
	idmap_done(&exporter->latest);
	idmap_done(&exporter->announced);
	stand_ins_done(&exporter->stand_ins);
	buffer_done(&exporter->path);
	replay_free(exporter->replay);
}

static int learn_file(struct exporter *exporter, struct file *file, unsigned perms)
{
	if (!file || !(perms & PERM_EXEC))
		return 0;
	if (!idmap_get(&exporter->files, (uintptr_t)file)) {
		if (idmap_put(&exporter->files, (uintptr_t)file, file) < 0)
			return -ENOMEM;
		file_ref(file);
	}
	return idmap_put(&exporter->latest, (uintptr_t)file->path, file);
}

static int learn_state(struct exporter *exporter)
{
	const struct process *process;

	IDMAP_FOREACH(&replay_model(exporter->replay)->processes, process)
		SPACE_FOREACH(&process->memory->space, mapping)
			if (learn_file(exporter, mapping->file, mapping->perms) < 0)
				return -ENOMEM;
	return 0;
}

static int learn_event(struct exporter *exporter, const struct event *event)
{
	if (event->type == EVENT_MAP)
		return learn_file(exporter, event->map.file, event->map.perms);
	if (event->type == EVENT_SAMPLE && !exporter->has_kernel_frames) {
		const struct stack *stack = event->sample.stack;

		exporter->has_kernel_frames =
			stack && stack->depth > 0 && frame_is_in_kernel(&stack->frames[0]);
		memcpy(exporter->kernel_boot, replay_model(exporter->replay)->recording.boot,
		       BOOT_ID_SIZE);
	}
	if (event->type != EVENT_SAMPLE ||
	    !replay_selects(exporter->replay,
			    model_process(replay_model(exporter->replay), event->pid)))
		return 0;
	return stand_ins_learn(&exporter->stand_ins, event->sample.stack);
}

static int learn(struct exporter *exporter, const struct selection *selection,
		 struct mmapd_error *err)
{
	struct replay *replay = exporter->replay;
	const struct event *event = NULL;
	bool met = !selection->pid;

	int step = replay_next(replay, &event, err);
	exporter->start = log_reader_epoch(replay_reader(replay));
	for (; step > 0; step = replay_next(replay, &event, err)) {
		int r = step == REPLAY_STATE ? learn_state(exporter) : learn_event(exporter, event);
		if (r < 0)
			return error_no_memory(err);
		met = met || step_meets_selection(replay, step, event);
	}
	if (step < 0)
		return step;
	if (!met && !step_meets_selection(replay, step, event))
		return process_not_found(replay, selection, err);
	exporter->until = replay_now(replay);
	return replay_look_ahead(replay, err);
}

/*
 * perf reads the symbols of a path once, so each content needs a path of its own. All but the one
 * that may still be on disk get a path that is not there; perf then goes by the build id.
 */
static const char *path_for_perf(struct exporter *exporter, const struct file *file)
{
	if (!file)
		return "//anon";

	const struct file *latest = idmap_get(&exporter->latest, (uintptr_t)file->path);
	const struct object *object = file->object;
	if (!object || !file_is_backed(file) ||
	    (!object->replaced_at && latest && latest->object &&
	     memcmp(latest->object->hash, object->hash, sizeof(object->hash)) == 0))
		return file->path->bytes;

	exporter->path.size = 0;
	buffer_printf(&exporter->path, "%s (replaced ", file->path->bytes);
	buffer_put_hex_bytes(&exporter->path, object->hash, 4);
	buffer_put_byte(&exporter->path, ')');
	const char *path = buffer_string(&exporter->path);
	if (!path)
		exporter->out.error = -ENOMEM;
	return path ? path : "";
}

static void write_binaries(struct exporter *exporter)
{
	const struct file *file;

	IDMAP_FOREACH(&exporter->files, file)
		perf_file_build_id(&exporter->out, path_for_perf(exporter, file), file->object);
	if (!exporter->has_kernel_frames)
		return;

	struct running_kernel kernel;
	if (running_kernel_describe(exporter->kernel_boot, &kernel))
		perf_file_kernel(&exporter->out, kernel.text, &kernel.object);
	else
		say("perf will not name kernel frames: it can only for the running boot, and for a "
		    "user who may read /proc/kallsyms");
}

static struct perf_stamp stamp(const struct exporter *exporter, uint32_t pid, uint32_t tid)
{
	return (struct perf_stamp){ pid, tid, exporter->time };
}

static void write_mappings(struct exporter *exporter, const struct process *process, uint32_t tid,
			   uint64_t start, uint64_t end)
{
	SPACE_FOREACH_IN(&process->memory->space, start, end, mapping) {
		struct mapping part = mapping_clip(mapping, start, end);

		perf_file_mapping(&exporter->out, stamp(exporter, process->pid, tid), &part,
				  path_for_perf(exporter, mapping->file));
	}
}

static void write_comm(struct exporter *exporter, uint32_t pid, uint32_t tid,
		       const struct text *comm, bool is_exec)
{
	if (comm)
		perf_file_comm(&exporter->out, stamp(exporter, pid, tid), comm->bytes, is_exec);
}

static void write_stand_in(struct exporter *exporter, uint32_t pid, enum language language)
{
	const struct mapping whole = { STAND_IN_START(language),
				       STAND_IN_START(language) + STAND_IN_SIZE,
				       .perms = PERM_READ | PERM_EXEC };

	if (language < LANGUAGE_COUNT && exporter->stand_ins.paths[language])
		perf_file_mapping(&exporter->out, stamp(exporter, pid, pid), &whole,
				  exporter->stand_ins.paths[language]);
}

static int mark_announced(struct exporter *exporter, uint32_t pid)
{
	return idmap_put(&exporter->announced, pid, exporter);
}

/* Describes a process as it is now, as perf does for one that it attaches to. */
static int announce(struct exporter *exporter, const struct process *process)
{
	const struct thread *thread;
	uint32_t pid = process->pid;

	perf_file_fork(&exporter->out, stamp(exporter, pid, pid), process->ppid, process->ppid,
		       false);
	write_comm(exporter, pid, pid, process->comm, false);
	IDMAP_FOREACH(&process->threads, thread) {
		if (thread->tid == pid)
			continue;
		perf_file_fork(&exporter->out, stamp(exporter, pid, thread->tid), pid, pid, true);
		write_comm(exporter, pid, thread->tid, thread->comm, false);
	}
	write_mappings(exporter, process, pid, 0, UINT64_MAX);
	for (enum language language = 0; language < LANGUAGE_COUNT; language++)
		if (process->memory->runtimes[language].version)
			write_stand_in(exporter, pid, language);
	return mark_announced(exporter, pid);
}

static int write_state(struct exporter *exporter)
{
	const struct process *process;

	idmap_done(&exporter->announced);
	IDMAP_FOREACH(&replay_model(exporter->replay)->processes, process)
		if (replay_selects(exporter->replay, process) && announce(exporter, process) < 0)
			return -ENOMEM;
	return 0;
}

/* Whether @frame lies at @bias plus its own address. */
static bool is_frame_at(const struct space *space, const struct frame *frame, uint64_t bias)
{
	if (frame->kind == FRAME_INFERRED) {
		const struct mapping *first = space_find(space, bias);

		return first && first->start == bias && first->offset == 0 && first->file &&
		       file_same_backing(first->file, frame->file);
	}

	const struct mapping *mapping = space_find(space, bias + frame->address);
	return mapping && mapping->file == frame->file && mapping->perms & PERM_EXEC &&
	       mapping->start - mapping->offset == bias;
}

/* 0 if the process no longer has that code, or if the frame is a label. */
static uint64_t frame_address(struct exporter *exporter, const struct process *process,
			      const struct frame *frame)
{
	if (frame->kind == FRAME_SYMBOLIC)
		return stand_ins_address(&exporter->stand_ins, frame->function);
	if (frame->kind != FRAME_FILE && frame->kind != FRAME_INFERRED)
		return frame->address;

	const struct space *space = &process->memory->space;
	uint64_t hash = frame->file ? frame->file->pooled.hash : 0;
	uint64_t *guess = &exporter->biases[(hash + process->pid) % GUESSES_COUNT];
	if (is_frame_at(space, frame, *guess))
		return *guess + frame->address;

	SPACE_FOREACH(space, mapping) {
		uint64_t bias = mapping->start - mapping->offset;

		if (mapping->file && file_same_backing(mapping->file, frame->file) &&
		    is_frame_at(space, frame, bias)) {
			*guess = bias;
			return bias + frame->address;
		}
	}
	return 0;
}

static void write_sample(struct exporter *exporter, const struct process *process,
			 const struct event *event)
{
	const struct stack *stack = event->sample.stack;
	size_t depth = stack ? MIN(stack->depth, STACK_DEPTH_MAX) : 0, n_kernel = 0;
	uint64_t addresses[STACK_DEPTH_MAX];

	depth -= depth > 0 && frame_is_label(&stack->frames[depth - 1], TOO_DEEP_LABEL);
	for (size_t i = 0; i < depth; i++) {
		addresses[i] = frame_address(exporter, process, &stack->frames[i]);
		if (frame_is_in_kernel(&stack->frames[i]))
			n_kernel = i + 1;
	}
	perf_file_sample(&exporter->out, stamp(exporter, event->pid, event->tid),
			 event->sample.weight, addresses, depth, n_kernel);
}

/* For an event that the model has taken, in a process that perf knows. */
static void write_change(struct exporter *exporter, const struct process *process,
			 const struct event *event)
{
	switch (event->type) {
	case EVENT_MAP:
		write_mappings(exporter, process, event->tid, event->map.start, event->map.end);
		break;
	case EVENT_MOVE:
		write_mappings(exporter, process, event->tid, event->move.to,
			       event->move.to + (event->move.end - event->move.start));
		break;
	case EVENT_FORK:
		perf_file_fork(&exporter->out, stamp(exporter, event->pid, event->tid),
			       event->fork.parent_pid, event->fork.parent_tid, true);
		break;
	case EVENT_RUNTIME:
		write_stand_in(exporter, event->pid, event->runtime.language);
		break;
	case EVENT_EXEC:
	case EVENT_COMM:
		write_comm(exporter, event->pid, event->tid, event->comm,
			   event->type == EVENT_EXEC);
		break;
	default:
		break;
	}
}

static bool is_announced(const struct exporter *exporter, uint32_t pid)
{
	return idmap_get(&exporter->announced, pid);
}

static int write_event(struct exporter *exporter, const struct event *event)
{
	const struct model *model = replay_model(exporter->replay);
	const struct process *process = model_process(model, event->pid);

	if (event->type == EVENT_GAP && event->gap.lost > 0 &&
	    (event->pid == 0 || is_announced(exporter, event->pid)))
		perf_file_lost(&exporter->out, stamp(exporter, event->pid, event->tid),
			       event->gap.lost);
	if (event->type == EVENT_EXIT && process && is_announced(exporter, event->pid))
		perf_file_exit(&exporter->out, stamp(exporter, event->pid, event->tid),
			       process->ppid);
	if (replay_apply(exporter->replay) < 0)
		return -ENOMEM;

	process = model_process(model, event->pid);
	if (!replay_selects(exporter->replay, process)) {
		idmap_remove(&exporter->announced, event->pid);
		return 0;
	}

	int r = 0;
	if (event->type == EVENT_FORK && event->fork.kind != FORK_THREAD) {
		if (event->fork.kind == FORK_FOUND ||
		    event->fork.space_pid != event->fork.parent_pid ||
		    !is_announced(exporter, event->fork.parent_pid))
			return announce(exporter, process);
		r = mark_announced(exporter, event->pid);
	}
	if (is_announced(exporter, event->pid))
		write_change(exporter, process, event);
	else if (r == 0)
		r = announce(exporter, process);
	if (event->type == EVENT_SAMPLE)
		write_sample(exporter, process, event);
	return r;
}

static int write_window(struct exporter *exporter, struct mmapd_error *err)
{
	const struct event *event;
	int step = replay_seek(exporter->replay, exporter->start, err);

	while (step >= 0 && exporter->out.error == 0 &&
	       (step = replay_next(exporter->replay, &event, err)) > 0 &&
	       replay_now(exporter->replay) <= exporter->until) {
		/* The wall clock can step back, but perf sorts by time. */
		exporter->time = MAX(exporter->time, replay_now(exporter->replay));
		int r = step == REPLAY_STATE ? write_state(exporter) : write_event(exporter, event);
		if (r < 0)
			return error_no_memory(err);
	}
	return MIN(step, 0);
}

int perf_export(const char *dir, const struct selection *selection, const char *path)
{
	_cleanup_(exporter_done) struct exporter exporter = { 0 };
	struct mmapd_error err;

	if (replay_open(dir, selection, &exporter.replay, &err) < 0)
		return fail(&err);
	replay_set_progress(exporter.replay, progress_show, "Reading");
	if (learn(&exporter, selection, &err) < 0)
		return fail(&err);

	const struct coverage *coverage = replay_coverage(exporter.replay);
	say_coverage(coverage, BASIS_SAMPLES);
	if (coverage_require(coverage, RECORDED_SAMPLES, &err) < 0)
		say("only tasks and mappings are exported: %s", err.message);
	else
		say_if_partly_recorded(coverage, RECORDED_SAMPLES);

	exporter.out.file = destination_open(path);
	if (!exporter.out.file)
		return STATUS_FAILED;
	if (stand_ins_write(&exporter.stand_ins, path) != STATUS_ANSWERED)
		exporter.out.error = -ECANCELED;

	struct recording recording = replay_model(exporter.replay)->recording;
	perf_file_start(&exporter.out, recording.frequency, exporter.has_kernel_frames);
	write_binaries(&exporter);

	replay_set_progress(exporter.replay, progress_show, "Writing");
	int r = write_window(&exporter, &err);
	if (r < 0)
		fail(&err);
	int written = perf_file_finish(&exporter.out, &recording);
	return destination_close(exporter.out.file, path, r < 0 ? r : written);
}
