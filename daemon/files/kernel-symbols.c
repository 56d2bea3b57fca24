#include "files/kernel-symbols.h"

#include <string.h>

#include "base/hashset.h"
#include "symbols/extract.h"

#define KERNEL_LABEL "[kernel]"
#define MODULES_CHECK_INTERVAL (5 * SECOND)

struct kernel_job {
	struct job job;
	struct kernel *kernel;
	struct store *store;
	struct object object;
	bool had_object, was_stored;
	uint64_t modules;

	struct kernel_symbols symbols;
	bool was_read;
	int read_error, store_error;
};

void kernel_done(struct kernel *kernel)
{
	file_unref(kernel->file);
}

/* A line starts with the name and the size. The rest changes with use. */
static uint64_t hash_modules(const struct worker *worker)
{
	_cleanup_(buffer_done) struct buffer text = { 0 };
	uint64_t hash = 0;

	if (broker_read_host_file(worker->channel, HOST_MODULES, &text) < 0 ||
	    !buffer_string(&text))
		return 0;
	for (char *rest = (char *)text.data, *line; (line = strsep(&rest, "\n"));) {
		size_t size = strcspn(line, " ");

		if (line[size])
			size += 1 + strcspn(line + size + 1, " ");
		hash = hash_bytes(line, size, hash);
	}
	return hash;
}

static int produce_entry(void *symbols, struct entry_output output)
{
	return extract_kernel(symbols, output);
}

static void run_read(struct job *base, const struct worker *worker)
{
	struct kernel_job *job = (struct kernel_job *)base;
	const struct object *object = &job->symbols.object;
	uint64_t modules = hash_modules(worker);

	if (job->had_object && modules == job->modules) {
		if (!job->was_stored || store_touch(job->store, &job->object) == 0)
			return;
	}
	job->modules = modules;

	_cleanup_close_ int fd = broker_open_host_file(worker->channel, HOST_KALLSYMS);
	job->read_error = fd < 0 ? fd : kernel_symbols_read(fd, &job->symbols);
	job->was_read = job->read_error == 0;
	if (job->was_read && (store_holding(job->store, object) == STORE_HAS_NOTHING ||
			      store_touch(job->store, object) < 0))
		job->store_error = store_add(job->store, object, produce_entry, &job->symbols);
	kernel_symbols_done(&job->symbols);
}

static int renew_file(struct kernel *kernel)
{
	struct file_id id = { .version = clock_read(CLOCK_REALTIME) };

	struct file *file = pool_file(kernel->cache->pool, KERNEL_LABEL, strlen(KERNEL_LABEL), id);
	if (!file)
		return -ENOMEM;
	file_unref(kernel->file);
	kernel->file = file;
	return 0;
}

static int finish_read(struct job *base)
{
	struct kernel_job *job = (struct kernel_job *)base;
	struct kernel *kernel = job->kernel;

	kernel->is_reading = false;
	kernel->is_hidden = job->read_error == -ENODATA || job->read_error == -EACCES;
	if (!job->was_read)
		return 0;
	file_cache_warn_once(kernel->cache, "the kernel", job->store_error);
	kernel->is_stored = job->store_error == 0;
	kernel->modules = job->modules;
	if (kernel->has_object) {
		if (memcmp(kernel->object.hash, job->symbols.object.hash, CONTENT_HASH_SIZE) == 0)
			return 0;
		if (renew_file(kernel) < 0)
			return -ENOMEM;
	}
	kernel->object = job->symbols.object;
	kernel->text_start = job->symbols.text_start;
	kernel->text_end = job->symbols.text_end;
	kernel->has_object = kernel->is_due = true;
	return 0;
}

static void free_read(struct job *job)
{
	free(job);
}

static int start_read(struct kernel *kernel)
{
	static const struct job_type type = { JOB_STORE, run_read, finish_read, free_read };

	struct kernel_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct kernel_job){
		.job.type = &type,
		.kernel = kernel,
		.store = kernel->cache->store,
		.object = kernel->object,
		.had_object = kernel->has_object,
		.was_stored = kernel->is_stored,
		.modules = kernel->modules,
	};
	kernel->checked_at = clock_now();
	kernel->ran_in_module = false;
	int r = workers_submit(kernel->cache->workers, &job->job, DEVICE_OF_STORE);
	kernel->is_reading = r == 0;
	return r;
}

struct file *kernel_file(struct kernel *kernel)
{
	if (!kernel->file && renew_file(kernel) == 0)
		start_read(kernel);
	return kernel->is_hidden ? NULL : kernel->file;
}

int kernel_step(struct kernel *kernel, uint64_t time, struct event_sink sink)
{
	uint64_t interval = kernel->ran_in_module ? MODULES_CHECK_INTERVAL : STORE_REFRESH_INTERVAL;

	if (kernel->is_due) {
		struct event event = {
			.type = EVENT_OBJECT,
			.time = time,
			.object = { kernel->file, &kernel->object },
		};

		kernel->is_due = false;
		return event_send(sink, &event);
	}
	if (!kernel->file || kernel->is_reading || kernel->is_hidden ||
	    clock_now() < kernel->checked_at + interval)
		return 0;
	return start_read(kernel);
}
