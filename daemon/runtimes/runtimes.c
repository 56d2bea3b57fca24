#include "runtimes/runtimes.h"

#include "runtimes/python-frames.h"
#include "runtimes/table.h"
#include "unwind/unwind.h"

#define CANDIDATES_MAX 64
#define SWEEP_PAUSE (5 * SECOND)

/* A reader that was asked more recently than this keeps its place. */
#define READER_TURN SECOND

/* A large executable mapping. */
struct runtime_code {
	struct file *file;
	uint64_t start, size, offset;
};

struct loaded_runtime {
	struct file *file; /* NULL if the process has none of this language. */
	struct runtime_file known;
	uint64_t header, code_start;
	struct reader *reader; /* Or NULL. */
	enum runtime_state state;
};

struct process_runtimes {
	uint32_t pid;
	ARRAY(struct runtime_code) candidates;
	struct loaded_runtime each[LANGUAGE_COUNT];
};

/* What the unwinder's calls work with. */
struct unwinding {
	struct runtimes *runtimes;
	struct process_runtimes *own; /* May be NULL. */
	const struct process *process;
	const struct raw_stack *raw;
	bool may_wait, is_early;
	bool has_stalled[LANGUAGE_COUNT];
};

static void unload(struct loaded_runtime *loaded)
{
	file_unref(loaded->file);
	reader_release(loaded->reader);
	*loaded = (struct loaded_runtime){ 0 };
}

static void process_runtimes_free(struct process_runtimes *own)
{
	if (!own)
		return;
	for (size_t i = 0; i < own->candidates.n; i++)
		file_unref(own->candidates.items[i].file);
	for (enum language language = 0; language < LANGUAGE_COUNT; language++)
		unload(&own->each[language]);
	free(own->candidates.items);
	free(own);
}

void runtimes_start(struct runtimes *runtimes, struct file_cache *cache)
{
	*runtimes = (struct runtimes){
		.recognition = { cache },
		.readers = { cache->workers },
		.maker = { cache->pool },
	};
}

void runtimes_done(struct runtimes *runtimes)
{
	struct process_runtimes *own;

	IDMAP_FOREACH(&runtimes->by_pid, own)
		process_runtimes_free(own);
	idmap_done(&runtimes->by_pid);
	frame_maker_done(&runtimes->maker);
	readers_done(&runtimes->readers);
	recognition_done(&runtimes->recognition);
}

static struct process_runtimes *get_own(struct runtimes *runtimes, uint32_t pid)
{
	struct process_runtimes *own = idmap_get(&runtimes->by_pid, pid);
	if (own)
		return own;

	own = calloc(1, sizeof(*own));
	if (!own || idmap_put(&runtimes->by_pid, pid, own) < 0) {
		free(own);
		return NULL;
	}
	own->pid = pid;
	return own;
}

/*
 * An extension that is linked with libpython brings a second copy, which never runs. As in BPF, the
 * program's own counts, or else the highest, which was loaded first.
 */
static bool keeps_its_place(const struct loaded_runtime *loaded, const struct process *process,
			    const struct runtime_file *other, uint64_t other_header)
{
	const struct mapping *code =
		process && loaded->file ? space_find(&process->memory->space, loaded->code_start)
					: NULL;

	if (!code || code->file != loaded->file)
		return false;
	return loaded->known.is_program != other->is_program ? loaded->known.is_program
							     : loaded->header > other_header;
}

/* A runtime may map a part of its code a second time. That lacks the start of it. */
static void load(struct process_runtimes *own, const struct process *process,
		 const struct runtime_code *code, const struct runtime_file *known)
{
	const struct raw_runtime *linked = &known->build.capture;
	struct loaded_runtime *loaded = &own->each[known->language];
	uint64_t distance = linked->code_offset - code->offset;
	uint64_t header = code->start + distance - linked->code_address + known->header_address;

	if (distance >= code->size || (loaded->file == code->file && loaded->header == header) ||
	    keeps_its_place(loaded, process, known, header))
		return;
	unload(loaded);
	*loaded = (struct loaded_runtime){ file_ref(code->file), *known, header,
					   code->start,		 NULL,	 known->build.state };
}

