#include "files/identity.h"

#include <string.h>

/* A file that is mapped over and over is looked at this often, unless it has changed lately. */
#define LOOK_INTERVAL (100 * MSEC)
#define SETTLED_AGE (10 * SECOND)

/* How far a data segment's mapping may lie from that of its code. */
#define SEGMENT_SPREAD SECOND

#define MEMORY_SPAN (10 * SECOND)
#define SIGHTINGS_MAX 256
#define WITNESSES_MAX 4096

/* From one time to another, mappings of the inode showed this. Version 0 stands for unknown. */
struct sighting {
	uint64_t from, to;
	uint64_t changed_at; /* The ctime, or 0 if it speaks for requests at its ends only. */
	uint64_t version;
};

typedef ARRAY(struct mapping_ref) witness_list;

struct inode {
	struct file *file;
	witness_list waiting;
	ARRAY(struct sighting) sightings; /* The later of two overrules the earlier. */
	uint64_t pending_since;		  /* The earliest request without an answer, or 0. */
	uint64_t incomplete_until;	  /* Requests or answers up to then have been dropped. */
	uint64_t requested_at, looked_at;
	struct file *settled; /* Its version, if it has had that for long, and can be shared. */
	bool is_looking, is_deferred, shares_id, is_no_elf;
};

struct finding {
	struct sighting sighting;
	struct mapping_ref witness;
	uint64_t size;
	bool in_host_root, has_handle;
};

struct look_job {
	struct job job;
	struct identities *identities;
	struct inode *inode;
	struct file_locator where;
	witness_list witnesses;
	struct handle *keeper; /* For the file that is found; may be NULL. */
	bool is_first;
	struct finding former; /* With @where.handle: what made the file count as settled. */

	ARRAY(struct finding) findings;
	bool shares_id, is_settled, failed;
};

