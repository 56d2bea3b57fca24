#include "model/model.h"

#include <assert.h>
#include <string.h>

#include "base/macro.h"

static struct memory *memory_new(struct model *model, uint64_t time)
{
	struct memory *memory = calloc(1, sizeof(*memory));

	if (memory) {
		memory->users = 1;
		memory->serial = ++model->last_serial;
		memory->uncertain = time < model->blind_until;
	}
	return memory;
}

static void memory_leave(struct memory *memory)
{
	if (!memory || --memory->users > 0)
		return;
	space_done(&memory->space);
	space_done(&memory->jit);
	space_done(&memory->blocks);
	for (enum language language = 0; language < LANGUAGE_COUNT; language++)
		text_unref(memory->runtimes[language].version);
	free(memory);
}

static void thread_free(struct model *model, struct thread *thread)
{
	idmap_remove(&model->threads, thread->tid);
	text_unref(thread->comm);
	free(thread);
}

static void drop_threads(struct model *model, struct process *process)
{
	struct thread *thread;

	IDMAP_FOREACH(&process->threads, thread)
		thread_free(model, thread);
	idmap_done(&process->threads);
}

static void process_free(struct model *model, struct process *process)
{
	drop_threads(model, process);
	memory_leave(process->memory);
	text_unref(process->comm);
	text_unref(process->cgroup);
	pod_unref(&process->pod);
	free(process);
}

static void end_process(struct model *model, struct process *process)
{
	idmap_remove(&model->processes, process->pid);
	process_free(model, process);
}

static void end_thread(struct model *model, struct thread *thread)
{
	struct process *process = thread->process;

	idmap_remove(&process->threads, thread->tid);
	thread_free(model, thread);
	if (process->threads.n == 0)
		end_process(model, process);
}

void model_done(struct model *model)
{
	struct process *process;

	IDMAP_FOREACH(&model->processes, process)
		process_free(model, process);
	idmap_done(&model->processes);
	idmap_done(&model->threads);
	*model = (struct model){ .last_serial = model->last_serial };
}

static int add_thread(struct model *model, struct process *process, const struct event *event,
		      struct text *comm)
{
	struct thread *thread = model_thread(model, event->tid);

	if (thread && thread->process == process)
		return 0;
	if (thread) /* Its exit was missed. */
		end_thread(model, thread);

	thread = malloc(sizeof(*thread));
	if (!thread || idmap_put(&process->threads, event->tid, thread) < 0) {
		free(thread);
		return -ENOMEM;
	}
	*thread = (struct thread){ process, text_ref(comm), event->time, event->tid };
	return idmap_put(&model->threads, event->tid, thread);
}

static void apply_runtime(struct memory *memory, const struct event_runtime *runtime)
{
	if (runtime->language >= LANGUAGE_COUNT || !runtime->version)
		return;
	text_assign(&memory->runtimes[runtime->language].version, runtime->version);
	memory->runtimes[runtime->language] = *runtime;
}

static struct memory *memory_for_child(struct model *model, const struct event *event)
{
	const struct process *source =
		event->fork.kind == FORK_FOUND ? NULL : model_process(model, event->fork.space_pid);

	if (source && event->fork.kind == FORK_SHARE) {
		source->memory->users++;
		return source->memory;
	}
	struct memory *memory = memory_new(model, event->time);
	if (!memory)
		return NULL;
	if (source) {
		memory->space = space_copy(&source->memory->space);
		memory->jit = space_copy(&source->memory->jit);
		memory->checked_at = source->memory->checked_at;
		for (enum language language = 0; language < LANGUAGE_COUNT; language++)
			apply_runtime(memory, &source->memory->runtimes[language]);
	}
	memory->uncertain |= !source || source->memory->uncertain;
	return memory;
}

static int apply_fork(struct model *model, const struct event *event)
{
	const struct event_fork *fork = &event->fork;
	const struct thread *creator =
		event->synthesized ? NULL : model_thread(model, fork->parent_tid);
	_cleanup_(text_unrefp) struct text *comm = text_ref(creator ? creator->comm : NULL);
	struct process *process = model_process(model, event->pid);

	if (fork->kind == FORK_THREAD)
		return process ? add_thread(model, process, event, comm) : 0;
	if (process)
		end_process(model, process);

	process = calloc(1, sizeof(*process));
	if (!process)
		return -ENOMEM;
	const struct process *parent =
		event->synthesized ? NULL : model_process(model, fork->parent_pid);
	*process = (struct process){
		.pid = event->pid,
		.ppid = fork->parent_pid,
		.start = fork->start,
		.since = event->time,
		.synthesized = event->synthesized,
		.comm = text_ref(comm),
		.cgroup = text_ref(parent ? parent->cgroup : NULL),
		.pod = parent ? pod_ref(&parent->pod) : (struct pod){ 0 },
		.limits = parent ? parent->limits : (struct event_limits){ 0 },
		.memory = memory_for_child(model, event),
	};
	if (!process->memory || idmap_put(&model->processes, event->pid, process) < 0) {
		process_free(model, process);
		return -ENOMEM;
	}
	return add_thread(model, process, event, comm);
}

