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
#define SURVEY_PARTS 2000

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
	struct file_entry *known;

	/* Parts of @known that no longer change. */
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
	job->watch = watcher_add(job->watcher, fd, WATCHED_CHANGES);
	if (content_adopt(fd, job->file->id.inode, &content) < 0)
		return;
	job->verdict = compare(job, worker, &content);
	job->changed_at = MIN(content.changed_at, job->began);
	if (job->verdict != VERDICT_UNSETTLED)
		job->compared_version = content.version;
}

static void set_watch(struct replacements *replacements, struct file_entry *known, int watch)
{
	/* Another known file may share the old watch. It is told, and then makes its own. */
	if (known->path.watch != watch)
		watcher_remove(replacements->watcher, known->path.watch);
	replacements->n_watches += (size_t)((watch != 0) - (known->path.watch != 0));
	known->path.watch = watch;
}

void replacements_forget(struct replacements *replacements, struct file_entry *known)
{
	set_watch(replacements, known, 0);
}

static void check_by(struct replacements *replacements, struct file_entry *known, uint64_t time)
{
	known->path.check_at = MIN(known->path.check_at, time);
	replacements->next_check_at = MIN(replacements->next_check_at, time);
}

static void plan_next_check(struct replacements *replacements, struct file_entry *known,
			    bool is_open)
{
	struct entry_path *path = &known->path;
	uint64_t interval = replacements->cache->by_file.n * CHECK_PACE;

	/* An open question is asked again soon, and then less and less often. */
	path->retry_interval = is_open ? CLAMP(2 * path->retry_interval, SETTLE_TIME, DAY) : 0;
	if (is_open)
		interval = MIN(interval, path->retry_interval);
	else
		interval = MAX(path->watch ? interval : interval / 5, CHECK_INTERVAL_MIN);
	if (!replacements->is_finishing)
		check_by(replacements, known, clock_now() + interval);
}

static int finish_check(struct job *base)
{
	struct check_job *job = (struct check_job *)base;
	struct file_entry *known = job->known;
	struct entry_path *path = &known->path;
	uint64_t replaced_at = known->object.replaced_at;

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
	set_watch(job->replacements, known, job->watch);
	plan_next_check(job->replacements, known, is_open);
	path->checking = false;
	path->was_probed = true;
	path->was_no_elf = job->verdict == VERDICT_NO_ELF;
	path->compared_version = job->verdict >= VERDICT_AS_BEFORE ? job->compared_version : 0;
	known->in_host_root |= job->in_host_root;

	if (replaced_at == known->object.replaced_at)
		return 0;
	known->object.replaced_at = replaced_at;
	return file_cache_announce(job->replacements->cache, known);
}

static void free_check(struct job *base)
{
	struct check_job *job = (struct check_job *)base;

	job->known->jobs--;
	job->replacements->n_checking--;
	free(job);
}

static int start_check(struct replacements *replacements, struct file_entry *known)
{
	static const struct job_type type = { JOB_STORE, run_check, finish_check, free_check };
	bool may_watch = known->path.watch ||
			 replacements->n_watches + replacements->n_checking < REPLACED_WATCHES_MAX;

	struct check_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct check_job){
		.job.type = &type,
		.replacements = replacements,
		.known = known,
		.file = known->file,
		.soname = known->soname,
		.hash = known->object.hash,
		.size = known->size,
		.compared_version = known->path.compared_version,
		.settle_time = replacements->is_finishing ? 0 : SETTLE_TIME,
		.tid = known->witness.tid,
		.watcher = may_watch ? replacements->watcher : -1,
		.probes_host = !known->in_host_root && !known->path.was_probed,
		.in_host_root = known->in_host_root,
	};
	known->jobs++;
	replacements->n_checking++;
	int r = workers_submit(replacements->cache->workers, &job->job, file_device(known->file));
	known->path.checking = r == 0;
	known->path.check_at = UINT64_MAX;
	return r;
}

static bool has_path(const struct file_entry *known)
{
	const char *path = known->file->path->bytes;

	return path[0] == '/' && strncmp(path, "/memfd:", strlen("/memfd:")) != 0;
}

static bool is_due(const struct file_entry *known, uint64_t now)
{
	return known->is_wanted && known->has_object && !known->path.checking &&
	       known->path.check_at <= now && has_path(known);
}

/* A path that is not the host's can be followed only while a process lends its root. */
static int renew_witnesses(struct replacements *replacements, const struct model *model,
			   uint64_t now)
{
	struct file_cache *cache = replacements->cache;
	struct file_entry *known;

	IDMAP_FOREACH(&cache->by_file, known)
		if (is_due(known, now) && !known->in_host_root &&
		    file_cache_witness_is_gone(model, known))
			return file_cache_survey_if_rested(
				cache, model, replacements->is_finishing ? 1 : SURVEY_PARTS);
	return 0;
}

static int start_due_checks(struct replacements *replacements, const struct model *model,
			    uint64_t now)
{
	struct file_entry *known;

	int r = renew_witnesses(replacements, model, now);
	/* New files are found by this same round. */
	replacements->next_check_at = now + SECOND;
	IDMAP_FOREACH(&replacements->cache->by_file, known) {
		if (r < 0 || !is_due(known, now))
			continue;
		if (known->in_host_root || !file_cache_witness_is_gone(model, known))
			r = start_check(replacements, known);
	}
	return r;
}

int replacements_step(struct replacements *replacements, const struct model *model)
{
	struct watch_news news = { 0 };
	uint64_t now = clock_now();
	struct file_entry *known;

	if (watcher_read(replacements->watcher, &news)) {
		IDMAP_FOREACH(&replacements->cache->by_file, known) {
			if (!watch_has_fired(&news, known->path.watch))
				continue;
			known->path.retry_interval = 0;
			check_by(replacements, known, now);
		}
	}
	if (now < replacements->next_check_at && !replacements->is_finishing)
		return 0;
	return start_due_checks(replacements, model, now);
}

void replacements_finish(struct replacements *replacements)
{
	struct file_entry *known;

	replacements->is_finishing = true;
	IDMAP_FOREACH(&replacements->cache->by_file, known)
		check_by(replacements, known, 0);
}
