#include "files/identity.h"

#include <assert.h>
#include <string.h>

/* A file that is mapped over and over is inspected this often, unless it has changed lately. */
#define INSPECT_INTERVAL (100 * MSEC)
#define SETTLED_AGE (10 * SECOND)

/* How far a data segment's mapping may lie from that of its code. */
#define SEGMENT_SPREAD SECOND

#define RETENTION_TIME (10 * SECOND)
#define SPANS_MAX 256
#define WAITING_MAX 4096

/* From one time to another, mappings of the inode showed this. Version 0 stands for unknown. */
struct version_span {
	uint64_t from, to;
	uint64_t changed_at; /* The ctime, or 0 if it holds for requests at its ends only. */
	uint64_t version;
	bool is_hosts_copy; /* As in struct content. */
};

typedef ARRAY(struct mapping_ref) mapping_list;

struct inode {
	struct file *file;
	mapping_list waiting;
	ARRAY(struct version_span) spans; /* The later of two overrules the earlier. */
	uint64_t pending_since;		  /* The earliest request without an answer, or 0. */
	uint64_t incomplete_until;	  /* Requests or answers up to then have been dropped. */
	uint64_t requested_at, inspected_at;
	struct file *settled; /* Its version, if it has had that for long, and can be shared. */
	bool is_inspecting, is_deferred, shares_id, is_no_elf;
};

struct inspection {
	struct version_span span;
	struct mapping_ref mapping;
	uint64_t size;
	bool in_host_root, has_handle;
};

struct inspect_job {
	struct job job;
	struct identities *identities;
	struct inode *inode;
	struct file_locator locator;
	mapping_list mappings;
	struct handle *new_handle; /* For the file that is found; may be NULL. */
	bool is_first;
	struct inspection former; /* With @locator.handle: what made the file count as settled. */

	ARRAY(struct inspection) results;
	bool shares_id, is_settled, failed;
};

static void inode_free(struct inode *inode)
{
	file_unref(inode->file);
	file_unref(inode->settled);
	free(inode->waiting.items);
	free(inode->spans.items);
	free(inode);
}

void identities_done(struct identities *identities)
{
	struct inode *inode;

	IDMAP_FOREACH(&identities->by_file, inode)
		inode_free(inode);
	idmap_done(&identities->by_file);
	free(identities->deferred.items);
}

static bool span_contains(const struct version_span *span, uint64_t time)
{
	return span->from <= time && time <= span->to;
}

static const struct version_span *find_span(const struct inode *inode, uint64_t time)
{
	for (size_t i = inode->spans.n; i-- > 0;)
		if (span_contains(&inode->spans.items[i], time))
			return &inode->spans.items[i];
	return NULL;
}

/* Whether an inspection has answered for a mapping at @time, so that another could add nothing. */
static bool is_answered(const struct inode *inode, uint64_t time)
{
	const struct version_span *span = find_span(inode, time);

	return span && (span->changed_at || span->from == time || span->to == time);
}

/* The times at which the inode had @content, which was opened at @began or later. */
static struct version_span span_of(const struct content *content, const struct mapping_ref *mapping,
				   uint64_t began)
{
	/* In this order, a pause between the two cannot date a change too early. */
	uint64_t wall = clock_read(CLOCK_REALTIME), now = clock_now();
	struct version_span span = {
		.to = began,
		.changed_at = content->changed_at,
		.version = content->version,
	};

	/* A time in the future is from another clock, and tells nothing. */
	if (content->changed_at <= wall)
		span.from = saturating_sub(now + time_stamp_lag(content->changed_at),
					   wall - content->changed_at);
	if (content->is_live && content_written_at(content) <= mapping->time)
		span.from = MIN(span.from, mapping->time);
	/* Nobody can write to a program while it runs. */
	if (content->elf.is_program && span.from <= mapping->exited_at)
		span.from = MIN(span.from, mapping->time);
	return span;
}