/* Returns whether a candidate is being looked at. */
static bool settle(struct runtimes *runtimes, struct process_runtimes *own,
		   const struct process *process)
{
	struct file_cache *cache = runtimes->recognition.cache;
	bool is_looking = false;
	size_t kept = 0;

	for (size_t i = 0; i < own->candidates.n; i++) {
		struct runtime_code code = own->candidates.items[i];
		struct file_entry *entry = file_cache_find(cache, code.file);
		bool is_pending = false;
		const struct runtime_file *known =
			entry ? recognition_get(&runtimes->recognition, entry, &is_pending) : NULL;

		if (is_pending) {
			own->candidates.items[kept++] = code;
			is_looking |= entry->runtime.is_looking &&
				      !workers_lane_is_stalled(cache->workers, JOB_READ,
							       file_device(code.file));
			continue;
		}
		if (known)
			load(own, process, &code, known);
		file_unref(code.file);
		runtimes->has_news = true;
	}
	own->candidates.n = kept;
	return is_looking;
}

static int add_candidate(struct runtimes *runtimes, uint32_t pid, struct runtime_code code)
{
	struct process_runtimes *own = get_own(runtimes, pid);

	if (own && own->candidates.n == CANDIDATES_MAX)
		return 0;
	if (!own || array_push(&own->candidates, code) < 0)
		return -ENOMEM;
	file_ref(code.file);
	runtimes->has_news = true;
	return 0;
}

static int take_mapping(struct runtimes *runtimes, uint32_t pid, const struct mapping *mapping)
{
	if (!(mapping->perms & PERM_EXEC) || mapping->end - mapping->start < RUNTIME_CODE_MIN ||
	    !mapping->file || !mapping->file->id.version)
		return 0;

	const struct file_entry *entry = file_cache_get(runtimes->recognition.cache, mapping->file);
	if (!entry)
		return -ENOMEM;
	if (entry->runtime.is_known && !entry->runtime.file)
		return 0;
	return add_candidate(runtimes, pid,
			     (struct runtime_code){ mapping->file, mapping->start,
						    mapping->end - mapping->start,
						    mapping->offset });
}

static int inherit(struct runtimes *runtimes, uint32_t parent_pid, uint32_t pid)
{
	const struct process_runtimes *parent = idmap_get(&runtimes->by_pid, parent_pid);
	if (!parent)
		return 0;

	struct process_runtimes *own = get_own(runtimes, pid);
	int r = own ? 0 : -ENOMEM;

	for (enum language language = 0; r == 0 && language < LANGUAGE_COUNT; language++) {
		own->each[language] = parent->each[language];
		own->each[language].reader = NULL;
		file_ref(own->each[language].file);
	}
	for (size_t i = 0; r == 0 && i < parent->candidates.n; i++)
		r = add_candidate(runtimes, pid, parent->candidates.items[i]);
	return r;
}

int runtimes_observe(struct runtimes *runtimes, const struct model *model,
		     const struct event *event)
{
	if (event->type == EVENT_MAP) {
		struct mapping mapping = mapping_of_event(event);

		return take_mapping(runtimes, event->pid, &mapping);
	}

	bool is_birth = event->type == EVENT_FORK && event->fork.kind != FORK_THREAD;
	if (is_birth || event->type == EVENT_EXEC || !model_process(model, event->pid))
		process_runtimes_free(idmap_remove(&runtimes->by_pid, event->pid));
	return is_birth && event->fork.kind != FORK_FOUND
		       ? inherit(runtimes, event->fork.space_pid, event->pid)
		       : 0;
}

static int announce(struct runtimes *runtimes, const struct model *model,
		    const struct process_runtimes *own, uint64_t time, struct event_sink sink)
{
	const struct process *process = model_process(model, own->pid);
	int r = 0;

	for (enum language language = 0; process && r == 0 && language < LANGUAGE_COUNT;
	     language++) {
		const struct event_runtime *logged = &process->memory->runtimes[language];
		const struct loaded_runtime *loaded = &own->each[language];
		const char *version = loaded->known.build.version;

		if (!loaded->file || (logged->version && logged->state == loaded->state &&
				      strcmp(logged->version->bytes, version) == 0))
			continue;

		_cleanup_(text_unrefp) struct text *text =
			pool_text(runtimes->maker.pool, version, strlen(version));
		const struct event event = { time, own->pid, own->pid, EVENT_RUNTIME,
					     .runtime = { text, language, loaded->state } };
		r = text ? event_send(sink, &event) : -ENOMEM;
	}
	return r;
}

int runtimes_precede(struct runtimes *runtimes, const struct model *model,
		     const struct event *event, struct event_sink sink)
{
	struct process_runtimes *own = runtimes->has_news && event->type != EVENT_RUNTIME
					       ? idmap_get(&runtimes->by_pid, event->pid)
					       : NULL;

	if (!own)
		return 0;
	settle(runtimes, own, model_process(model, own->pid));
	return announce(runtimes, model, own, event->time, sink);
}

