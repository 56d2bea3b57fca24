#include "unwind/table-cache.h"

#include <assert.h>

#include "files/debug-roots.h"
#include "symbols/extract.h"
#include "unwind/table.h"

/* A table that was dropped while in use, or could not be loaded, rests for this long. */
#define RELOAD_PAUSE (5 * SECOND)
#define IDLE_TIME_MAX (10 * MINUTE)
#define SCAN_TIME_DIVISOR 100

struct table_job {
	struct job job;
	struct tables *tables;
	struct file_entry *entry;
	struct file_locator locator;
	bool is_retry;

	struct unwind_table *table;
	int error;
};

void tables_done(struct tables *tables)
{
	for (size_t i = 0; i < tables->loaded.n; i++)
		unwind_table_free(tables->loaded.items[i]->table.table);
	free(tables->loaded.items);
	free(tables->retrying.items);
}

static void run_load(struct job *base, const struct worker *worker)
{
	_cleanup_(content_done) struct content content = { 0 };
	_cleanup_(debug_file_done) struct debug_file debug = { 0 };
	struct table_job *job = (struct table_job *)base;

	job->error = content_open(worker, &job->locator, &content);
	if (job->error < 0)
		return;
	if (!extract_is_self_contained(&content.elf))
		debug_roots_find_file(worker, &job->locator, &content.elf, &debug);
	job->error = unwind_table_load(&content.elf, &debug, &job->table);
	if (job->error == 0 && !content_is_unchanged(&content))
		job->error = -ESTALE;
}

static int finish_load(struct job *base)
{
	struct table_job *job = (struct table_job *)base;
	struct tables *tables = job->tables;
	struct file_entry *entry = job->entry;

	/* The process that was tried may be gone, while another still has the file. */
	if (job->error == -ESTALE && !job->is_retry && array_push(&tables->retrying, entry) == 0) {
		entry->jobs++;
		return 0;
	}
	entry->table.loading = false;
	if (job->error < 0) {
		bool is_final = job->error == -ENODATA || job->error == -EFBIG;

		entry->table.not_before = is_final ? UINT64_MAX : clock_now() + RELOAD_PAUSE;
		return 0;
	}
	assert(!entry->table.table);
	if (array_push(&tables->loaded, entry) < 0)
		return -ENOMEM;
	entry->table.table = take_ptr(&job->table);
	entry->table.last_use = clock_now();
	return 0;
}

static void free_load(struct job *base)
{
	struct table_job *job = (struct table_job *)base;

	job->entry->jobs--;
	file_locator_done(&job->locator);
	unwind_table_free(job->table);
	free(job);
}

static void start_load(struct tables *tables, struct file_entry *entry, bool is_retry)
{
	static const struct job_type type = { JOB_READ, run_load, finish_load, free_load };

	struct table_job *job = malloc(sizeof(*job));
	entry->table.loading = false;
	if (!job)
		return;
	*job = (struct table_job){
		.job.type = &type,
		.tables = tables,
		.entry = entry,
		.locator = file_cache_locator(tables->cache, entry),
		.is_retry = is_retry,
	};
	entry->jobs++;
	entry->table.loading =
		workers_submit(tables->cache->workers, &job->job, file_device(entry->file)) == 0;
}

struct unwind_table *tables_get(struct tables *tables, struct file_entry *entry, bool *ret_pending)
{
	struct entry_table *slot = &entry->table;

	if (!slot->table && !slot->loading && tables->now >= slot->not_before)
		start_load(tables, entry, false);
	slot->last_use = tables->now;
	*ret_pending = slot->loading && !workers_lane_is_stalled(tables->cache->workers, JOB_READ,
								 file_device(entry->file));
	return slot->table;
}

void tables_drop(struct tables *tables, struct file_entry *entry)
{
	for (size_t i = 0; i < tables->loaded.n; i++)
		if (tables->loaded.items[i] == entry)
			tables->loaded.items[i] = tables->loaded.items[--tables->loaded.n];
	unwind_table_free(take_ptr(&entry->table.table));
}

/* Returns the table that should go next, or NULL. */
static struct file_entry *choose_victim(const struct tables *tables)
{
	struct file_entry *oldest = NULL;
	size_t total = 0, largest = 0;

	for (size_t i = 0; i < tables->loaded.n; i++) {
		struct file_entry *entry = tables->loaded.items[i];
		size_t size = unwind_table_size(entry->table.table);

		total += size;
		largest = MAX(largest, size);
		if (!oldest || entry->table.last_use < oldest->table.last_use)
			oldest = entry;
	}
	if (oldest && total - largest <= TABLES_CACHE_SIZE &&
	    tables->now < oldest->table.last_use + IDLE_TIME_MAX)
		return NULL;
	return oldest;
}

int tables_step(struct tables *tables, const struct model *model)
{
	tables->now = clock_now();
	for (struct file_entry *entry; (entry = choose_victim(tables));) {
		entry->table.not_before = entry->table.last_use + RELOAD_PAUSE;
		tables_drop(tables, entry);
	}

	while (tables->retrying.n > 0) {
		struct file_entry *entry = tables->retrying.items[--tables->retrying.n];

		entry->jobs--;
		if (file_cache_mapping_is_gone(model, entry) &&
		    file_cache_scan_throttled(tables->cache, model, SCAN_TIME_DIVISOR) < 0)
			return -ENOMEM;
		start_load(tables, entry, true);
	}
	return 0;
}
