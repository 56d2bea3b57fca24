#include "files/file-cache.h"

#include <string.h>

/* Long enough for the samples of a short-lived process to have their turn. */
#define HOLD_TIME SECOND

static void known_free(struct file_entry *known)
{
	handle_unref(known->handle);
	file_unref(known->file);
	free(known->soname);
	free(known);
}

void file_cache_done(struct file_cache *cache)
{
	struct file_entry *known;

	IDMAP_FOREACH(&cache->by_file, known)
		known_free(known);
	idmap_done(&cache->by_file);
	free(cache->holding.items);
	free(cache->due.items);
}

struct file_entry *file_cache_get(struct file_cache *cache, struct file *file)
{
	struct file_entry *known = file_cache_find(cache, file);
	if (known)
		return known;

	known = calloc(1, sizeof(*known));
	if (!known || idmap_put(&cache->by_file, (uintptr_t)file, known) < 0) {
		free(known);
		return NULL;
	}
	known->file = file_ref(file);
	if (file->object) /* From before a restart. */
		known->object.replaced_at = file->object->replaced_at;
	return known;
}

int file_cache_note_use(struct file_cache *cache, struct file_entry *known,
			const struct mapping_ref *witness, struct handle *handle)
{
	if (!known->is_wanted) /* From then on, map events keep it up to date. */
		known->witness = *witness;
	known->last_use = MAX(known->last_use, witness->time);
	if (handle && !known->handle) {
		if (array_push(&cache->holding, known) < 0)
			return -ENOMEM;
		known->handle = handle_ref(handle);
	}
	return file_cache_store(cache, known);
}

int file_cache_announce(struct file_cache *cache, struct file_entry *known)
{
	if (known->is_due || !known->is_wanted || !known->has_object)
		return 0;
	if (array_push(&cache->due, known) < 0)
		return -ENOMEM;
	known->is_due = true;
	return 0;
}

int file_cache_want(struct file_cache *cache, struct file_entry *known)
{
	if (known->is_wanted)
		return 0;
	known->is_wanted = true;
	return known->has_object ? file_cache_announce(cache, known)
				 : file_cache_store(cache, known);
}

static bool witness_holds(const struct model *model, const struct file_entry *known)
{
	const struct thread *thread = model_thread(model, known->witness.tid);
	const struct mapping *mapping =
		thread ? space_find(&thread->process->memory->space, known->witness.start) : NULL;

	return mapping && mapping->file == known->file;
}

static int note_mapping(struct file_cache *cache, const struct model *model,
			const struct process *process, const struct mapping *line)
{
	struct file_entry *known = file_cache_get(cache, line->file);
	if (!known)
		return -ENOMEM;
	known->last_use = MAX(known->last_use, line->born);
	/* Its path could not be followed while no process lent its root. */
	if (!known->witness.pid && !known->in_host_root && !known->path.watch)
		known->path.check_at = 0;
	if (!witness_holds(model, known))
		known->witness = (struct mapping_ref){
			.start = line->start,
			.end = line->end,
			.pid = process->pid,
			.tid = process_living_thread(process),
		};

	struct residents *residents = file_cache_residents(cache, line->file);
	if (!model_thread(model, residents->oldest))
		residents->oldest = process_living_thread(process);
	return file_cache_want(cache, known);
}

int file_cache_observe_map(struct file_cache *cache, const struct model *model,
			   const struct event *event)
{
	const struct process *process = model_process(model, event->pid);
	const struct mapping line = {
		.start = event->map.start,
		.end = event->map.end,
		.file = event->map.file,
		.born = event->time,
	};

	return process ? note_mapping(cache, model, process, &line) : 0;
}

int file_cache_survey(struct file_cache *cache, const struct model *model)
{
	uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
	const struct process *process;
	struct file_entry *known;

	IDMAP_FOREACH(&cache->by_file, known)
		if (!witness_holds(model, known))
			known->witness = (struct mapping_ref){ 0 };

	IDMAP_FOREACH(&model->processes, process) {
		struct mapping line = { 0 };

		while (space_next_line(&process->memory->space, line.end, &line)) {
			if (!line.file || !line.file->id.version)
				continue;
			int r = note_mapping(cache, model, process, &line);
			if (r < 0)
				return r;
		}
	}
	cache->surveyed_at = clock_now();
	cache->survey_cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
	return 0;
}

