#include "recorder/objects.h"

#include <malloc.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/hashset.h"
#include "base/io.h"
#include "files/identity.h"
#include "files/kernel-programs.h"
#include "files/kernel-symbols.h"
#include "files/lines.h"
#include "files/replaced.h"
#include "runtimes/jit.h"
#include "unwind/table-cache.h"

#define VDSO_LABEL "[vdso]"

struct objects {
	struct workers *workers;
	struct store *store;
	struct file_cache cache;
	struct identities identities;
	struct tables tables;
	struct replacements replacements;
	struct members members;
	struct lines lines;
	struct kernel kernel;
	struct kernel_programs kernel_programs;
	struct jits jits;
	struct runtimes runtimes;
	struct heap_followers heaps;
	struct file *vdso;
	bool limits_changed;
	int error; /* From a call that could not return it. */
};

/* Every 64-bit process has the same one, so the recorder's own stands for all. */
static int add_vdso(struct objects *objects)
{
	const Elf64_Ehdr *image = (void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(*-no-int-to-ptr) */
	size_t size = image ? image->e_shoff + (size_t)image->e_shnum * image->e_shentsize : 0;
	struct file_id id = { .version = hash_bytes(image, size, 0) | 1 };

	objects->vdso = pool_file(objects->cache.pool, VDSO_LABEL, strlen(VDSO_LABEL), id);
	struct file_entry *entry =
		objects->vdso ? file_cache_get(&objects->cache, objects->vdso) : NULL;
	if (!entry)
		return -ENOMEM;
	entry->handle = handle_new(objects->workers, DEVICE_OF_STORE);
	if (!entry->handle)
		return -ENOMEM;
	entry->handle->fd = memfd_create("vdso", MFD_CLOEXEC);
	return entry->handle->fd < 0 ? -errno : write_all(entry->handle->fd, image, size);
}

int objects_new(struct broker *broker, struct pool *pool, int log_dir_fd, uint64_t max_log_size,
		struct objects **ret, struct mmapd_error *err)
{
	_cleanup_(store_freep) struct store *store = NULL;

	/* Left to itself, malloc would let each thread keep the megabytes that it once needed. */
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 2 * MIB);
	mallopt(M_TRIM_THRESHOLD, 2 * MIB);

	_cleanup_free_ struct objects *objects = calloc(1, sizeof(*objects));
	int r = objects ? store_new(log_dir_fd, &store) : -ENOMEM;
	if (r == 0)
		r = workers_new(broker, &objects->workers);
	if (r < 0)
		return error_set(err, r, "cannot start the threads that read mapped files: %m");

	struct file_cache *cache = &objects->cache;
	objects->store = take_ptr(&store);
	*cache = (struct file_cache){ objects->workers, objects->store, pool };
	objects->identities.cache = objects->tables.cache = objects->kernel.cache = cache;
	objects->members.cache = objects->lines.cache = cache;
	objects->kernel_programs =
		(struct kernel_programs){ pool, broker_channel(broker, BROKER_EVENTS) };
	objects->replacements = replacements_start(cache);
	jits_start(&objects->jits, objects->workers, pool);
	runtimes_start(&objects->runtimes, cache);
	objects->heaps = (struct heap_followers){ cache, broker_channel(broker, BROKER_EVENTS) };
	objects_set_max_log_size(objects, max_log_size);

	r = add_vdso(objects);
	if (r < 0) {
		objects_free(take_ptr(&objects));
		return error_set(err, r, "cannot copy the vDSO: %m");
	}
	*ret = take_ptr(&objects);
	return 0;
}

void objects_free(struct objects *objects)
{
	/* A stuck thread may yet wake and use it. This pointer quiets leak checkers. */
	static struct objects *volatile abandoned _unused_;

	if (!objects)
		return;
	if (!workers_stop(objects->workers)) {
		abandoned = objects;
		return;
	}
	heap_followers_done(&objects->heaps);
	runtimes_done(&objects->runtimes);
	jits_done(&objects->jits);
	kernel_programs_done(&objects->kernel_programs);
	kernel_done(&objects->kernel);
	lines_done(&objects->lines);
	members_done(&objects->members);
	replacements_done(&objects->replacements);
	tables_done(&objects->tables);
	identities_done(&objects->identities);
	file_cache_done(&objects->cache);
	file_unref(objects->vdso);
	workers_free(objects->workers);
	store_free(objects->store);
	free(objects);
}

void objects_set_max_log_size(struct objects *objects, uint64_t max_log_size)
{
	store_set_max_size(objects->store, max_log_size ? max_log_size / 2 : UINT64_MAX);
	objects->limits_changed = true;
}