static int apply_exec(struct model *model, struct process *process, const struct event *event)
{
	struct memory *memory = memory_new(model, event->time);
	if (!memory)
		return -ENOMEM;

	memory_leave(process->memory);
	process->memory = memory;
	process->usage = (struct event_usage){ 0 };
	text_assign(&process->comm, event->comm);
	drop_threads(model, process);
	return add_thread(model, process, event, event->comm);
}

struct mapping mapping_of_event(const struct event *event)
{
	const struct event_map *map = &event->map;

	return (struct mapping){
		.start = map->start,
		.end = map->end,
		.offset = map->offset,
		.file = map->file,
		.stack = map->stack,
		.born = event->time,
		.tid = event->tid,
		.perms = map->perms,
		.call = map->call,
		.joined = map->flags & MAP_JOINS_BELOW,
		.synthesized = event->synthesized,
		.uncertain = !!(map->flags & MAP_UNCERTAIN),
	};
}

static int apply_map(struct space *space, const struct event *event)
{
	const struct event_map *map = &event->map;
	struct mapping mapping = mapping_of_event(event);
	bool joins_above = map->flags & MAP_JOINS_ABOVE;

	if (map->call == CALL_MPROTECT)
		return space_protect(space, &mapping, joins_above);
	return space_map(space, &mapping, joins_above);
}

static int apply_jit(struct space *functions, const struct event *event)
{
	struct text *name = event->jit.name;
	if (!name || name->size == 0)
		return space_unmap(functions, event->jit.start, event->jit.end);

	_cleanup_(function_unrefp) struct runtime_function *function = pool_jit_function(name);
	struct frame frame = { .kind = FRAME_SYMBOLIC, .function = function };
	_cleanup_(stack_unrefp) struct stack *stack =
		function ? pool_stack(name->pooled.pool, &frame, 1, false) : NULL;
	if (!stack)
		return -ENOMEM;
	struct mapping code = {
		.start = event->jit.start,
		.end = event->jit.end,
		.stack = stack,
		.born = event->time,
		.perms = PERM_EXEC,
		.uncertain = event->jit.is_from_dump,
	};
	return space_map(functions, &code, false);
}

static int apply_allocation(struct space *blocks, const struct event *event)
{
	const struct event_allocation *allocation = &event->allocation;
	const struct mapping block = {
		.start = allocation->address,
		.end = allocation->address + allocation->bytes,
		.offset = allocation->weight,
		.stack = allocation->stack,
		.born = event->time,
		.tid = event->tid,
	};

	return space_map(blocks, &block, false);
}

static int apply_free(struct space *blocks, uint64_t address)
{
	const struct mapping *block = space_find(blocks, address);

	return block ? space_unmap(blocks, block->start, block->end) : 0;
}

static void apply_heap(struct process *process, const struct event *event)
{
	if (event->heap.state == HEAP_FOLLOWED && process->heap.state > HEAP_FOLLOWED)
		space_done(&process->memory->blocks);
	process->heap = event->heap;
	process->heap_at = event->time;
}

/* The probes have ended with the daemon. */
static void stop_heaps(struct model *model, uint64_t time)
{
	struct process *process;

	IDMAP_FOREACH(&model->processes, process) {
		if (process->heap.state != HEAP_FOLLOWED)
			continue;
		process->heap.state = HEAP_STOPPED;
		process->heap_at = time;
	}
}

static void apply_host_gap(struct model *model, const struct event_gap *gap)
{
	struct process *process;

	model->blind_until = MAX(model->blind_until, gap->until);
	IDMAP_FOREACH(&model->processes, process)
		process->memory->uncertain = true;
}