static struct inspection inspect_mapping(struct inspect_job *job, const struct worker *worker,
					 const struct file_locator *locator)
{
	_cleanup_(content_done) struct content content = { 0 };
	uint64_t began = clock_now(), time = locator->mapping.time;
	struct inspection result = { .span = { time, time }, .mapping = locator->mapping };

	if (content_open(worker, locator, &content) < 0)
		return result;
	job->shares_id = content.shares_id;

	struct version_span span = span_of(&content, &locator->mapping, MAX(began, time));
	job->is_settled = !content.shares_id && span.from + SETTLED_AGE < began;
	if (!content.version) /* Generated code changes all the time, and stays unknown. */
		span.from = time;
	if (!span_contains(&span, time))
		return result;
	if (content.shares_id)
		result.span =
			(struct version_span){ time, time, 0, span.version, content.is_hosts_copy };
	else
		result.span = span;
	if (!content.version)
		return result;

	result.size = content.size;
	/* Asked now, because soon the path may lead elsewhere, and the process be gone. */
	result.in_host_root = job->is_first && content_is_in_host_root(worker, locator->file);
	if (job->new_handle && job->new_handle->fd < 0 && content.owns_fd) {
		job->new_handle->fd = content.fd;
		content.owns_fd = false;
		result.has_handle = true;
	}
	return result;
}

/* Every write moves ctime, so a settled file with the same one need not be read again. */
static bool is_as_before(struct inspect_job *job, struct inspection *ret)
{
	uint64_t began = clock_now();

	*ret = job->former;
	ret->span.to = began;
	ret->mapping = job->mappings.items[job->mappings.n - 1];
	for (size_t i = 0; i < job->mappings.n; i++)
		if (!span_contains(&ret->span, job->mappings.items[i].time))
			return false;
	return ret->span.changed_at &&
	       handle_changed_at(job->locator.handle) == ret->span.changed_at;
}

static void run_inspect(struct job *base, const struct worker *worker)
{
	struct inspect_job *job = (struct inspect_job *)base;
	struct file_locator locator = job->locator;
	struct inspection same;

	if (locator.handle && is_as_before(job, &same)) {
		job->is_settled = true;
		job->failed = array_push(&job->results, same) < 0;
		return;
	}
	for (size_t i = 0; i < job->mappings.n && !worker_is_stopping(worker); i++) {
		locator.mapping = job->mappings.items[i];
		if (job->results.n > 0 && !job->shares_id) {
			struct inspection *last = &job->results.items[job->results.n - 1];

			if (span_contains(&last->span, locator.mapping.time)) {
				last->mapping = locator.mapping;
				continue;
			}
		}

		struct inspection result = inspect_mapping(job, worker, &locator);
		if (locator.handle && !job->is_settled) {
			locator.handle = NULL;
			result = inspect_mapping(job, worker, &locator);
		}
		job->failed = array_push(&job->results, result) < 0;
		if (job->failed)
			return;
	}
}

/* Whether @span only carries the last one further. */
static bool continues(const struct inode *inode, const struct version_span *span)
{
	if (inode->spans.n == 0)
		return false;

	const struct version_span *last = &inode->spans.items[inode->spans.n - 1];
	if (last->version != span->version || last->changed_at != span->changed_at ||
	    last->is_hosts_copy != span->is_hosts_copy)
		return false;
	for (size_t i = 0; i + 1 < inode->spans.n && !span->changed_at; i++)
		if (inode->spans.items[i].to >= MIN(last->from, span->from))
			return false;
	return true;
}

static int add_span(struct inode *inode, const struct version_span *span)
{
	struct version_span *all = inode->spans.items;

	if (continues(inode, span)) {
		struct version_span *last = &all[inode->spans.n - 1];

		last->from = MIN(last->from, span->from);
		last->to = MAX(last->to, span->to);
		return 0;
	}
	if (inode->spans.n == SPANS_MAX) {
		inode->incomplete_until = MAX(inode->incomplete_until, all[0].to);
		memmove(all, all + 1, --inode->spans.n * sizeof(*all));
	}
	return array_push(&inode->spans, *span);
}

