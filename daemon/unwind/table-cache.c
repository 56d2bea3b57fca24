#include "unwind/table-cache.h"

#include "unwind/table.h"

/* A table that was dropped while in use, or could not be loaded, rests for this long. */
#define RELOAD_PAUSE (5 * SECOND)
#define IDLE_TIME_MAX (10 * MINUTE)
#define SURVEY_PARTS 100

struct table_job {
	struct job job;
	struct tables *tables;
	struct file_entry *known;
	struct file_locator where;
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
	struct table_job *job = (struct table_job *)base;

	job->error = content_open(worker, &job->where, &content);
	if (job->error == 0)
		job->error = unwind_table_load(content.fd, &job->table);
	if (job->error == 0 && !content_is_unchanged(&content))
		job->error = -ESTALE;
}

static int finish_load(struct job *base)
{
	struct table_job *job = (struct table_job *)base;
	struct tables *tables = job->tables;
	struct file_entry *known = job->known;

	/* The process that was tried may be gone, while another still has the file. */
	if (job->error == -ESTALE && !job->is_retry && array_push(&tables->retrying, known) == 0) {
		known->jobs++;
		return 0;
	}
	known->table.loading = false;
	if (job->error < 0) {
		bool is_final = job->error == -ENODATA || job->error == -EFBIG;

		known->table.not_before = is_final ? UINT64_MAX : clock_now() + RELOAD_PAUSE;
		return 0;
	}
	if (array_push(&tables->loaded, known) < 0)
		return -ENOMEM;
	known->table.table = take_ptr(&job->table);
	known->table.last_use = clock_now();
	return 0;
}

static void free_load(struct job *base)
{
	struct table_job *job = (struct table_job *)base;

	job->known->jobs--;
	whereabouts_done(&job->where);
	unwind_table_free(job->table);
	free(job);
}

static void start_load(struct tables *tables, struct file_entry *known, bool is_retry)
{
	static const struct job_type type = { JOB_READ, run_load, finish_load, free_load };

	struct table_job *job = malloc(sizeof(*job));
	known->table.loading = false;
	if (!job)
		return;
	*job = (struct table_job){
		.job.type = &type,
		.tables = tables,
		.known = known,
		.where = file_cache_whereabouts(tables->cache, known),
		.is_retry = is_retry,
	};
	known->jobs++;
	known->table.loading =
		workers_submit(tables->cache->workers, &job->job, file_device(known->file)) == 0;
}

struct unwind_table *tables_get(struct tables *tables, struct file_entry *known, bool *ret_pending)
{
	struct entry_table *slot = &known->table;

	if (!slot->table && !slot->loading && tables->now >= slot->not_before)
		start_load(tables, known, false);
	slot->last_use = tables->now;
	*ret_pending = slot->loading && !workers_lane_is_stalled(tables->cache->workers, JOB_READ,
								 file_device(known->file));
	return slot->table;
}

void tables_drop(struct tables *tables, struct file_entry *known)
{
	for (size_t i = 0; i < tables->loaded.n; i++)
		if (tables->loaded.items[i] == known)
			tables->loaded.items[i] = tables->loaded.items[--tables->loaded.n];
	unwind_table_free(take_ptr(&known->table.table));
}

/* Returns the table that should go next, or NULL. */
static struct file_entry *choose_victim(const struct tables *tables)
{
	struct file_entry *oldest = NULL;
	size_t total = 0, largest = 0;

	for (size_t i = 0; i < tables->loaded.n; i++) {
		struct file_entry *known = tables->loaded.items[i];
		size_t size = unwind_table_size(known->table.table);

		total += size;
		largest = MAX(largest, size);
		if (!oldest || known->table.last_use < oldest->table.last_use)
			oldest = known;
	}
	if (oldest && total - largest <= TABLES_CACHE_SIZE &&
	    tables->now < oldest->table.last_use + IDLE_TIME_MAX)
		return NULL;
	return oldest;
}

int tables_step(struct tables *tables, const struct model *model)
{
	tables->now = clock_now();
	for (struct file_entry *known; (known = choose_victim(tables));) {
		known->table.not_before = known->table.last_use + RELOAD_PAUSE;
		tables_drop(tables, known);
	}

	while (tables->retrying.n > 0) {
		struct file_entry *known = tables->retrying.items[--tables->retrying.n];

		known->jobs--;
		if (file_cache_witness_is_gone(model, known) &&
		    file_cache_survey_if_rested(tables->cache, model, SURVEY_PARTS) < 0)
			return -ENOMEM;
		start_load(tables, known, true);
	}
	return 0;
}