void objects_set_max_age(struct objects *objects, uint64_t max_age)
{
	/* An entry's last use can be later than its last mark. */
	const uint64_t margin = 2 * STORE_REFRESH_INTERVAL;

	store_set_max_age(objects->store,
			  max_age && max_age < UINT64_MAX - margin ? max_age + margin : UINT64_MAX);
	objects->limits_changed = true;
}

static void collect(struct objects *objects)
{
	int r = workers_collect(objects->workers);

	if (r < 0)
		objects->error = r;
}

void objects_batch(struct objects *objects, bool begins)
{
	workers_batch(objects->cache.workers, begins);
}

int objects_request(struct objects *objects, const struct mapped_file *mapped)
{
	collect(objects);
	return recognition_request(&objects->runtimes.recognition, mapped)
 ?: heap_followers_take_mapping(&objects->heaps, mapped)
		       ?: identities_request(&objects->identities, mapped);
}

enum identity_state objects_identify(struct objects *objects, const struct file *file,
				     uint64_t time, uint64_t *ret_version)
{
	collect(objects);
	return identities_get(&objects->identities, file, time, ret_version);
}

static int observe_map(struct objects *objects, const struct model *model,
		       const struct event *event)
{
	const struct file *file = event->map.file;

	if (!(event->map.perms & PERM_EXEC))
		return 0;
	if (file && file->id.version)
		return file_cache_observe_map(&objects->cache, model, event);

	/* Not a label such as [vsyscall]. */
	const struct process *process = model_process(model, event->pid);
	if (!process || (file && !file_is_backed(file)))
		return 0;

	/* The process may be gone by the time that a sample asks. */
	const struct mapping *mapping = space_find(&process->memory->space, event->map.start);
	if (file && mapping && mapping->file == file && !(mapping->perms & PERM_SHARED))
		members_get(&objects->members, process, mapping, &(bool){ false });
	return jits_follow(&objects->jits, process, false);
}

/* A perf map can also name code in a file that is no ELF file. */
static bool may_be_generated(const struct frame *frame)
{
	return frame->kind == FRAME_ANONYMOUS ||
	       (frame->kind == FRAME_FILE && !frame->file->id.version &&
		file_is_backed(frame->file));
}

static int observe_stack(struct objects *objects, const struct model *model, uint32_t pid,
			 const struct stack *stack)
{
	struct file_entry *entry = NULL;
	bool runs_generated_code = false;

	for (size_t i = 0; stack && i < stack->depth; i++) {
		const struct frame *frame = &stack->frames[i];

		if (frame->kind == FRAME_KERNEL)
			kernel_note_frame(&objects->kernel, frame->address);
		runs_generated_code |= may_be_generated(frame);
		if ((frame->kind != FRAME_FILE && frame->kind != FRAME_INFERRED) ||
		    !frame->file->id.version)
			continue;
		if (!entry || entry->file != frame->file)
			entry = file_cache_get(&objects->cache, frame->file);
		/* An inferred frame's file may have had no executable mapping in this recording. */
		if (!entry || file_cache_want(&objects->cache, entry) < 0 ||
		    lines_note(&objects->lines, entry, frame) < 0)
			return -ENOMEM;
	}
	const struct process *process = runs_generated_code ? model_process(model, pid) : NULL;
	return process ? jits_follow(&objects->jits, process, true) : 0;
}

int objects_observe(struct objects *objects, const struct model *model, const struct event *event)
{
	if (heap_followers_observe(&objects->heaps, model, event) < 0)
		return -ENOMEM;
	switch (event->type) {
	case EVENT_MAP:
		return observe_map(objects, model, event)
 ?: runtimes_observe(&objects->runtimes, model, event)
			       ?: observe_stack(objects, model, event->pid, event->map.stack);
	case EVENT_FORK:
	case EVENT_EXEC:
	case EVENT_EXIT:
		return jits_observe(&objects->jits, model, event)
			       ?: runtimes_observe(&objects->runtimes, model, event);
	default:
		return observe_stack(objects, model, event->pid, event_stack(event));
	}
}

static void forget(void *context, struct file_entry *entry)
{
	struct objects *objects = context;

	tables_drop(&objects->tables, entry);
	replacements_forget(&objects->replacements, entry);
}

int objects_step(struct objects *objects, const struct model *model, uint64_t time,
		 struct event_sink sink)
{
	collect(objects);
	int r = objects->error;
	if (r == 0 && objects->limits_changed)
		r = file_cache_trim_store(&objects->cache);
	objects->limits_changed = false;

