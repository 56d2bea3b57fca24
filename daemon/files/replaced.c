#include "files/replaced.h"

#include <string.h>

#include "files/file-watch.h"

#define DELETED_SUFFIX " (deleted)"
#define WATCHED_CHANGES (IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE_SELF | IN_DELETE_SELF)

/* A file that changed more recently may be half written. */
#define SETTLE_TIME (200 * MSEC)

/* Paths are checked in turn, one in this time; five times as fast where no watch helps. */
#define CHECK_PACE (5 * SECOND)
#define CHECK_INTERVAL_MIN (2 * SECOND)
#define SCAN_TIME_DIVISOR 2000

enum verdict {
	VERDICT_NONE, /* It leads nowhere, or cannot be followed. */
	VERDICT_UNSETTLED,
	VERDICT_NO_ELF,
	VERDICT_AS_BEFORE,
	VERDICT_SAME,
	VERDICT_DIFFERENT,
};

struct check_job {
	struct job job;
	struct replacements *replacements;
	struct file_entry *entry;

	/* Parts of @entry that no longer change. */
	const struct file *file;
	const char *soname;
	const uint8_t *hash;
	uint64_t size;

	uint64_t compared_version, settle_time;
	uint32_t tid;
	int watcher;
	bool probes_host, in_host_root;

	enum verdict verdict;
	uint64_t began, changed_at;
	int watch;
};

struct replacements replacements_start(struct file_cache *cache)
{
	return (struct replacements){ .cache = cache, .watcher = watcher_open() };
}

void replacements_done(struct replacements *replacements)
{
	closep(&replacements->watcher);
}

/* What a new process would get in place of this file. */
static int open_successor(const struct check_job *job, const struct worker *worker)
{
	_cleanup_(buffer_done) struct buffer other = { 0 };
	const struct text *path = job->file->path;
	uint32_t root = job->in_host_root ? 0 : job->tid;
	size_t stem = saturating_sub(path->size, strlen(DELETED_SUFFIX));

	int fd = broker_open_elf(worker->channel, root, path->bytes);
	if (fd == -ENOENT && strcmp(path->bytes + stem, DELETED_SUFFIX) == 0) {
		buffer_append(&other, path->bytes, stem);
		if (buffer_string(&other))
			fd = broker_open_elf(worker->channel, root, (char *)other.data);
	}
	/* An upgrade from libfoo.so.1.2 to libfoo.so.1.3 deletes the first, and moves the link. */
	if (fd == -ENOENT && job->soname) {
		other.size = 0;
		buffer_append(&other, path->bytes,
			      (size_t)(strrchr(path->bytes, '/') - path->bytes));
		buffer_printf(&other, "/%s", job->soname);
		if (buffer_string(&other))
			fd = broker_open_elf(worker->channel, root, (char *)other.data);
	}
	return fd;
}

static enum verdict compare(const struct check_job *job, const struct worker *worker,
			    const struct content *content)
{
	uint8_t hash[CONTENT_HASH_SIZE];

	if (content->version == job->file->id.version)
		return VERDICT_SAME;
	if (content->version && content->version == job->compared_version)
		return VERDICT_AS_BEFORE;
	if (clock_read(CLOCK_REALTIME) - content->changed_at < job->settle_time)
		return VERDICT_UNSETTLED;
	if (content->size != job->size)
		return VERDICT_DIFFERENT;
	if (content_hash(worker, content, hash) < 0)
		return VERDICT_UNSETTLED;
	return memcmp(hash, job->hash, sizeof(hash)) == 0 ? VERDICT_SAME : VERDICT_DIFFERENT;
}

static void run_check(struct job *base, const struct worker *worker)
{
	_cleanup_(content_done) struct content content = { 0 };
	struct check_job *job = (struct check_job *)base;

	job->began = job->changed_at = clock_read(CLOCK_REALTIME);
	if (job->probes_host)
		job->in_host_root = content_is_in_host_root(worker, job->file);
	if ((!job->in_host_root && !job->tid) || worker_is_stopping(worker))
		return;

	int fd = open_successor(job, worker);
	if (fd == -ENOEXEC)
		job->verdict = VERDICT_NO_ELF;
	if (fd < 0)
		return;
	job->watch = watcher_add(worker->channel, job->watcher, fd, WATCHED_CHANGES);
	if (content_adopt(fd, job->file->id.inode, &content) < 0)
		return;
	job->verdict = compare(job, worker, &content);
	job->changed_at = MIN(content.changed_at, job->began);
	if (job->verdict != VERDICT_UNSETTLED)
		job->compared_version = content.version;
}

static void set_watch(struct replacements *replacements, struct file_entry *entry, int watch)
{
	/* Another cached file may share the old watch. It is told, and then makes its own. */
	if (entry->path.watch != watch)
		watcher_remove(replacements->watcher, entry->path.watch);
	replacements->n_watches += (size_t)((watch != 0) - (entry->path.watch != 0));
	entry->path.watch = watch;
}

void replacements_forget(struct replacements *replacements, struct file_entry *entry)
{
	set_watch(replacements, entry, 0);
}

static void check_by(struct replacements *replacements, struct file_entry *entry, uint64_t time)
{
	entry->path.check_at = MIN(entry->path.check_at, time);
	replacements->next_check_at = MIN(replacements->next_check_at, time);
}