/* The processes of a log that is continued have had their map events. */
static int take_model(struct runtimes *runtimes, const struct model *model)
{
	const struct process *process;

	IDMAP_FOREACH(&model->processes, process)
		SPACE_FOREACH(&process->memory->space, mapping)
			if (take_mapping(runtimes, process->pid, mapping) < 0)
				return -ENOMEM;
	return 0;
}

static bool is_empty(const struct process_runtimes *own)
{
	for (enum language language = 0; language < LANGUAGE_COUNT; language++)
		if (own->each[language].file)
			return false;
	return own->candidates.n == 0;
}

static int sweep(struct runtimes *runtimes, const struct model *model, uint64_t time)
{
	ARRAY(uint32_t) needless = { 0 };
	struct process_runtimes *own;
	int r = 0;

	IDMAP_FOREACH(&runtimes->by_pid, own) {
		for (enum language language = 0; language < LANGUAGE_COUNT; language++)
			if (own->each[language].reader &&
			    !reader_tend(own->each[language].reader, time))
				reader_release(take_ptr(&own->each[language].reader));
		if (is_empty(own) || !model_process(model, own->pid))
			r = r ?: array_push(&needless, own->pid);
	}
	for (size_t i = 0; i < needless.n; i++)
		process_runtimes_free(idmap_remove(&runtimes->by_pid, needless.items[i]));
	free(needless.items);
	return r;
}

int runtimes_step(struct runtimes *runtimes, const struct model *model, uint64_t time,
		  struct event_sink sink)
{
	struct process_runtimes *own;
	bool is_looking = false;
	int r = runtimes->swept_at ? 0 : take_model(runtimes, model);

	if (r == 0 && (!runtimes->swept_at || time >= runtimes->swept_at + SWEEP_PAUSE)) {
		runtimes->swept_at = time;
		runtimes->has_news = true;
		r = sweep(runtimes, model, time);
	}
	if (!runtimes->has_news)
		return r;
	IDMAP_FOREACH(&runtimes->by_pid, own) {
		is_looking |= settle(runtimes, own, model_process(model, own->pid));
		r = r ?: announce(runtimes, model, own, time, sink);
	}
	runtimes->has_news = is_looking;
	return r;
}

static const struct raw_capture *capture_of(const struct unwinding *unwinding,
					    const struct loaded_runtime *loaded)
{
	uint64_t kind = loaded->known.build.capture.kind;
	const struct raw_capture *capture = unwinding->raw->captures[kind];
	struct recognition *recognition = &unwinding->runtimes->recognition;
	struct file_entry *entry = !capture && kind != CAPTURE_NONE && recognition->has_bpf
					   ? file_cache_find(recognition->cache, loaded->file)
					   : NULL;

	if (entry)
		recognition_repeat(recognition, entry);
	return capture;
}

static bool needs_reader(const struct process_runtimes *own, enum language language)
{
	return own->each[language].file && own->each[language].known.build.state == RUNTIME_READ &&
	       runtime_of(language)->walk;
}

/* So that nobody can keep every reader from the others. */
static void release_idlest_reader(struct runtimes *runtimes)
{
	uint64_t earliest = saturating_sub(clock_now(), READER_TURN);
	struct process_runtimes *own;
	struct reader **idlest = NULL;

	IDMAP_FOREACH(&runtimes->by_pid, own) {
		for (enum language language = 0; language < LANGUAGE_COUNT; language++) {
			struct reader **each = &own->each[language].reader;

			if (*each && reader_asked_at(*each) < earliest) {
				earliest = reader_asked_at(*each);
				idlest = each;
			}
		}
	}
	if (idlest)
		reader_release(take_ptr(idlest));
}

