#include "files/lines.h"

#include <string.h>

#include "files/debug-roots.h"
#include "symbols/line-store.h"
#include "util/say.h"

/* Half a percent of a core. Last batches may run twice as far ahead of that as others. */
#define CPU_TIME_DIVISOR 200
#define ADVANCE_MAX (10 * MINUTE)

#define PAUSE_MIN (200 * MSEC)
#define PAUSE_MAX (5 * MINUTE)

/* A distribution's debug file is costly to unpack, and is not likely to go away soon. */
#define DEBUG_FILE_PAUSE (30 * SECOND)

#define SCAN_INTERVAL (500 * MSEC)
#define SCAN_TIME_DIVISOR 1000

/* How long a file without lines is left alone, and a frame counts as stored. */
#define MEMORY_TIME HOUR

#define NOTED_MAX 65536
#define BATCH_MAX 16384 /* More addresses wait for their next sample. */

/* Marks a distance in the image, as opposed to an offset in the file. */
#define IN_IMAGE (UINT64_C(1) << 63)

struct lines_job {
	struct job job;
	struct lines *lines;
	struct file_entry *entry;
	struct store *store;
	struct file_locator locator;
	struct object object;
	uint64_t *positions;
	size_t n;
	struct handle *new_handle; /* May be NULL. */
	bool may_be_put_off;

	bool was_reached, has_source, is_put_off;
	uint64_t cpu_time;
	int error;
};

static void deactivate(struct file_entry *entry)
{
	struct entry_lines *state = &entry->lines;

	handle_unref(take_ptr(&state->handle));
	free(take_ptr(&state->positions.items));
	state->positions.n = state->positions.capacity = 0;
	state->is_active = false;
	entry->jobs--;
}

void lines_done(struct lines *lines)
{
	for (size_t i = 0; i < lines->active.n; i++)
		deactivate(lines->active.items[i]);
	free(lines->active.items);
	idmap_done(&lines->noted);
}

int lines_note(struct lines *lines, struct file_entry *entry, const struct frame *frame)
{
	struct entry_lines *state = &entry->lines;
	uint64_t position = frame->address | (frame->kind == FRAME_INFERRED ? IN_IMAGE : 0);
	uint64_t key = position ^ entry->file->pooled.hash;

	if (state->lacks_since > lines->noted_since || state->positions.n >= BATCH_MAX ||
	    idmap_get(&lines->noted, key))
		return 0;
	if (lines->noted.n == NOTED_MAX)
		idmap_done(&lines->noted);
	if (!state->is_active) {
		if (array_push(&lines->active, entry) < 0)
			return -ENOMEM;
		state->is_active = true;
		entry->jobs++;
	}
	if (!state->handle)
		state->handle = handle_ref(entry->handle);
	if (state->positions.n == 0)
		state->due_at = MAX(state->due_at, clock_now() + PAUSE_MIN);
	return array_push(&state->positions, position) ?: idmap_put(&lines->noted, key, entry);
}

static void turn_into_addresses(struct lines_job *job, const struct layout *layout)
{
	size_t n = 0;

	for (size_t i = 0; i < job->n; i++) {
		uint64_t position = job->positions[i];

		if (position & IN_IMAGE)
			job->positions[n++] = layout->base + (position & ~IN_IMAGE);
		else
			n += layout_address(layout, position, &job->positions[n]);
	}
	job->n = n;
	sort_items(job->positions, n, sizeof(uint64_t), compare_u64);
}

static void run_lines(struct job *base, const struct worker *worker)
{
	_cleanup_(content_done) struct content content = { 0 };
	_cleanup_(line_source_done) struct line_source source = { 0 };
	struct lines_job *job = (struct lines_job *)base;
	struct confinement confinement = { LINE_READER_MEMORY, LINE_READER_SECONDS,
					   .is_cancelled = worker_cancels, .context = worker };
	uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);

	job->was_reached = content_open(worker, &job->locator, &content) == 0;
	job->has_source = job->was_reached &&
			  debug_roots_find_lines(worker, &job->locator, &content.elf, &source);
	if (!job->has_source)
		return;
	job->is_put_off = job->may_be_put_off && source.is_separate;
	if (!job->is_put_off) {
		turn_into_addresses(job, &content.elf.layout);
		job->error = line_store_add(job->store, &job->object, &source, &confinement,
					    job->positions, job->n);
	}
	job->cpu_time = confinement.cpu_time + clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
	if (job->new_handle && content.owns_fd) {
		job->new_handle->fd = content.fd;
		content.owns_fd = false;
	}
}

static void warn_once(struct lines *lines, const struct file *file, int error)
{
	if (error == 0 || error == -ESTALE || error == -ECANCELED || lines->has_warned)
		return;
	lines->has_warned = true;
	say_warning(
		"cannot keep the source lines of %s, and maybe of others: %s; mmapctl will look for them in that file or its debug file",
		file->path->bytes,
		error == -EBADMSG ? "its DWARF is damaged, or takes too much memory or time"
				  : strerror(-error));
}