static int apply_to_process(struct model *model, struct process *process, const struct event *event)
{
	struct memory *memory = process->memory;
	struct thread *thread;

	assert(memory->users > 0);
	switch (event->type) {
	case EVENT_MAP:
		return apply_map(&memory->space, event);
	case EVENT_UNMAP:
		return space_unmap(&memory->space, event->unmap.start, event->unmap.end);
	case EVENT_MOVE:
		return space_move(&memory->space, &event->move);
	case EVENT_JIT:
		return apply_jit(&memory->jit, event);
	case EVENT_EXEC:
		return apply_exec(model, process, event);
	case EVENT_EXIT:
		thread = idmap_get(&process->threads, event->tid);
		if (thread)
			end_thread(model, thread);
		break;
	case EVENT_COMM:
		thread = idmap_get(&process->threads, event->tid);
		if (thread)
			text_assign(&thread->comm, event->comm);
		if (event->tid == process->pid)
			text_assign(&process->comm, event->comm);
		break;
	case EVENT_CGROUP:
		text_assign(&process->cgroup, event->cgroup.path);
		pod_assign(&process->pod, &event->cgroup.pod);
		process->inner_pid = event->cgroup.inner_pid;
		break;
	case EVENT_USAGE:
		process->usage = event->usage;
		process->usage_at = event->time;
		break;
	case EVENT_LIMITS:
		process->limits = event->limits;
		break;
	case EVENT_HEAP:
		apply_heap(process, event);
		break;
	case EVENT_RUNTIME:
		apply_runtime(memory, &event->runtime);
		break;
	case EVENT_ALLOCATION:
		return apply_allocation(&memory->blocks, event);
	case EVENT_FREE:
		return apply_free(&memory->blocks, event->allocation.address);
	case EVENT_GAP:
		memory->uncertain |= !event->gap.samples_only;
		break;
	case EVENT_SNAPSHOT:
		memory->checked_at = event->time;
		memory->uncertain = !event->snapshot_exact;
		break;
	/* These change nothing in a process that exists. */
	case EVENT_FORK:
	case EVENT_SAMPLE:
	case EVENT_FAULT:
	case EVENT_OBJECT:
	case EVENT_RECORDING:
	case EVENT_CLOCK:
	case EVENT_SIGNAL:
	case EVENT_REFUSAL:
		break;
	}
	return 0;
}

bool model_is_new_boot(const struct model *model, const struct event *event)
{
	return event->type == EVENT_RECORDING && model->has_recording &&
	       memcmp(model->recording.boot, event->recording->boot, BOOT_ID_SIZE) != 0;
}

struct process *model_ending_process(const struct model *model, const struct event *event)
{
	if (event->type != EVENT_EXIT && event->type != EVENT_FORK)
		return NULL;

	struct process *process = model_process(model, event->pid);
	if (!process || event->type == EVENT_FORK)
		return process && event->fork.kind != FORK_THREAD ? process : NULL;
	return process->threads.n == 1 && idmap_get(&process->threads, event->tid) ? process : NULL;
}

const struct thread *model_displaced_thread(const struct model *model, const struct event *event)
{
	if (event->type != EVENT_FORK && event->type != EVENT_EXEC)
		return NULL;

	const struct thread *thread = model_thread(model, event->tid);
	return thread && thread->process->pid != event->pid ? thread : NULL;
}

int model_apply(struct model *model, const struct event *event)
{
	switch (event->type) {
	case EVENT_FORK:
		return apply_fork(model, event);
	case EVENT_OBJECT:
		if (!event->object.file)
			return 0;
		return file_set_object(event->object.file, event->object.object);
	case EVENT_RECORDING:
		if (model_is_new_boot(model, event))
			model_done(model);
		if (model->recording.id != event->recording->id)
			stop_heaps(model, event->time);
		model->recording = *event->recording;
		model->has_recording = true;
		return 0;
	case EVENT_CLOCK:
		model->clock_time = event->time;
		model->clock = event->clock;
		return 0;
	default:
		break;
	}
	if (event->type == EVENT_GAP && event->pid == 0 && !event->gap.samples_only)
		apply_host_gap(model, &event->gap);

	struct process *process = model_process(model, event->pid);
	return process ? apply_to_process(model, process, event) : 0;
}

/* Smaller spaces are not worth comparing. */
#define SHARED_MAPPINGS_MIN 128

/* A checkpoint tells each address space in full, and ends it with a snapshot event. */
int model_restore(struct model *model, const struct event *event)
{
	int r = model_apply(model, event);
	const struct process *process =
		event->type == EVENT_SNAPSHOT ? model_process(model, event->pid) : NULL;

	if (r < 0 || !process || process->memory->space.n_mappings < SHARED_MAPPINGS_MIN)
		return r;

	const uint32_t relatives[] = { process->ppid, model->last_restored };
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(relatives); i++) {
		const struct process *relative = model_process(model, relatives[i]);

		if (relative && relative->memory != process->memory)
			r = space_share(&process->memory->space, &relative->memory->space);
	}
	model->last_restored = process->pid;
	return MIN(r, 0);
}
