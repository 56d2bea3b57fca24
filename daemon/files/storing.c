/*
 * The file cache's long job: hashing a file, and putting its symbols into the store. A file has at
 * most one such job at a time. It is hashed only once; later jobs mark its symbols as in use, or
 * store them again if they have been trimmed away. Nothing is kept of a file that changed while it
 * was read.
 */
#include <assert.h>
#include <string.h>

#include "files/debug-roots.h"
#include "files/file-cache.h"
#include "symbols/elf-dynamic.h"
#include "symbols/extract.h"
#include "util/say.h"

#define STORE_INTERVAL_MIN MINUTE

/* What the store has no room for, or has pushed out once, is not offered again at once. */
#define STORE_RETRY_INTERVAL (10 * MINUTE)

/* Files that take seconds share a lane of their own, so that the many small ones can pass. */
#define LARGE_FILE_SIZE (64 * MIB)

struct store_job {
	struct job job;
	struct file_cache *cache;
	struct file_entry *entry;
	struct store *store;
	struct file_locator locator;

	struct object object;
	bool had_object, has_object, was_missing;
	uint64_t size;
	char *soname;
	int store_error;
};

struct extraction {
	const struct worker *worker;
	const struct store_job *job;
	struct content content;
	struct debug_file debug;
	struct entry_output output;
};

static int write_unless_stopping(void *context, const void *data, size_t size)
{
	const struct extraction *extraction = context;

	if (worker_is_stopping(extraction->worker))
		return -ECANCELED;
	return extraction->output.write(extraction->output.context, data, size);
}

static int produce_entry(void *context, struct entry_output output)
{
	struct extraction *extraction = context;

	extraction->output = output;
	int r = extract_elf(&extraction->content.elf, &extraction->debug, &extraction->job->object,
			    (struct entry_output){ write_unless_stopping, extraction });
	return content_is_unchanged(&extraction->content) ? r : -ESTALE;
}

static int store_entry(struct store_job *job, struct extraction *extraction)
{
	const struct elf_file *elf = &extraction->content.elf;
	enum store_holding holding = store_holding(job->store, &job->object);

	if (holding != STORE_HAS_ALL && !extract_is_self_contained(elf))
		debug_roots_find_file(extraction->worker, &job->locator, elf, &extraction->debug);
	if (holding != STORE_HAS_NOTHING && !extraction->debug.is_open &&
	    store_touch(job->store, &job->object) == 0)
		return 0;
	return store_add(job->store, &job->object, produce_entry, extraction);
}

static bool read_object(struct store_job *job, const struct extraction *extraction)
{
	const struct content *content = &extraction->content;
	char soname[NAME_MAX + 1];

	if (content_hash(extraction->worker, content, job->object.hash) < 0)
		return false;
	memcpy(job->object.build_id, content->elf.build_id, BUILD_ID_SIZE_MAX);
	job->object.build_id_size = content->elf.build_id_size;
	job->size = content->size;
	if (elf_file_soname(&content->elf, soname))
		job->soname = strdup(soname);
	return true;
}

static void run_store(struct job *base, const struct worker *worker)
{
	struct store_job *job = (struct store_job *)base;
	struct extraction extraction = { .worker = worker, .job = job };

	if (job->had_object && store_touch(job->store, &job->object) == 0)
		return;
	job->was_missing = job->had_object;
	if (content_open(worker, &job->locator, &extraction.content) < 0)
		return;
	job->has_object = job->had_object || read_object(job, &extraction);
	if (job->has_object)
		job->store_error = store_entry(job, &extraction);
	debug_file_done(&extraction.debug);
	content_done(&extraction.content);
}

void file_cache_warn_once(struct file_cache *cache, const char *name, int error)
{
	/* These two mean that the file changed while it was read. */
	if (error == 0 || error == -ESTALE || error == -ENOEXEC || cache->has_warned)
		return;
	cache->has_warned = true;
	say_warning("cannot keep the symbols of %s, and maybe of others: %s", name,
		    error == -EFBIG ? "they need over a quarter of --max-size; raise that"
				    : strerror(-error));
}

static int finish_store(struct job *base)
{
	struct store_job *job = (struct store_job *)base;
	struct file_entry *entry = job->entry;
	uint64_t pause = STORE_INTERVAL_MIN;

	if (job->was_missing || job->store_error == -EFBIG)
		pause = STORE_RETRY_INTERVAL;
	if (!job->had_object && !job->has_object)
		pause = 0;
	entry->store_not_before = clock_now() + pause;
	entry->is_storing = false;
	file_cache_warn_once(job->cache, entry->file->path->bytes, job->store_error);
	if (job->had_object || !job->has_object)
		return 0;

	job->object.replaced_at = entry->object.replaced_at;
	entry->object = job->object;
	entry->size = job->size;
	entry->soname = take_ptr(&job->soname);
	entry->has_object = true;
	return file_cache_announce(job->cache, entry);
}

static void free_store(struct job *base)
{
	struct store_job *job = (struct store_job *)base;

	assert(job->entry->jobs > 0);
	job->entry->jobs--;
	file_locator_done(&job->locator);
	free(job->soname);
	free(job);
}

int file_cache_store(struct file_cache *cache, struct file_entry *entry)
{
	static const struct job_type type = { JOB_STORE, run_store, finish_store, free_store };

	if (entry->is_storing || clock_now() < entry->store_not_before)
		return 0;

	struct store_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct store_job){
		.job.type = &type,
		.cache = cache,
		.entry = entry,
		.store = cache->store,
		.locator = file_cache_locator(cache, entry),
		.object = entry->object,
		.had_object = entry->has_object,
	};
	entry->jobs++;
	int r = workers_submit(cache->workers, &job->job,
			       entry->size < LARGE_FILE_SIZE ? file_device(entry->file)
							     : DEVICE_OF_LARGE_FILES);
	entry->is_storing = r == 0;
	return r;
}

struct trim_job {
	struct job job;
	struct store *store;
};

static void run_trim(struct job *job, const struct worker *worker _unused_)
{
	store_trim(((struct trim_job *)job)->store);
}

static void free_trim(struct job *job)
{
	free(job);
}

int file_cache_trim_store(struct file_cache *cache)
{
	static const struct job_type type = { JOB_STORE, run_trim, NULL, free_trim };

	struct trim_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct trim_job){ { .type = &type }, cache->store };
	return workers_submit(cache->workers, &job->job, DEVICE_OF_STORE);
}
