#include "runtimes/recognition.h"

#include "runtimes/table.h"

#define REQUESTED_MAX 4096
#define REPEAT_PAUSE (10 * SECOND)

struct recognition_job {
	struct job job;
	struct recognition *recognition;
	struct file_locator locator;
	struct file_entry *entry; /* NULL if the file's version was not known. */

	uint64_t version; /* 0 if it could not be opened. */
	bool is_runtime;
	struct runtime_file found;
};

static void forget_requests(struct recognition *recognition)
{
	struct file *file;

	IDMAP_FOREACH(&recognition->requested, file)
		file_unref(file);
	idmap_done(&recognition->requested);
}

void recognition_done(struct recognition *recognition)
{
	forget_requests(recognition);
}

static int read_file(void *elf, uint64_t address, void *to, size_t size)
{
	return elf_read_at(elf, address, to, size) < 0 ? -EIO : 0;
}

static void translate_addresses(const struct layout *layout, struct runtime_file *found)
{
	struct runtime_build *build = &found->build;
	uint64_t loop_size = build->loop_end - build->loop_start;

	found->header_address = layout->base;
	if (!layout_code_offset(layout, build->loop_start, &build->loop_start))
		loop_size = 0;
	build->loop_end = build->loop_start + loop_size;
	/* Only large mappings are looked at, and a small segment of code can come first. */
	for (uint64_t i = 0, largest = 0; i < layout->n_segments; i++) {
		if (!layout->segments[i].executable || layout->segments[i].file_size <= largest)
			continue;
		largest = layout->segments[i].file_size;
		build->capture.code_offset = layout->segments[i].offset;
		build->capture.code_address = layout->segments[i].address;
	}
}

static bool recognize(struct elf_file *elf, struct runtime_file *ret)
{
	struct remote memory = { read_file, elf };
	uint64_t fingerprint = image_fingerprint(&memory, elf->layout.base);
	struct image image;

	if (!image_open(&memory, elf->layout.base, &image))
		return false;
	for (enum language language = 0; language < LANGUAGE_COUNT; language++) {
		const struct runtime *runtime = runtime_of(language);

		*ret = (struct runtime_file){ language, .fingerprint = fingerprint,
					      .is_program = elf->is_program };
		memory.failed = false;
		if (runtime && runtime->recognize(&image, &ret->build)) {
			translate_addresses(&elf->layout, ret);
			return true;
		}
	}
	return false;
}

static void run_recognition(struct job *base, const struct worker *worker)
{
	_cleanup_(content_done) struct content content = { 0 };
	struct recognition_job *job = (struct recognition_job *)base;
	struct runtime_build *build = &job->found.build;

	if (content_open(worker, &job->locator, &content) < 0)
		return;
	job->version = content.version;
	job->is_runtime = content.version && recognize(&content.elf, &job->found);
	if (!job->is_runtime)
		return;
	if (!(job->recognition->languages & 1U << job->found.language))
		build->state = RUNTIME_TURNED_OFF;
	if (build->state != RUNTIME_READ || build->capture.kind == CAPTURE_NONE)
		return;
	if (job->recognition->has_bpf &&
	    broker_learn_runtime(worker->channel, content.fd, &build->capture) == 0)
		return;
	if (build->needs_bpf)
		build->state = RUNTIME_NO_BPF;
}

static struct file_entry *entry_of_result(const struct recognition_job *job)
{
	struct file_cache *cache = job->recognition->cache;
	const struct file *mapped = job->locator.file;
	struct file_id id = mapped->id;

	id.version = job->version;
	_cleanup_(file_unrefp) struct file *file =
		pool_file(cache->pool, mapped->path->bytes, mapped->path->size, id);
	return file ? file_cache_get(cache, file) : NULL;
}

static int finish_recognition(struct job *base)
{
	struct recognition_job *job = (struct recognition_job *)base;

	if (!job->version)
		return 0;

	struct file_entry *entry = job->entry ?: entry_of_result(job);
	if (!entry)
		return -ENOMEM;
	entry->runtime.is_known = true;
	if (!job->is_runtime)
		return 0;
	entry->runtime.file = entry->runtime.file ?: malloc(sizeof(job->found));
	if (!entry->runtime.file)
		return -ENOMEM;
	*entry->runtime.file = job->found;
	return 0;
}

static void free_recognition(struct job *base)
{
	struct recognition_job *job = (struct recognition_job *)base;

	job->recognition->n_jobs--;
	if (job->entry) {
		job->entry->jobs--;
		job->entry->runtime.is_looking = false;
	}
	file_locator_done(&job->locator);
	free(job);
}

/* Takes over @locator. */
static int start(struct recognition *recognition, struct file_locator locator,
		 struct file_entry *entry)
{
	static const struct job_type type = { JOB_READ, run_recognition, finish_recognition,
					      free_recognition };

	struct recognition_job *job = malloc(sizeof(*job));
	if (!job) {
		file_locator_done(&locator);
		return -ENOMEM;
	}
	*job = (struct recognition_job){ { .type = &type }, recognition, locator, entry };
	recognition->n_jobs++;
	if (entry) {
		entry->jobs++;
		entry->runtime.is_looking = true;
		entry->runtime.not_before = clock_now() + REPEAT_PAUSE;
	}
	return workers_submit(recognition->cache->workers, &job->job, file_device(locator.file));
}

int recognition_request(struct recognition *recognition, const struct mapped_file *mapped)
{
	struct file *file = mapped->file;

	if (mapped->end - mapped->start < RUNTIME_CODE_MIN ||
	    idmap_get(&recognition->requested, (uintptr_t)file))
		return 0;
	if (recognition->requested.n == REQUESTED_MAX)
		forget_requests(recognition);
	if (idmap_put(&recognition->requested, (uintptr_t)file, file) < 0)
		return -ENOMEM;
	file_ref(file);

	const struct file_locator locator = {
		.file = file_ref(file),
		.mapping = { mapped->start, mapped->end, mapped->time, mapped->generation,
			     .pid = mapped->pid, .tid = mapped->tid },
		.users = file_cache_device_users(recognition->cache, file),
	};
	return start(recognition, locator, NULL);
}

void recognition_repeat(struct recognition *recognition, struct file_entry *entry)
{
	/* If memory has run out, the next stack asks again. */
	if (!entry->runtime.is_looking && clock_now() >= entry->runtime.not_before)
		start(recognition, file_cache_locator(recognition->cache, entry), entry);
}

const struct runtime_file *recognition_get(struct recognition *recognition,
					   struct file_entry *entry, bool *ret_pending)
{
	if (!entry->runtime.is_known)
		recognition_repeat(recognition, entry);
	*ret_pending = !entry->runtime.is_known;
	return entry->runtime.file;
}