static int walk_runtime(struct unwinding *unwinding, enum language language,
			const struct unwind_point *point, struct language_run *ret)
{
	struct loaded_runtime *loaded = &unwinding->own->each[language];
	struct runtimes *runtimes = unwinding->runtimes;

	if (!needs_reader(unwinding->own, language) ||
	    (point->frame->kind == FRAME_FILE && point->frame->file != loaded->file))
		return 0;

	const struct reader_question question = { point,
						  capture_of(unwinding, loaded),
						  language,
						  unwinding->raw->time,
						  unwinding->may_wait,
						  unwinding->is_early };
	if (!loaded->reader && runtimes->readers.n == READERS_MAX)
		release_idlest_reader(runtimes);
	if (!loaded->reader)
		loaded->reader =
			reader_start(&runtimes->readers, unwinding->process,
				     (struct reader_order){ loaded->header,
							    loaded->known.fingerprint, language });

	int r = loaded->reader ? reader_walk(loaded->reader, &question, &runtimes->maker, ret) : 0;
	if (unwinding->is_early)
		return r;

	enum runtime_state state = loaded->reader ? reader_state(loaded->reader) : RUNTIME_TOO_MANY;
	/* An answer for a later part of the stack does not fill the hole. */
	unwinding->has_stalled[language] |= state == RUNTIME_STALLED;
	if (state == RUNTIME_READ && unwinding->has_stalled[language])
		state = RUNTIME_STALLED;
	runtimes->has_news |= state != loaded->state;
	loaded->state = state;
	return r;
}

static int walk(void *context, const struct unwind_point *point, struct language_run *ret)
{
	struct unwinding *unwinding = context;
	int r = 0;

	for (enum language language = 0; unwinding->own && r == 0 && language < LANGUAGE_COUNT;
	     language++)
		r = walk_runtime(unwinding, language, point, ret);
	return r;
}

static int splice_python(void *context, struct frame_list *list)
{
	struct unwinding *unwinding = context;
	const struct loaded_runtime *python =
		unwinding->own ? &unwinding->own->each[LANGUAGE_PYTHON] : NULL;
	const struct raw_capture *capture = unwinding->raw->captures[CAPTURE_PYTHON];
	struct interpreter_loop loop = { 0 };

	if (unwinding->is_early)
		return 0;
	if (python && python->file && python->state == RUNTIME_READ) {
		loop = (struct interpreter_loop){ python->file, python->known.build.loop_start,
						  python->known.build.loop_end };
		capture = capture_of(unwinding, python);
	}
	return capture ? python_frames_splice(capture, loop, &unwinding->runtimes->maker, list) : 0;
}

/* The kernel may have dropped the sample that it came with. A crash may be told from before its
 * handler. */
static bool is_capture_of(const struct raw_capture *capture, const struct raw_stack *raw)
{
	return raw->registers &&
	       (raw->is_of_crash ||
		(capture->pc == raw->registers[architecture.sample_pc] &&
		 capture->sp ==
			 raw->registers[architecture.sample_position[architecture.stack_pointer]]));
}

static int unwind_with_runtimes(struct unwinding unwinding, struct code_source source,
				struct stack **ret)
{
	struct runtimes *runtimes = unwinding.runtimes;
	struct raw_stack raw = *unwinding.raw;

	for (size_t kind = 0; kind < CAPTURE_KIND_COUNT; kind++)
		if (raw.captures[kind] && !is_capture_of(raw.captures[kind], &raw))
			raw.captures[kind] = NULL;
	unwinding.raw = &raw;
	unwinding.own = idmap_get(&runtimes->by_pid, unwinding.process->pid);
	if (unwinding.own && settle(runtimes, unwinding.own, unwinding.process) &&
	    unwinding.may_wait)
		return -EAGAIN;
	source.languages = &(struct language_source){ walk, splice_python, &unwinding };

	int r = unwind(source, runtimes->maker.pool, unwinding.process, &raw, unwinding.may_wait,
		       ret);
	frame_maker_release(&runtimes->maker);
	return r;
}

int runtimes_unwind(struct runtimes *runtimes, struct code_source source,
		    const struct process *process, const struct raw_stack *raw, bool may_wait,
		    struct stack **ret)
{
	return unwind_with_runtimes((struct unwinding){ runtimes, NULL, process, raw, may_wait },
				    source, ret);
}

bool runtimes_need_reader(const struct runtimes *runtimes, uint32_t pid)
{
	const struct process_runtimes *own = idmap_get(&runtimes->by_pid, pid);

	for (enum language language = 0; own && language < LANGUAGE_COUNT; language++)
		if (needs_reader(own, language))
			return true;
	return pid == 0 && runtimes->by_pid.n > 0;
}

int runtimes_read_early(struct runtimes *runtimes, struct code_source source,
			const struct process *process, const struct raw_stack *raw)
{
	_cleanup_(stack_unrefp) struct stack *stack = NULL;

	int r = unwind_with_runtimes((struct unwinding){ runtimes, NULL, process, raw, true, true },
				     source, &stack);
	return r == -EAGAIN ? 0 : r;
}