static void inode_free(struct inode *inode)
{
	file_unref(inode->file);
	file_unref(inode->settled);
	free(inode->waiting.items);
	free(inode->sightings.items);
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

static bool covers(const struct sighting *sighting, uint64_t time)
{
	return sighting->from <= time && time <= sighting->to;
}

static const struct sighting *find_sighting(const struct inode *inode, uint64_t time)
{
	for (size_t i = inode->sightings.n; i-- > 0;)
		if (covers(&inode->sightings.items[i], time))
			return &inode->sightings.items[i];
	return NULL;
}

/* Whether a look has spoken for a mapping at @time, so that another could add nothing. */
static bool is_answered(const struct inode *inode, uint64_t time)
{
	const struct sighting *sighting = find_sighting(inode, time);

	return sighting && (sighting->changed_at || sighting->from == time || sighting->to == time);
}

/* For which times @content speaks, having been opened at @began or later. */
static struct sighting sight(const struct content *content, const struct mapping_ref *witness,
			     uint64_t began)
{
	uint64_t now = clock_now(), wall = clock_read(CLOCK_REALTIME);
	struct sighting sighting = {
		.to = began,
		.changed_at = content->changed_at,
		.version = content->version,
	};

	/* A time in the future is from another clock, and tells nothing. */
	if (content->changed_at <= wall)
		sighting.from = saturating_sub(now + time_stamp_lag(content->changed_at),
					       wall - content->changed_at);
	uint64_t written_at = MIN(content->modified_at, content->changed_at);
	if (content->is_live &&
	    saturating_sub(now, saturating_sub(wall, written_at)) <= witness->time)
		sighting.from = MIN(sighting.from, witness->time);
	/* Nobody can write to a program while it runs. */
	if (content->elf.is_program && sighting.from <= witness->exited_at)
		sighting.from = MIN(sighting.from, witness->time);
	return sighting;
}

static struct finding look(struct look_job *job, const struct worker *worker,
			   const struct file_locator *where)
{
	_cleanup_(content_done) struct content content = { 0 };
	uint64_t began = clock_now(), time = where->witness.time;
	struct finding finding = { .sighting = { time, time }, .witness = where->witness };

	if (content_open(worker, where, &content) < 0)
		return finding;
	job->shares_id = content.shares_id;

	struct sighting sighting = sight(&content, &where->witness, MAX(began, time));
	job->is_settled = !content.shares_id && sighting.from + SETTLED_AGE < began;
	if (!content.version) /* Generated code changes all the time, and stays unknown. */
		sighting.from = time;
	if (!covers(&sighting, time))
		return finding;
	if (content.shares_id)
		finding.sighting.version = sighting.version;
	else
		finding.sighting = sighting;
	if (!content.version)
		return finding;

	finding.size = content.size;
	/* Asked now, because soon the path may lead elsewhere, and the process be gone. */
	finding.in_host_root = job->is_first && content_is_in_host_root(worker, where->file);
	if (job->keeper && job->keeper->fd < 0 && content.owns_fd) {
		job->keeper->fd = content.fd;
		content.owns_fd = false;
		finding.has_handle = true;
	}
	return finding;
}

/* Every write moves ctime, so a settled file with the same one need not be read again. */
static bool is_as_before(struct look_job *job, struct finding *ret)
{
	uint64_t began = clock_now();

	*ret = job->former;
	ret->sighting.to = began;
	ret->witness = job->witnesses.items[job->witnesses.n - 1];
	for (size_t i = 0; i < job->witnesses.n; i++)
		if (!covers(&ret->sighting, job->witnesses.items[i].time))
			return false;
	return ret->sighting.changed_at &&
	       handle_changed_at(job->where.handle) == ret->sighting.changed_at;
}

static void run_look(struct job *base, const struct worker *worker)
{
	struct look_job *job = (struct look_job *)base;
	struct file_locator where = job->where;
	struct finding same;

	if (where.handle && is_as_before(job, &same)) {
		job->is_settled = true;
		job->failed = array_push(&job->findings, same) < 0;
		return;
	}
	for (size_t i = 0; i < job->witnesses.n && !worker_is_stopping(worker); i++) {
		where.witness = job->witnesses.items[i];
		if (job->findings.n > 0 && !job->shares_id) {
			struct finding *last = &job->findings.items[job->findings.n - 1];

			if (covers(&last->sighting, where.witness.time)) {
				last->witness = where.witness;
				continue;
			}
		}

		struct finding finding = look(job, worker, &where);
		if (where.handle && !job->is_settled) {
			where.handle = NULL;
			finding = look(job, worker, &where);
		}
		job->failed = array_push(&job->findings, finding) < 0;
		if (job->failed)
			return;
	}
}

/* Whether @sighting only carries the last one further. */
static bool continues(const struct inode *inode, const struct sighting *sighting)
{
	if (inode->sightings.n == 0)
		return false;

	const struct sighting *last = &inode->sightings.items[inode->sightings.n - 1];
	if (last->version != sighting->version || last->changed_at != sighting->changed_at)
		return false;
	for (size_t i = 0; i + 1 < inode->sightings.n && !sighting->changed_at; i++)
		if (inode->sightings.items[i].to >= MIN(last->from, sighting->from))
			return false;
	return true;
}

static int add_sighting(struct inode *inode, const struct sighting *sighting)
{
	struct sighting *all = inode->sightings.items;

	if (continues(inode, sighting)) {
		struct sighting *last = &all[inode->sightings.n - 1];

		last->from = MIN(last->from, sighting->from);
		last->to = MAX(last->to, sighting->to);
		return 0;
	}
	if (inode->sightings.n == SIGHTINGS_MAX) {
		inode->incomplete_until = MAX(inode->incomplete_until, all[0].to);
		memmove(all, all + 1, --inode->sightings.n * sizeof(*all));
	}
	return array_push(&inode->sightings, *sighting);
}

static int take_finding(struct look_job *job, const struct finding *finding)
{
	struct file_cache *cache = job->identities->cache;
	struct inode *inode = job->inode;
	struct file_id id = inode->file->id;

	id.version = finding->sighting.version;
	inode->is_no_elf = !id.version && finding->sighting.changed_at;
	file_unref(take_ptr(&inode->settled));
	int r = add_sighting(inode, &finding->sighting);
	if (r < 0 || !id.version)
		return r;

	_cleanup_(file_unrefp) struct file *file =
		pool_file(cache->pool, inode->file->path->bytes, inode->file->path->size, id);
	struct file_entry *known = file ? file_cache_get(cache, file) : NULL;
	if (!known)
		return -ENOMEM;
	if (job->is_settled)
		inode->settled = file_ref(file);
	known->size = finding->size;
	known->in_host_root |= finding->in_host_root;
	return file_cache_note_use(cache, known, &finding->witness,
				   finding->has_handle ? job->keeper : NULL);
}

static void drop_answered(struct inode *inode)
{
	size_t kept = 0;

	inode->pending_since = 0;
	for (size_t i = 0; i < inode->waiting.n; i++) {
		struct mapping_ref witness = inode->waiting.items[i];

		if (is_answered(inode, witness.time))
			continue;
		inode->waiting.items[kept++] = witness;
		if (!inode->pending_since || witness.time < inode->pending_since)
			inode->pending_since = witness.time;
	}
	inode->waiting.n = kept;
}

static int consider_look(struct identities *identities, struct inode *inode);

static int finish_look(struct job *base)
{
	struct look_job *job = (struct look_job *)base;
	struct inode *inode = job->inode;
	int r = job->failed ? -ENOMEM : 0;

	inode->is_looking = false;
	inode->shares_id |= job->shares_id;
	for (size_t i = 0; i < job->findings.n && r == 0; i++)
		r = take_finding(job, &job->findings.items[i]);

	drop_answered(inode);
	return r < 0 ? r : consider_look(job->identities, inode);
}

static void free_look(struct job *base)
{
	struct look_job *job = (struct look_job *)base;

	whereabouts_done(&job->where);
	handle_unref(job->keeper);
	free(job->witnesses.items);
	free(job->findings.items);
	free(job);
}

/* The inode itself, held open: then there is no hurry, and no need for the broker. */
static struct handle *settled_handle(const struct identities *identities, const struct inode *inode)
{
	const struct file_entry *known = file_cache_find(identities->cache, inode->settled);

	return known ? known->handle : NULL;
}

static int start_look(struct identities *identities, struct inode *inode)
{
	static const struct job_type type = { JOB_LOOK, run_look, finish_look, free_look };
	struct file_cache *cache = identities->cache;
	uint64_t device = file_device(inode->file);

	if (inode->is_looking || inode->waiting.n == 0)
		return 0;
	struct look_job *job = malloc(sizeof(*job));
	if (!job)
		return -ENOMEM;
	*job = (struct look_job){
		.job.type = &type,
		.identities = identities,
		.inode = inode,
		.where.file = file_ref(inode->file),
		.where.handle = handle_ref(settled_handle(identities, inode)),
		.where.residents = file_cache_residents(cache, inode->file),
		.witnesses = inode->waiting,
		.keeper = handle_new(cache->workers, device),
		.is_first = !inode->looked_at,
	};
	if (job->where.handle)
		job->former = (struct finding){
			.sighting = inode->sightings.items[inode->sightings.n - 1],
			.size = file_cache_find(cache, inode->settled)->size,
		};
	inode->waiting = (witness_list){ 0 };
	inode->looked_at = clock_now();
	int r = workers_submit(cache->workers, &job->job, device);
	inode->is_looking = r == 0;
	return r;
}

static int consider_look(struct identities *identities, struct inode *inode)
{
	if (inode->is_looking || inode->is_deferred || inode->waiting.n == 0)
		return 0;
	if ((!inode->is_no_elf && !settled_handle(identities, inode)) ||
	    clock_now() >= inode->looked_at + LOOK_INTERVAL)
		return start_look(identities, inode);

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
	struct mapping_ref witness = {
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
	if (inode->waiting.n == WITNESSES_MAX)
		inode->incomplete_until = MAX(inode->incomplete_until, mapped->time);
	else if (array_push(&inode->waiting, witness) < 0)
		return -ENOMEM;
	if (!inode->pending_since || mapped->time < inode->pending_since)
		inode->pending_since = mapped->time;
	return consider_look(identities, inode);
}

/* Every request has a sighting of its own, so this serves data segments only. */
static const struct sighting *find_nearest(const struct inode *inode, uint64_t time)
{
	const struct sighting *nearest = NULL;
	uint64_t least = SEGMENT_SPREAD;

	for (size_t i = 0; i < inode->sightings.n; i++) {
		const struct sighting *sighting = &inode->sightings.items[i];
		uint64_t distance =
			time < sighting->from ? sighting->from - time : time - sighting->to;

		if (distance <= least) {
			least = distance;
			nearest = sighting;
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

	const struct sighting *sighting = find_sighting(inode, time);
	if (!sighting || !sighting->changed_at) {
		if (inode->pending_since && (!sighting || inode->pending_since <= time)) {
			if (start_look(identities, inode) < 0 ||
			    workers_lane_is_stalled(identities->cache->workers, JOB_LOOK,
						    file_device(file)))
				return IDENTITY_UNKNOWN;
			return IDENTITY_PENDING;
		}
		if (time <= inode->incomplete_until)
			return IDENTITY_UNKNOWN;
	}
	if (!sighting)
		sighting = find_nearest(inode, time);
	if (!sighting || !sighting->version)
		return IDENTITY_UNKNOWN;
	*ret_version = sighting->version;
	return IDENTITY_KNOWN;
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
		    inode->requested_at + MEMORY_SPAN < time)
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
		int r = start_look(identities, inode);
		if (r < 0)
			return r;
	}
	if (time < identities->swept_at + MEMORY_SPAN)
		return 0;
	identities->swept_at = time;
	return sweep(identities, time);
}