static int finish_lines(struct job *base)
{
	struct lines_job *job = (struct lines_job *)base;
	struct entry_lines *state = &job->entry->lines;
	struct lines *lines = job->lines;
	uint64_t now = clock_now(), price = job->cpu_time * CPU_TIME_DIVISOR;

	lines->is_reading = state->is_reading = false;
	lines->paid_at = MAX(lines->paid_at, now) + price;
	state->pause =
		job->is_put_off ? DEBUG_FILE_PAUSE : CLAMP(4 * state->pause, PAUSE_MIN, PAUSE_MAX);
	state->due_at = now + MAX(state->pause, price);
	warn_once(lines, job->entry->file, job->error);
	if (job->was_reached && (!job->has_source || job->error == -EBADMSG)) {
		state->lacks_since = now;
		state->positions.n = 0;
		handle_unref(take_ptr(&state->handle));
	} else if (!state->handle && job->new_handle && job->new_handle->fd >= 0) {
		state->handle = handle_ref(job->new_handle);
	}
	for (size_t i = 0; job->is_put_off && i < job->n; i++)
		if (array_push(&state->positions, job->positions[i]) < 0)
			return -ENOMEM;
	return 0;
}

static void free_lines(struct job *base)
{
	struct lines_job *job = (struct lines_job *)base;

	file_locator_done(&job->locator);
	handle_unref(job->new_handle);
	free(job->positions);
	free(job);
}

static int start_lines(struct lines *lines, struct file_entry *entry)
{
	static const struct job_type type = { JOB_STORE, run_lines, finish_lines, free_lines };
	struct entry_lines *state = &entry->lines;
	struct file_cache *cache = lines->cache;

	struct lines_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct lines_job){
		.job.type = &type,
		.lines = lines,
		.entry = entry,
		.store = cache->store,
		.locator = file_cache_locator(cache, entry),
		.object = entry->object,
		.positions = take_ptr(&state->positions.items),
		.n = state->positions.n,
		.may_be_put_off = !state->pause && !lines->is_finishing && entry->mapping.pid,
		.new_handle = state->handle ? NULL
					    : handle_new_if_plenty(cache->workers,
								   file_device(entry->file)),
	};
	state->positions.n = state->positions.capacity = 0;
	if (!job->locator.handle)
		job->locator.handle = handle_ref(state->handle);

	int r = workers_submit(cache->workers, &job->job, DEVICE_OF_LINES);
	lines->is_reading = state->is_reading = r == 0;
	return r;
}

/* A copy in memory, such as a member's, has no mapping of its own. */
static bool is_unmapped(const struct file_entry *entry)
{
	return !entry->mapping.pid && !entry->handle;
}

static bool is_due(const struct lines *lines, const struct file_entry *entry, uint64_t now)
{
	if (entry->lines.positions.n == 0 || !entry->has_object)
		return false;
	if (lines->is_finishing)
		return true;
	if (is_unmapped(entry))
		return lines->paid_at < now + 2 * ADVANCE_MAX;
	return now >= entry->lines.due_at && lines->paid_at < now + ADVANCE_MAX;
}

static int find_mappings(struct lines *lines, const struct model *model, uint64_t now)
{
	for (size_t i = 0; now >= lines->scanned_at + SCAN_INTERVAL && i < lines->active.n; i++) {
		if (!file_cache_mapping_is_gone(model, lines->active.items[i]))
			continue;
		lines->scanned_at = now;
		return file_cache_scan_throttled(lines->cache, model, SCAN_TIME_DIVISOR);
	}
	return 0;
}

int lines_step(struct lines *lines, const struct model *model)
{
	struct file_entry *next = NULL;
	uint64_t now = clock_now();
	size_t kept = 0;

	if (!lines->noted_since || now > lines->noted_since + MEMORY_TIME) {
		idmap_done(&lines->noted);
		lines->noted_since = now;
	}
	int r = find_mappings(lines, model, now);
	for (size_t i = 0; i < lines->active.n; i++) {
		struct file_entry *entry = lines->active.items[i];
		struct entry_lines *state = &entry->lines;

		if (!entry->has_object && !entry->is_storing &&
		    (lines->is_finishing || is_unmapped(entry)))
			state->positions.n = 0;
		if (is_due(lines, entry, now)) {
			if (!next || state->due_at < next->lines.due_at)
				next = entry;
		} else if (is_unmapped(entry) && entry->has_object) {
			handle_unref(take_ptr(&state->handle));
		}
		if (state->positions.n || state->is_reading ||
		    (state->handle && !is_unmapped(entry)))
			lines->active.items[kept++] = entry;
		else
			deactivate(entry);
	}
	lines->active.n = kept;
	return r == 0 && next && !lines->is_reading ? start_lines(lines, next) : r;
}

void lines_finish(struct lines *lines)
{
	lines->is_finishing = true;
}

bool lines_pending(const struct lines *lines)
{
	for (size_t i = 0; lines->is_finishing && i < lines->active.n; i++)
		if (is_due(lines, lines->active.items[i], 0))
			return true;
	return lines->is_reading;
}
