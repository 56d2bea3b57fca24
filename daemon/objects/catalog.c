#include "objects/catalog.h"

#include <string.h>

/* Long enough for the samples of a short-lived process to have their turn. */
#define HOLD_TIME SECOND

static void known_free(struct known *known)
{
	handle_unref(known->handle);
	file_unref(known->file);
	free(known->soname);
	free(known);
}

void object_catalog_done(struct catalog *catalog)
{
	struct known *known;

	IDMAP_FOREACH(&catalog->by_file, known)
		known_free(known);
	idmap_done(&catalog->by_file);
	free(catalog->holding.items);
	free(catalog->due.items);
}

struct known *catalog_get(struct catalog *catalog, struct file *file)
{
	struct known *known = catalog_find(catalog, file);
	if (known)
		return known;

	known = calloc(1, sizeof(*known));
	if (!known || idmap_put(&catalog->by_file, (uintptr_t)file, known) < 0) {
		free(known);
		return NULL;
	}
	known->file = file_ref(file);
	if (file->object) /* From before a restart. */
		known->object.replaced_at = file->object->replaced_at;
	return known;
}

int catalog_note_use(struct catalog *catalog, struct known *known, const struct witness *witness,
		     struct handle *handle)
{
	if (!known->is_wanted) /* From then on, map events keep it up to date. */
		known->witness = *witness;
	known->last_use = MAX(known->last_use, witness->time);
	if (handle && !known->handle) {
		if (array_push(&catalog->holding, known) < 0)
			return -ENOMEM;
		known->handle = handle_ref(handle);
	}
	return catalog_store(catalog, known);
}

int catalog_announce(struct catalog *catalog, struct known *known)
{
	if (known->is_due || !known->is_wanted || !known->has_object)
		return 0;
	if (array_push(&catalog->due, known) < 0)
		return -ENOMEM;
	known->is_due = true;
	return 0;
}

int catalog_want(struct catalog *catalog, struct known *known)
{
	if (known->is_wanted)
		return 0;
	known->is_wanted = true;
	return known->has_object ? catalog_announce(catalog, known) : catalog_store(catalog, known);
}

static bool witness_holds(const struct model *model, const struct known *known)
{
	const struct thread *thread = model_thread(model, known->witness.tid);
	const struct mapping *mapping =
		thread ? space_find(&thread->process->memory->space, known->witness.start) : NULL;

	return mapping && mapping->file == known->file;
}

static int note_mapping(struct catalog *catalog, const struct model *model,
			const struct process *process, const struct mapping *line)
{
	struct known *known = catalog_get(catalog, line->file);
	if (!known)
		return -ENOMEM;
	known->last_use = MAX(known->last_use, line->born);
	/* Its path could not be followed while no process lent its root. */
	if (!known->witness.pid && !known->in_host_root && !known->path.watch)
		known->path.check_at = 0;
	if (!witness_holds(model, known))
		known->witness = (struct witness){
			.start = line->start,
			.end = line->end,
			.pid = process->pid,
			.tid = process_living_thread(process),
		};

	struct residents *residents = catalog_residents(catalog, line->file);
	if (!model_thread(model, residents->oldest))
		residents->oldest = process_living_thread(process);
	return catalog_want(catalog, known);
}

int catalog_observe_map(struct catalog *catalog, const struct model *model,
			const struct event *event)
{
	const struct process *process = model_process(model, event->pid);
	const struct mapping line = {
		.start = event->map.start,
		.end = event->map.end,
		.file = event->map.file,
		.born = event->time,
	};

	return process ? note_mapping(catalog, model, process, &line) : 0;
}

int catalog_survey(struct catalog *catalog, const struct model *model)
{
	uint64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
	const struct process *process;
	struct known *known;

	IDMAP_FOREACH(&catalog->by_file, known)
		if (!witness_holds(model, known))
			known->witness = (struct witness){ 0 };

	IDMAP_FOREACH(&model->processes, process) {
		struct mapping line = { 0 };

		while (space_next_line(&process->memory->space, line.end, &line)) {
			if (!line.file || !line.file->id.version)
				continue;
			int r = note_mapping(catalog, model, process, &line);
			if (r < 0)
				return r;
		}
	}
	catalog->surveyed_at = clock_now();
	catalog->survey_cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
	return 0;
}