int file_cache_survey_if_rested(struct file_cache *cache, const struct model *model, unsigned parts)
{
	if (clock_now() < cache->surveyed_at + parts * cache->survey_cost)
		return 0;
	return file_cache_survey(cache, model);
}

bool file_cache_witness_is_gone(const struct model *model, const struct file_entry *known)
{
	return known->witness.pid && !witness_holds(model, known);
}

struct file_locator file_cache_whereabouts(struct file_cache *cache, const struct file_entry *known)
{
	return (struct file_locator){
		.file = file_ref(known->file),
		.handle = handle_ref(known->handle),
		.witness = known->witness,
		.residents = file_cache_residents(cache, known->file),
	};
}

static bool objects_equal(const struct object *a, const struct object *b)
{
	return a && a->replaced_at == b->replaced_at &&
	       memcmp(a->hash, b->hash, CONTENT_HASH_SIZE) == 0;
}

static int send_objects(struct file_cache *cache, uint64_t time, struct event_sink sink)
{
	int r = 0;

	for (size_t i = 0; i < cache->due.n; i++) {
		struct file_entry *known = cache->due.items[i];
		struct event event = {
			.type = EVENT_OBJECT,
			.time = time,
			.object = { known->file, &known->object },
		};

		known->is_due = false;
		if (r == 0 && !objects_equal(known->file->object, &known->object))
			r = event_send(sink, &event);
	}
	cache->due.n = 0;
	return r;
}

/* An open file keeps its file system from being unmounted, and its blocks from being freed. */
static void release_handles(struct file_cache *cache, uint64_t time)
{
	size_t kept = 0;

	for (size_t i = 0; i < cache->holding.n; i++) {
		struct file_entry *known = cache->holding.items[i];

		if (time < known->last_use + HOLD_TIME)
			cache->holding.items[kept++] = known;
		else
			handle_unref(take_ptr(&known->handle));
	}
	cache->holding.n = kept;
}

static int refresh_store(struct file_cache *cache, const struct model *model)
{
	struct file_entry *known;

	int r = file_cache_survey(cache, model);
	IDMAP_FOREACH(&cache->by_file, known)
		if (r == 0 && known->witness.pid)
			r = file_cache_store(cache, known);
	return r < 0 ? r : file_cache_trim_store(cache);
}

int file_cache_step(struct file_cache *cache, const struct model *model, uint64_t time,
		    struct event_sink sink)
{
	int r = 0;

	release_handles(cache, time);
	if (!cache->refreshed_at || time >= cache->refreshed_at + STORE_REFRESH_INTERVAL) {
		cache->refreshed_at = time;
		r = refresh_store(cache, model);
	}
	return r < 0 ? r : send_objects(cache, time, sink);
}

bool file_cache_is_crowded(const struct file_cache *cache)
{
	return cache->by_file.n > MAX(cache->crowded_at, FILE_CACHE_FILES_MAX);
}

static int compare_use(const void *a, const void *b)
{
	const struct file_entry *x = *(struct file_entry *const *)a,
				*y = *(struct file_entry *const *)b;

	return COMPARE(x->last_use, y->last_use);
}

int file_cache_forget(struct file_cache *cache, const struct model *model,
		      void (*on_forget)(void *context, struct file_entry *known), void *context)
{
	const size_t slack = FILE_CACHE_FILES_MAX / 4;
	struct file_entry *known;
	size_t n = 0;

	int r = file_cache_survey(cache, model);
	if (r < 0)
		return r;
	_cleanup_free_ struct file_entry **idle =
		calloc(cache->by_file.n, sizeof(struct file_entry *));
	if (!idle)
		return -ENOMEM;
	IDMAP_FOREACH(&cache->by_file, known)
		if (!known->witness.pid && !known->jobs && !known->handle && !known->is_due)
			idle[n++] = known;
	qsort(idle, n, sizeof(struct file_entry *), compare_use);

	for (size_t i = 0; i < n && cache->by_file.n > FILE_CACHE_FILES_MAX - slack; i++) {
		on_forget(context, idle[i]);
		idmap_remove(&cache->by_file, (uintptr_t)idle[i]->file);
		known_free(idle[i]);
	}
	cache->crowded_at = cache->by_file.n + slack;
	return 0;
}
