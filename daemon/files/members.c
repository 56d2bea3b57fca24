#include "files/members.h"

#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "symbols/elf-dynamic.h"

#define SEARCHES_MAX 4096
#define IDLE_TIME_MAX MINUTE
#define COPY_STEP (64 * KIB)

/* A container without a member is looked into again only after this long. */
#define RETRY_INTERVAL (10 * SECOND)

/* Without section headers, a member is taken to end within this distance of its code. */
#define TRAILING_SIZE_MAX (16 * MIB)

/* Compared as bytes. */
struct search_key {
	struct file *container;
	uint64_t code_offset;
};

struct member_search {
	struct search_key key;
	struct elf_member member; /* Its file is NULL if there is none. */
	uint64_t size, changed_at;
	uint64_t valid_from, valid_to, last_use;
	bool is_running;
};

struct search_job {
	struct job job;
	struct members *members;
	struct member_search *search;
	struct file_locator locator;
	uint64_t code_offset, known_changed_at, room;
	struct handle *handle; /* For the copy; may be NULL. */

	uint64_t began, written_at, changed_at;
	uint64_t offset, size, version; /* Of a new copy. */
	char soname[NAME_MAX + 1];
};

static void release_member(struct members *members, struct member_search *search)
{
	struct file_entry *entry = file_cache_find(members->cache, search->member.file);

	if (entry)
		handle_unref(take_ptr(&entry->handle));
	file_unref(take_ptr(&search->member.file));
	members->size -= search->size;
	search->size = 0;
}

static void search_free(struct members *members, struct member_search *search)
{
	release_member(members, search);
	file_unref(search->key.container);
	free(search);
}

void members_done(struct members *members)
{
	struct member_search *search;

	HASHSET_FOREACH(&members->searches, search)
		search_free(members, search);
	hashset_done(&members->searches);
}