static int take_result(struct inspect_job *job, const struct inspection *result)
{
	struct file_cache *cache = job->identities->cache;
	struct inode *inode = job->inode;
	struct file_id id = inode->file->id;

	id.version = result->span.version;
	inode->is_no_elf = !id.version && result->span.changed_at;
	file_unref(take_ptr(&inode->settled));
	int r = add_span(inode, &result->span);
	if (r < 0 || !id.version)
		return r;

	_cleanup_(file_unrefp) struct file *file =
		pool_file(cache->pool, inode->file->path->bytes, inode->file->path->size, id);
	struct file_entry *entry = file ? file_cache_get(cache, file) : NULL;
	if (!entry)
		return -ENOMEM;
	if (job->is_settled)
		inode->settled = file_ref(file);
	entry->size = result->size;
	entry->in_host_root |= result->in_host_root;
	return file_cache_note_use(cache, entry, &result->mapping,
				   result->has_handle ? job->new_handle : NULL);
}

static void drop_answered(struct inode *inode)
{
	size_t kept = 0;

	inode->pending_since = 0;
	for (size_t i = 0; i < inode->waiting.n; i++) {
		struct mapping_ref mapping = inode->waiting.items[i];

		if (is_answered(inode, mapping.time))
			continue;
		inode->waiting.items[kept++] = mapping;
		if (!inode->pending_since || mapping.time < inode->pending_since)
			inode->pending_since = mapping.time;
	}
	inode->waiting.n = kept;
}

static int schedule_inspect(struct identities *identities, struct inode *inode);

static int finish_inspect(struct job *base)
{
	struct inspect_job *job = (struct inspect_job *)base;
	struct inode *inode = job->inode;
	int r = job->failed ? -ENOMEM : 0;

	assert(inode->is_inspecting);
	inode->is_inspecting = false;
	inode->shares_id |= job->shares_id;
	for (size_t i = 0; i < job->results.n && r == 0; i++)
		r = take_result(job, &job->results.items[i]);

	drop_answered(inode);
	return r < 0 ? r : schedule_inspect(job->identities, inode);
}

static void free_inspect(struct job *base)
{
	struct inspect_job *job = (struct inspect_job *)base;

	file_locator_done(&job->locator);
	handle_unref(job->new_handle);
	free(job->mappings.items);
	free(job->results.items);
	free(job);
}

/* The inode itself, held open: then there is no hurry, and no need for the broker. */
static struct handle *settled_handle(const struct identities *identities, const struct inode *inode)
{
	const struct file_entry *entry = file_cache_find(identities->cache, inode->settled);

	return entry ? entry->handle : NULL;
}

static int start_inspect(struct identities *identities, struct inode *inode)
{
	static const struct job_type type = { JOB_INSPECT, run_inspect, finish_inspect,
					      free_inspect };
	struct file_cache *cache = identities->cache;
	uint64_t device = file_device(inode->file);

	if (inode->is_inspecting || inode->waiting.n == 0)
		return 0;
	struct inspect_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct inspect_job){
		.job.type = &type,
		.identities = identities,
		.inode = inode,
		.locator.file = file_ref(inode->file),
		.locator.handle = handle_ref(settled_handle(identities, inode)),
		.locator.users = file_cache_device_users(cache, inode->file),
		.mappings = inode->waiting,
		.new_handle = handle_new(cache->workers, device),
		.is_first = !inode->inspected_at,
	};
	if (job->locator.handle)
		job->former = (struct inspection){
			.span = inode->spans.items[inode->spans.n - 1],
			.size = file_cache_find(cache, inode->settled)->size,
		};
	inode->waiting = (mapping_list){ 0 };
	inode->inspected_at = clock_now();
	int r = workers_submit(cache->workers, &job->job, device);
	inode->is_inspecting = r == 0;
	return r;
}

static int schedule_inspect(struct identities *identities, struct inode *inode)
{
	if (inode->is_inspecting || inode->is_deferred || inode->waiting.n == 0)
		return 0;
	if ((!inode->is_no_elf && !settled_handle(identities, inode)) ||
	    clock_now() >= inode->inspected_at + INSPECT_INTERVAL)
		return start_inspect(identities, inode);

	if (array_push(&identities->deferred, inode) < 0)
		return -ENOMEM;
	inode->is_deferred = true;
	return 0;
}

