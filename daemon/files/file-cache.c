#include "files/file-cache.h"

#include <assert.h>
#include <string.h>

/* Long enough for the samples of a short-lived process to have their turn. */
#define HOLD_TIME SECOND

static void file_entry_free(struct file_entry *entry)
{
	handle_unref(entry->handle);
	file_unref(entry->file);
	free(entry->soname);
	free(entry->runtime.file);
	free(entry);
}

void file_cache_done(struct file_cache *cache)
{
	struct file_entry *entry;

	IDMAP_FOREACH(&cache->by_file, entry)
		file_entry_free(entry);
	idmap_done(&cache->by_file);
	free(cache->holding.items);
	free(cache->due.items);
}

struct file_entry *file_cache_get(struct file_cache *cache, struct file *file)
{
	struct file_entry *entry = file_cache_find(cache, file);
	if (entry)
		return entry;

	entry = calloc(1, sizeof(*entry));
	if (!entry || idmap_put(&cache->by_file, (uintptr_t)file, entry) < 0) {
		free(entry);
		return NULL;
	}
	entry->file = file_ref(file);
	if (file->object) /* From before a restart. */
		entry->object.replaced_at = file->object->replaced_at;
	return entry;
}

int file_cache_note_use(struct file_cache *cache, struct file_entry *entry,
			const struct mapping_ref *mapping, struct handle *handle)
{
	if (!entry->is_wanted) /* From then on, map events keep it up to date. */
		entry->mapping = *mapping;
	entry->last_use = MAX(entry->last_use, mapping->time);
	if (handle && !entry->handle) {
		if (array_push(&cache->holding, entry) < 0)
			return -ENOMEM;
		entry->handle = handle_ref(handle);
	}
	return file_cache_store(cache, entry);
}

int file_cache_announce(struct file_cache *cache, struct file_entry *entry)
{
	if (entry->is_due || !entry->is_wanted || !entry->has_object)
		return 0;
	if (array_push(&cache->due, entry) < 0)
		return -ENOMEM;
	entry->is_due = true;
	return 0;
}

int file_cache_want(struct file_cache *cache, struct file_entry *entry)
{
	if (entry->is_wanted)
		return 0;
	entry->is_wanted = true;
	return entry->has_object ? file_cache_announce(cache, entry)
				 : file_cache_store(cache, entry);
}

static bool mapping_exists(const struct model *model, const struct file_entry *entry)
{
	const struct thread *thread = model_thread(model, entry->mapping.tid);
	const struct mapping *mapping =
		thread ? space_find(&thread->process->memory->space, entry->mapping.start) : NULL;

	return mapping && mapping->file == entry->file;
}

static int note_mapping(struct file_cache *cache, const struct model *model,
			const struct process *process, const struct mapping *line)
{
	struct file_entry *entry = file_cache_get(cache, line->file);
	if (!entry)
		return -ENOMEM;
	entry->last_use = MAX(entry->last_use, line->born);
	/* Its path could not be followed while no process lent its root. */
	if (!entry->mapping.pid && !entry->in_host_root && !entry->path.watch)
		entry->path.check_at = 0;
	if (!mapping_exists(model, entry))
		entry->mapping = (struct mapping_ref){
			.start = line->start,
			.end = line->end,
			.pid = process->pid,
			.tid = process_living_thread(process),
		};

	struct device_users *users = file_cache_device_users(cache, line->file);
	if (!model_thread(model, users->oldest))
		users->oldest = process_living_thread(process);
	return file_cache_want(cache, entry);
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

int file_cache_scan(struct file_cache *cache, const struct model *model)
{
	uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
	const struct process *process;
	struct file_entry *entry;

	IDMAP_FOREACH(&cache->by_file, entry)
		if (!mapping_exists(model, entry))
			entry->mapping = (struct mapping_ref){ 0 };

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
	cache->scanned_at = clock_now();
	cache->scan_cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
	return 0;
}

int file_cache_scan_throttled(struct file_cache *cache, const struct model *model, unsigned divisor)
{
	if (clock_now() < cache->scanned_at + divisor * cache->scan_cost)
		return 0;
	return file_cache_scan(cache, model);
}

bool file_cache_mapping_is_gone(const struct model *model, const struct file_entry *entry)
{
	return entry->mapping.pid && !mapping_exists(model, entry);
}

struct file_locator file_cache_locator(struct file_cache *cache, const struct file_entry *entry)
{
	return (struct file_locator){
		.file = file_ref(entry->file),
		.handle = handle_ref(entry->handle),
		.mapping = entry->mapping,
		.users = file_cache_device_users(cache, entry->file),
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
		struct file_entry *entry = cache->due.items[i];
		struct event event = {
			.type = EVENT_OBJECT,
			.time = time,
			.object = { entry->file, &entry->object },
		};

		entry->is_due = false;
		if (r == 0 && !objects_equal(entry->file->object, &entry->object))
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
		struct file_entry *entry = cache->holding.items[i];

		if (time < entry->last_use + HOLD_TIME)
			cache->holding.items[kept++] = entry;
		else
			handle_unref(take_ptr(&entry->handle));
	}
	cache->holding.n = kept;
}

static int refresh_store(struct file_cache *cache, const struct model *model)
{
	struct file_entry *entry;

	int r = file_cache_scan(cache, model);
	IDMAP_FOREACH(&cache->by_file, entry)
		if (r == 0 && entry->mapping.pid)
			r = file_cache_store(cache, entry);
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

bool file_cache_is_full(const struct file_cache *cache)
{
	return cache->by_file.n > MAX(cache->full_at, FILE_CACHE_FILES_MAX);
}

static int compare_use(const void *a, const void *b)
{
	const struct file_entry *x = *(struct file_entry *const *)a,
				*y = *(struct file_entry *const *)b;

	return COMPARE(x->last_use, y->last_use);
}

int file_cache_evict(struct file_cache *cache, const struct model *model,
		     void (*on_evict)(void *context, struct file_entry *entry), void *context)
{
	const size_t slack = FILE_CACHE_FILES_MAX / 4;
	struct file_entry *entry;
	size_t n = 0;

	int r = file_cache_scan(cache, model);
	if (r < 0)
		return r;
	_cleanup_free_ struct file_entry **idle =
		calloc(cache->by_file.n, sizeof(struct file_entry *));
	if (!idle)
		return -ENOMEM;
	IDMAP_FOREACH(&cache->by_file, entry)
		if (!entry->mapping.pid && !entry->jobs && !entry->handle && !entry->is_due)
			idle[n++] = entry;
	qsort(idle, n, sizeof(struct file_entry *), compare_use);

	for (size_t i = 0; i < n && cache->by_file.n > FILE_CACHE_FILES_MAX - slack; i++) {
		assert(!idle[i]->is_storing && !idle[i]->path.checking);
		on_evict(context, idle[i]);
		idmap_remove(&cache->by_file, (uintptr_t)idle[i]->file);
		file_entry_free(idle[i]);
	}
	cache->full_at = cache->by_file.n + slack;
	return 0;
}