/* Sets the offset and size of the nearest ELF file that starts on a page before the code. */
static bool find_header(struct search_job *job, const struct content *container)
{
	uint64_t page = (uint64_t)getpagesize();
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;

	for (uint64_t at = job->code_offset; at >= page && job->code_offset - at < MEMBERS_SIZE_MAX;
	     at -= page) {
		if (pread_all(container->fd, &header, sizeof(header), at) != sizeof(header))
			return false;
		if (memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
			continue;

		const struct mapping_ref *mapping = &job->locator.mapping;
		uint64_t code_end = job->code_offset - at + (mapping->end - mapping->start);
		uint64_t sections_end =
			header.wide.e_ident[EI_CLASS] == ELFCLASS64
				? header.wide.e_shoff +
					  (uint64_t)header.wide.e_shnum * header.wide.e_shentsize
				: header.narrow.e_shoff + (uint64_t)header.narrow.e_shnum *
								  header.narrow.e_shentsize;
		job->offset = at;
		job->size = MIN(sections_end ?: code_end + TRAILING_SIZE_MAX,
				saturating_sub(container->size, at));
		return true;
	}
	return false;
}

static int copy_member(const struct search_job *job, int container_fd)
{
	_cleanup_close_ int fd = memfd_create("member", MFD_CLOEXEC);
	_cleanup_free_ uint8_t *bytes = malloc(COPY_STEP);

	for (uint64_t at = 0; fd >= 0 && at < job->size; at += COPY_STEP) {
		ssize_t n = bytes ? pread_all(container_fd, bytes, MIN(COPY_STEP, job->size - at),
					      job->offset + at)
				  : 0;

		if (n <= 0 || write_all(fd, bytes, (size_t)n) < 0)
			return -EIO;
	}
	return take_fd(&fd);
}

static void run_search(struct job *base, const struct worker *worker)
{
	_cleanup_(content_done) struct content container = { 0 }, copy = { 0 };
	struct search_job *job = (struct search_job *)base;
	const struct mapping_ref *mapping = &job->locator.mapping;

	job->began = clock_now();
	if (content_open(worker, &job->locator, &container) < 0)
		return;
	job->changed_at = container.changed_at;
	job->written_at = content_written_at(&container);
	if (job->changed_at == job->known_changed_at || !job->handle ||
	    !find_header(job, &container) || job->size > job->room)
		return;

	int fd = copy_member(job, container.fd);
	if (fd < 0 || content_adopt(fd, 0, &copy) < 0 || !content_is_unchanged(&container) ||
	    !layout_has_code(&copy.elf.layout, job->code_offset - job->offset,
			     mapping->end - mapping->start))
		return;
	if (!elf_file_soname(&copy.elf, job->soname))
		job->soname[0] = '\0';
	job->version = copy.version;
	job->handle->fd = copy.fd;
	copy.owns_fd = false;
}

/* Its path is the container's, and then "!/" and its SONAME if it has one. */
static int adopt_member(struct search_job *job)
{
	_cleanup_(buffer_done) struct buffer path = { 0 };
	struct file_cache *cache = job->members->cache;
	struct member_search *search = job->search;

	buffer_printf(&path, "%s%s%s", search->key.container->path->bytes,
		      job->soname[0] ? "!/" : "", job->soname);
	if (!path.failed)
		search->member.file = pool_file(cache->pool, (char *)path.data, path.size,
						(struct file_id){ .version = job->version });

	struct file_entry *entry =
		search->member.file ? file_cache_get(cache, search->member.file) : NULL;
	if (!entry)
		return -ENOMEM;
	search->member.offset = job->offset;
	search->size = entry->size = job->size;
	job->members->size += job->size;
	if (!entry->handle)
		entry->handle = handle_ref(job->handle);
	return file_cache_want(cache, entry);
}

static int finish_search(struct job *base)
{
	struct search_job *job = (struct search_job *)base;
	struct member_search *search = job->search;

	search->is_running = false;
	search->valid_to = MAX(job->began, job->locator.mapping.time);
	if (job->changed_at && job->changed_at == job->known_changed_at)
		return 0;
	release_member(job->members, search);
	search->changed_at = job->changed_at;
	search->valid_from = job->written_at;
	return job->version ? adopt_member(job) : 0;
}

static void free_search(struct job *base)
{
	struct search_job *job = (struct search_job *)base;

	file_locator_done(&job->locator);
	handle_unref(job->handle);
	free(job);
}

static void start_search(struct members *members, struct member_search *search,
			 const struct process *process, const struct mapping *mapping)
{
	static const struct job_type type = { JOB_READ, run_search, finish_search, free_search };
	struct file_cache *cache = members->cache;

	struct search_job *job = malloc(sizeof(*job));
	if (!job)
		return;
	*job = (struct search_job){
		.job.type = &type,
		.members = members,
		.search = search,
		.locator = {
			.file = file_ref(mapping->file),
			.mapping = { mapping->start, space_line_end(&process->memory->space, mapping), mapping->born, .pid = process->pid, .tid = process_living_thread(process) },
			.users = file_cache_device_users(cache, mapping->file),
		},
		.code_offset = mapping->offset,
		.known_changed_at = search->changed_at,
		.room = saturating_sub(MEMBERS_SIZE_MAX + search->size, members->size),
		.handle = handle_new(cache->workers, DEVICE_OF_STORE),
	};
	search->is_running =
		workers_submit(cache->workers, &job->job, file_device(mapping->file)) == 0;
}

static uint64_t key_hash(const struct search_key *key)
{
	return hash_bytes(key, sizeof(*key), 0);
}

static bool search_matches(const void *item, const void *key)
{
	return memcmp(item, key, sizeof(struct search_key)) == 0;
}

static struct member_search *get_search(struct members *members, struct search_key key)
{
	struct member_search *search =
		hashset_find(&members->searches, key_hash(&key), search_matches, &key);
	if (search || hashset_size(&members->searches) == SEARCHES_MAX)
		return search;

	search = calloc(1, sizeof(*search));
	if (!search || hashset_add(&members->searches, key_hash(&key), search) < 0) {
		free(search);
		return NULL;
	}
	search->key = (struct search_key){ file_ref(key.container), key.code_offset };
	return search;
}

const struct elf_member *members_get(struct members *members, const struct process *process,
				     const struct mapping *mapping, bool *ret_pending)
{
	struct member_search *search =
		mapping->offset
			? get_search(members, (struct search_key){ mapping->file, mapping->offset })
			: NULL;

	*ret_pending = false;
	if (!search)
		return NULL;
	search->last_use = members->swept_at;

	bool is_known =
		search->valid_to &&
		mapping->born <=
			search->valid_to +
				(search->member.file || !search->changed_at ? 0 : RETRY_INTERVAL);
	if (is_known)
		return search->member.file && mapping->born >= search->valid_from ? &search->member
										  : NULL;
	if (!search->is_running)
		start_search(members, search, process, mapping);
	*ret_pending =
		search->is_running && !workers_lane_is_stalled(members->cache->workers, JOB_READ,
							       file_device(mapping->file));
	return NULL;
}

void members_step(struct members *members)
{
	ARRAY(struct member_search *) idle = { 0 };
	uint64_t now = clock_now();
	struct member_search *search;

	if (now < members->swept_at + IDLE_TIME_MAX)
		return;
	HASHSET_FOREACH(&members->searches, search)
		if (!search->is_running && search->last_use < members->swept_at &&
		    array_push(&idle, search) < 0)
			break;
	for (size_t i = 0; i < idle.n; i++) {
		hashset_remove(&members->searches, key_hash(&idle.items[i]->key), idle.items[i]);
		search_free(members, idle.items[i]);
	}
	free(idle.items);
	members->swept_at = now;
}