	objects_batch(objects, true);
	if (r == 0)
		r = identities_step(&objects->identities, time);
	objects_batch(objects, false);
	if (r == 0)
		r = file_cache_step(&objects->cache, model, time, sink);
	if (r == 0)
		r = tables_step(&objects->tables, model) ?: lines_step(&objects->lines, model);
	members_step(&objects->members);
	if (r == 0)
		r = replacements_step(&objects->replacements, model);
	if (r == 0)
		r = kernel_step(&objects->kernel, time, sink);
	if (r == 0)
		r = jits_step(&objects->jits, model, time, sink)
			    ?: runtimes_step(&objects->runtimes, model, time, sink);
	if (r == 0)
		r = heap_followers_step(&objects->heaps, model, time, sink);
	if (r == 0 && file_cache_is_full(&objects->cache))
		r = file_cache_evict(&objects->cache, model, forget, objects);
	return r;
}

static int await_names(struct objects *objects, const struct process *process,
		       const struct stack *stack, uint64_t time, bool may_wait)
{
	for (size_t i = 0; i < stack->depth; i++)
		if (may_be_generated(&stack->frames[i]))
			return jits_await(&objects->jits, process, time, may_wait);
	return 0;
}

int objects_unwind(struct objects *objects, const struct process *process,
		   const struct raw_stack *raw, uint64_t time, bool may_wait, struct stack **ret)
{
	_cleanup_(stack_unrefp) struct stack *stack = NULL;

	collect(objects);
	int r = runtimes_unwind(&objects->runtimes, objects_code_source(objects), process, raw,
				may_wait, &stack)
			?: await_names(objects, process, stack, time, may_wait);
	if (r == 0)
		*ret = take_ptr(&stack);
	return r;
}

int objects_precede(struct objects *objects, const struct model *model, const struct event *event,
		    struct event_sink sink)
{
	int r = objects->heaps.period ? heap_followers_precede(&objects->heaps, model, event, sink)
				      : 0;
	if (r == 0 && objects->runtimes.has_news)
		r = runtimes_precede(&objects->runtimes, model, event, sink);
	if (r < 0 || event->time < objects->jits.next_due || event->type == EVENT_JIT)
		return r;
	return jits_send(&objects->jits, model, event->time, sink);
}

uint64_t objects_tick_pause(const struct objects *objects)
{
	return jits_step_pause(&objects->jits);
}

void objects_finish(struct objects *objects)
{
	jits_finish(&objects->jits);
	lines_finish(&objects->lines);
	replacements_finish(&objects->replacements);
}

bool objects_pending(const struct objects *objects)
{
	return objects->cache.due.n > 0 || objects->kernel.is_due ||
	       objects->replacements.next_check_at == 0 || jits_pending(&objects->jits) ||
	       lines_pending(&objects->lines) || workers_are_busy(objects->workers);
}

static struct unwind_table *lend_table(void *context, struct file *file, bool *ret_pending)
{
	struct objects *objects = context;

	*ret_pending = false;
	if (!file || !file->id.version)
		return NULL;

	collect(objects);
	struct file_entry *entry = file_cache_get(&objects->cache, file);
	return entry ? tables_get(&objects->tables, entry, ret_pending) : NULL;
}

static const struct elf_member *lend_member(void *context, const struct process *process,
					    const struct mapping *mapping, bool *ret_pending)
{
	struct objects *objects = context;

	collect(objects);
	return members_get(&objects->members, process, mapping, ret_pending);
}

static struct frame kernel_frame(void *context, uint64_t address)
{
	struct objects *objects = context;
	struct file *file = kernel_file(&objects->kernel);
	struct runtime_function *program =
		file && !kernel_has_in_text(&objects->kernel, address)
			? kernel_programs_find(&objects->kernel_programs, address)
			: NULL;

	return program ? (struct frame){ .kind = FRAME_SYMBOLIC, .function = program }
		       : (struct frame){ file, address, FRAME_KERNEL };
}

int objects_take_ksymbol(struct objects *objects, const struct record_ksymbol *symbol)
{
	return kernel_programs_take(&objects->kernel_programs, symbol);
}

struct code_source objects_code_source(struct objects *objects)
{
	return (struct code_source){ lend_table, lend_member, kernel_frame, objects };
}

struct heap_followers *objects_heaps(struct objects *objects)
{
	return &objects->heaps;
}

struct file *objects_vdso(struct objects *objects)
{
	return objects->vdso;
}

struct runtimes *objects_runtimes(struct objects *objects)
{
	return &objects->runtimes;
}