static void plan_next_check(struct replacements *replacements, struct file_entry *entry,
			    bool is_open)
{
	struct entry_path *path = &entry->path;
	uint64_t interval = replacements->cache->by_file.n * CHECK_PACE;

	/* An open question is asked again soon, and then less and less often. */
	path->retry_interval = is_open ? CLAMP(2 * path->retry_interval, SETTLE_TIME, DAY) : 0;
	if (is_open)
		interval = MIN(interval, path->retry_interval);
	else
		interval = MAX(path->watch ? interval : interval / 5, CHECK_INTERVAL_MIN);
	if (!replacements->is_finishing)
		check_by(replacements, entry, clock_now() + interval);
}

static int finish_check(struct job *base)
{
	struct check_job *job = (struct check_job *)base;
	struct file_entry *entry = job->entry;
	struct entry_path *path = &entry->path;
	uint64_t replaced_at = entry->object.replaced_at;

	/* A file that is being copied is no ELF file at first, so that must be seen twice. */
	bool differs = job->verdict == VERDICT_DIFFERENT ||
		       (job->verdict == VERDICT_NO_ELF && path->was_no_elf);
	if (differs && !replaced_at)
		replaced_at = MAX(job->changed_at, path->confirmed_at);
	if (job->verdict == VERDICT_SAME)
		replaced_at = 0;
	if (job->verdict >= VERDICT_AS_BEFORE && !replaced_at)
		path->confirmed_at = job->began;

	/* What happened just as a new watch was being set up has not been told. */
	bool is_open =
		job->verdict < VERDICT_AS_BEFORE || (job->watch && job->watch != path->watch);
	set_watch(job->replacements, entry, job->watch);
	plan_next_check(job->replacements, entry, is_open);
	path->checking = false;
	path->was_probed = true;
	path->was_no_elf = job->verdict == VERDICT_NO_ELF;
	path->compared_version = job->verdict >= VERDICT_AS_BEFORE ? job->compared_version : 0;
	entry->in_host_root |= job->in_host_root;

	if (replaced_at == entry->object.replaced_at)
		return 0;
	entry->object.replaced_at = replaced_at;
	return file_cache_announce(job->replacements->cache, entry);
}

static void free_check(struct job *base)
{
	struct check_job *job = (struct check_job *)base;

	job->entry->jobs--;
	job->replacements->n_checking--;
	free(job);
}

static int start_check(struct replacements *replacements, struct file_entry *entry)
{
	static const struct job_type type = { JOB_STORE, run_check, finish_check, free_check };
	bool may_watch = entry->path.watch ||
			 replacements->n_watches + replacements->n_checking < REPLACED_WATCHES_MAX;

	struct check_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct check_job){
		.job.type = &type,
		.replacements = replacements,
		.entry = entry,
		.file = entry->file,
		.soname = entry->soname,
		.hash = entry->object.hash,
		.size = entry->size,
		.compared_version = entry->path.compared_version,
		.settle_time = replacements->is_finishing ? 0 : SETTLE_TIME,
		.tid = entry->mapping.tid,
		.watcher = may_watch ? replacements->watcher : -1,
		.probes_host = !entry->in_host_root && !entry->path.was_probed,
		.in_host_root = entry->in_host_root,
	};
	entry->jobs++;
	replacements->n_checking++;
	int r = workers_submit(replacements->cache->workers, &job->job, file_device(entry->file));
	entry->path.checking = r == 0;
	entry->path.check_at = UINT64_MAX;
	return r;
}

static bool has_path(const struct file_entry *entry)
{
	const char *path = entry->file->path->bytes;

	return path[0] == '/' && entry->file->id.inode &&
	       strncmp(path, "/memfd:", strlen("/memfd:")) != 0;
}

static bool is_due(const struct file_entry *entry, uint64_t now)
{
	return entry->is_wanted && entry->has_object && !entry->path.checking &&
	       entry->path.check_at <= now && has_path(entry);
}

/* A path that is not the host's can be followed only while a process lends its root. */
static int renew_mappings(struct replacements *replacements, const struct model *model,
			  uint64_t now)
{
	struct file_cache *cache = replacements->cache;
	struct file_entry *entry;

	IDMAP_FOREACH(&cache->by_file, entry)
		if (is_due(entry, now) && !entry->in_host_root &&
		    file_cache_mapping_is_gone(model, entry))
			return file_cache_scan_throttled(
				cache, model, replacements->is_finishing ? 1 : SCAN_TIME_DIVISOR);
	return 0;
}

static int start_due_checks(struct replacements *replacements, const struct model *model,
			    uint64_t now)
{
	struct file_entry *entry;

	int r = renew_mappings(replacements, model, now);
	/* New files are found by this same round. */
	replacements->next_check_at = now + SECOND;
	IDMAP_FOREACH(&replacements->cache->by_file, entry) {
		if (r < 0 || !is_due(entry, now))
			continue;
		if (entry->in_host_root || !file_cache_mapping_is_gone(model, entry))
			r = start_check(replacements, entry);
	}
	return r;
}

int replacements_step(struct replacements *replacements, const struct model *model)
{
	struct fired_watches fired = { 0 };
	uint64_t now = clock_now();
	struct file_entry *entry;

	if (watcher_read(replacements->watcher, &fired)) {
		IDMAP_FOREACH(&replacements->cache->by_file, entry) {
			if (!watch_has_fired(&fired, entry->path.watch))
				continue;
			entry->path.retry_interval = 0;
			check_by(replacements, entry, now);
		}
	}
	if (now < replacements->next_check_at && !replacements->is_finishing)
		return 0;
	return start_due_checks(replacements, model, now);
}

void replacements_finish(struct replacements *replacements)
{
	struct file_entry *entry;

	replacements->is_finishing = true;
	IDMAP_FOREACH(&replacements->cache->by_file, entry)
		check_by(replacements, entry, 0);
}