static struct inode *get_inode(struct identities *identities, struct file *file)
{
	struct inode *inode = idmap_get(&identities->by_file, (uintptr_t)file);
	if (inode)
		return inode;

	inode = calloc(1, sizeof(*inode));
	if (!inode || idmap_put(&identities->by_file, (uintptr_t)file, inode) < 0) {
		free(inode);
		return NULL;
	}
	inode->file = file_ref(file);
	return inode;
}

int identities_request(struct identities *identities, const struct mapped_file *mapped)
{
	struct mapping_ref mapping = {
		.start = mapped->start,
		.end = mapped->end,
		.time = mapped->time,
		.generation = mapped->generation,
		.exited_at = mapped->exited_at,
		.pid = mapped->pid,
		.tid = mapped->tid,
	};

	struct inode *inode = get_inode(identities, mapped->file);
	if (!inode)
		return -ENOMEM;
	inode->requested_at = MAX(inode->requested_at, mapped->time);

	if (is_answered(inode, mapped->time))
		return 0;
	if (inode->waiting.n == WAITING_MAX)
		inode->incomplete_until = MAX(inode->incomplete_until, mapped->time);
	else if (array_push(&inode->waiting, mapping) < 0)
		return -ENOMEM;
	if (!inode->pending_since || mapped->time < inode->pending_since)
		inode->pending_since = mapped->time;
	return schedule_inspect(identities, inode);
}

/* Every request has a span of its own, so this serves data segments only. */
static const struct version_span *find_nearest(const struct inode *inode, uint64_t time)
{
	const struct version_span *nearest = NULL;
	uint64_t least = SEGMENT_SPREAD;

	for (size_t i = 0; i < inode->spans.n; i++) {
		const struct version_span *span = &inode->spans.items[i];
		uint64_t distance = time < span->from ? span->from - time : time - span->to;

		if (distance <= least) {
			least = distance;
			nearest = span;
		}
	}
	return nearest;
}

enum identity_state identities_get(struct identities *identities, const struct file *file,
				   uint64_t time, uint64_t *ret_version)
{
	struct inode *inode = idmap_get(&identities->by_file, (uintptr_t)file);
	if (!inode)
		return IDENTITY_UNKNOWN;

	const struct version_span *span = find_span(inode, time);
	if (!span || !span->changed_at) {
		if (inode->pending_since && (!span || inode->pending_since <= time)) {
			if (start_inspect(identities, inode) < 0 ||
			    workers_lane_is_stalled(identities->cache->workers, JOB_INSPECT,
						    file_device(file)))
				return IDENTITY_UNKNOWN;
			return IDENTITY_PENDING;
		}
		if (time <= inode->incomplete_until)
			return IDENTITY_UNKNOWN;
	}
	if (!span)
		span = find_nearest(inode, time);
	if (!span || !span->version)
		return IDENTITY_UNKNOWN;
	*ret_version = span->version;
	return span->is_hosts_copy ? IDENTITY_IN_HOST_ROOT : IDENTITY_KNOWN;
}

static int sweep(struct identities *identities, uint64_t time)
{
	_cleanup_free_ struct inode **idle =
		calloc(identities->by_file.n + 1, sizeof(struct inode *));
	struct inode *inode;
	size_t n = 0;

	if (!idle)
		return -ENOMEM;
	IDMAP_FOREACH(&identities->by_file, inode)
		if (!inode->pending_since && !inode->is_deferred &&
		    inode->requested_at + RETENTION_TIME < time)
			idle[n++] = inode;
	for (size_t i = 0; i < n; i++) {
		idmap_remove(&identities->by_file, (uintptr_t)idle[i]->file);
		inode_free(idle[i]);
	}
	return 0;
}

int identities_step(struct identities *identities, uint64_t time)
{
	while (identities->deferred.n > 0) {
		struct inode *inode = identities->deferred.items[--identities->deferred.n];

		inode->is_deferred = false;
		int r = start_inspect(identities, inode);
		if (r < 0)
			return r;
	}
	if (time < identities->swept_at + RETENTION_TIME)
		return 0;
	identities->swept_at = time;
	return sweep(identities, time);
}