int catalog_survey_if_rested(struct catalog *catalog, const struct model *model, unsigned parts)
{
	if (clock_now() < catalog->surveyed_at + parts * catalog->survey_cost)
		return 0;
	return catalog_survey(catalog, model);
}

bool catalog_witness_is_gone(const struct model *model, const struct known *known)
{
	return known->witness.pid && !witness_holds(model, known);
}

struct whereabouts catalog_whereabouts(struct catalog *catalog, const struct known *known)
{
	return (struct whereabouts){
		.file = file_ref(known->file),
		.handle = handle_ref(known->handle),
		.witness = known->witness,
		.residents = catalog_residents(catalog, known->file),
	};
}

static bool objects_equal(const struct object *a, const struct object *b)
{
	return a && a->replaced_at == b->replaced_at &&
	       memcmp(a->hash, b->hash, CONTENT_HASH_SIZE) == 0;
}

static int send_objects(struct catalog *catalog, uint64_t time, struct event_sink sink)
{
	int r = 0;

	for (size_t i = 0; i < catalog->due.n; i++) {
		struct known *known = catalog->due.items[i];
		struct event event = {
			.type = EVENT_OBJECT,
			.time = time,
			.object = { known->file, &known->object },
		};

		known->is_due = false;
		if (r == 0 && !objects_equal(known->file->object, &known->object))
			r = event_send(sink, &event);
	}
	catalog->due.n = 0;
	return r;
}

/* An open file keeps its file system from being unmounted, and its blocks from being freed. */
static void release_handles(struct catalog *catalog, uint64_t time)
{
	size_t kept = 0;

	for (size_t i = 0; i < catalog->holding.n; i++) {
		struct known *known = catalog->holding.items[i];

		if (time < known->last_use + HOLD_TIME)
			catalog->holding.items[kept++] = known;
		else
			handle_unref(take_ptr(&known->handle));
	}
	catalog->holding.n = kept;
}

static int refresh_store(struct catalog *catalog, const struct model *model)
{
	struct known *known;

	int r = catalog_survey(catalog, model);
	IDMAP_FOREACH(&catalog->by_file, known)
		if (r == 0 && known->witness.pid)
			r = catalog_store(catalog, known);
	return r < 0 ? r : catalog_trim_store(catalog);
}

int catalog_step(struct catalog *catalog, const struct model *model, uint64_t time,
		 struct event_sink sink)
{
	int r = 0;

	release_handles(catalog, time);
	if (!catalog->refreshed_at || time >= catalog->refreshed_at + STORE_REFRESH_INTERVAL) {
		catalog->refreshed_at = time;
		r = refresh_store(catalog, model);
	}
	return r < 0 ? r : send_objects(catalog, time, sink);
}

bool catalog_is_crowded(const struct catalog *catalog)
{
	return catalog->by_file.n > MAX(catalog->crowded_at, CATALOG_FILES_MAX);
}

static int compare_use(const void *a, const void *b)
{
	const struct known *x = *(struct known *const *)a, *y = *(struct known *const *)b;

	return COMPARE(x->last_use, y->last_use);
}

int catalog_forget(struct catalog *catalog, const struct model *model,
		   void (*on_forget)(void *context, struct known *known), void *context)
{
	const size_t slack = CATALOG_FILES_MAX / 4;
	struct known *known;
	size_t n = 0;

	int r = catalog_survey(catalog, model);
	if (r < 0)
		return r;
	_cleanup_free_ struct known **idle = calloc(catalog->by_file.n, sizeof(struct known *));
	if (!idle)
		return -ENOMEM;
	IDMAP_FOREACH(&catalog->by_file, known)
		if (!known->witness.pid && !known->jobs && !known->handle && !known->is_due)
			idle[n++] = known;
	qsort(idle, n, sizeof(struct known *), compare_use);

	for (size_t i = 0; i < n && catalog->by_file.n > CATALOG_FILES_MAX - slack; i++) {
		on_forget(context, idle[i]);
		idmap_remove(&catalog->by_file, (uintptr_t)idle[i]->file);
		known_free(idle[i]);
	}
	catalog->crowded_at = catalog->by_file.n + slack;
	return 0;
}
