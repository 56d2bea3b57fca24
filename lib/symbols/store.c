#include "symbols/store.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"

#define ENTRY_SUFFIX ".sym"
#define LINES_SUFFIX ".lines"
#define TEMPORARY_SUFFIX ".tmp"
#define HEX_DIGITS "0123456789abcdef"

/* Larger entries are not read back before they are used again, to spare the daemon's memory. */
#define CHECKED_SIZE_MAX (4 * MIB)

struct store {
	int log_dir_fd;
	_Atomic uint64_t max_size, max_age;

	pthread_mutex_t lock;
	bool surveyed;
	uint64_t entry_bytes, draft_bytes; /* As taken of the disk. */
	uint64_t n_drafts;		   /* So far; it names them. */
};

/* An entry being written. */
struct pending_entry {
	struct store *store;
	int fd;
	uint64_t size;
};

struct stored_entry {
	uint64_t used_at, size;
	struct store_path path;
};

struct survey {
	int log_dir_fd;
	ARRAY(struct stored_entry) entries;
};

static char *put_hex(char *text, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		*text++ = HEX_DIGITS[bytes[i] >> 4];
		*text++ = HEX_DIGITS[bytes[i] & 15];
	}
	return text;
}

static struct store_path path_with_suffix(const struct object *object, const char *suffix)
{
	struct store_path path;
	char *end =
		put_hex(stpcpy(path.text, STORE_DIRECTORY "/"), object->hash, CONTENT_HASH_SIZE);

	if (object->build_id_size)
		end = put_hex(stpcpy(end, "-"), object->build_id, object->build_id_size);
	stpcpy(end, suffix);
	return path;
}

struct store_path store_path(const struct object *object)
{
	return path_with_suffix(object, ENTRY_SUFFIX);
}

struct store_path store_lines_path(const struct object *object)
{
	return path_with_suffix(object, LINES_SUFFIX);
}

static bool is_named_like(const char *name, const char *suffix)
{
	size_t digits = strspn(name, HEX_DIGITS);

	if (digits != 2 * (size_t)CONTENT_HASH_SIZE)
		return false;
	name += digits;
	if (*name == '-') {
		digits = strspn(++name, HEX_DIGITS);
		if (digits > 2 * (size_t)BUILD_ID_SIZE_MAX)
			return false;
		name += digits;
	}
	return strcmp(name, suffix) == 0;
}

static int list_files(int log_dir_fd, const char *suffix, store_visitor visit, void *context)
{
	_cleanup_(closedirp) DIR *directory = open_listing(log_dir_fd, STORE_DIRECTORY);
	if (!directory)
		return errno == ENOENT ? 0 : -errno;

	for (;;) {
		struct store_path path;

		const struct dirent *file = next_entry(directory);
		if (!file)
			return -errno;
		if (!is_named_like(file->d_name, suffix))
			continue;
		stpcpy(stpcpy(path.text, STORE_DIRECTORY "/"), file->d_name);
		int r = visit(context, path.text);
		if (r < 0)
			return r;
	}
}

int store_list(int log_dir_fd, store_visitor visit, void *context)
{
	return list_files(log_dir_fd, ENTRY_SUFFIX, visit, context)
		       ?: list_files(log_dir_fd, LINES_SUFFIX, visit, context);
}

int store_load(int log_dir_fd, const char *path, struct entry **ret, const char **ret_problem)
{
	_cleanup_(buffer_done) struct buffer bytes = { 0 };
	_cleanup_(entry_freep) struct entry *entry = NULL;
	struct stat status;

	_cleanup_close_ int fd =
		openat(log_dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > ENTRY_SIZE_MAX) {
		*ret_problem = "it is not a symbol table of mmapd's";
		return -EBADMSG;
	}
	if (!buffer_room(&bytes, (size_t)status.st_size))
		return -ENOMEM;
	ssize_t n = pread_all(fd, bytes.data, (size_t)status.st_size, 0);
	if (n < 0)
		return (int)n;
	bytes.size = (size_t)n;

	int r = entry_open(&bytes, &entry, ret_problem);
	if (r < 0)
		return r;
	const char *suffix = entry_flags(entry) & ENTRY_LINES ? LINES_SUFFIX : ENTRY_SUFFIX;
	if (strcmp(path_with_suffix(entry_object(entry), suffix).text, path) != 0) {
		*ret_problem = "it holds the symbols of another object";
		return -EBADMSG;
	}
	*ret = take_ptr(&entry);
	return 0;
}

int store_new(int log_dir_fd, struct store **ret)
{
	_cleanup_close_ int fd = fcntl(log_dir_fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return -errno;

	struct store *store = malloc(sizeof(*store));
	if (!store)
		return -ENOMEM;
	*store = (struct store){
		.log_dir_fd = take_fd(&fd),
		.max_size = UINT64_MAX,
		.max_age = UINT64_MAX,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	*ret = store;
	return 0;
}

void store_free(struct store *store)
{
	if (!store)
		return;
	close(store->log_dir_fd);
	free(store);
}

int store_directory(const struct store *store)
{
	return store->log_dir_fd;
}

void store_set_max_size(struct store *store, uint64_t max_size)
{
	store->max_size = max_size;
}

void store_set_max_age(struct store *store, uint64_t max_age)
{
	store->max_age = max_age;
}

static int note_entry(void *context, const char *path)
{
	struct survey *survey = context;
	struct stat status;

	if (fstatat(survey->log_dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;

	struct stored_entry stored = { timespec_to_ns(status.st_mtim),
				       disk_use((uint64_t)status.st_size) };
	stpcpy(stored.path.text, path);
	return array_push(&survey->entries, stored);
}

static int remove_file(void *context, const char *path)
{
	const struct store *store = context;

	unlinkat(store->log_dir_fd, path, 0);
	return 0;
}

static int compare_use(const void *a, const void *b)
{
	const struct stored_entry *x = a, *y = b;

	return COMPARE(x->used_at, y->used_at);
}

/* With the lock held. Counts the entries, and removes some until at most @room is taken. */
static int trim_to(struct store *store, uint64_t room)
{
	struct survey survey = { .log_dir_fd = store->log_dir_fd };
	uint64_t oldest = saturating_sub(clock_read(CLOCK_REALTIME), store->max_age);

	/* What a killed daemon left half written. */
	if (!store->surveyed)
		list_files(store->log_dir_fd, TEMPORARY_SUFFIX, remove_file, store);

	int r = store_list(store->log_dir_fd, note_entry, &survey);
	if (r == 0) {
		store->surveyed = true;
		store->entry_bytes = 0;
		for (size_t i = 0; i < survey.entries.n; i++)
			store->entry_bytes += survey.entries.items[i].size;
		array_sort(&survey.entries, compare_use);
	}
	for (size_t i = 0; i < survey.entries.n && r == 0; i++) {
		const struct stored_entry *stored = &survey.entries.items[i];

		if (stored->used_at >= oldest && store->entry_bytes + store->draft_bytes <= room)
			break;
		if (unlinkat(store->log_dir_fd, stored->path.text, 0) == 0)
			store->entry_bytes -= stored->size;
	}
	free(survey.entries.items);
	return r;
}

int store_trim(struct store *store)
{
	pthread_mutex_lock(&store->lock);
	int r = trim_to(store, store->max_size);
	pthread_mutex_unlock(&store->lock);
	return r;
}

int store_touch(struct store *store, const struct object *object)
{
	utimensat(store->log_dir_fd, store_lines_path(object).text, NULL, 0);
	return utimensat(store->log_dir_fd, store_path(object).text, NULL, 0) < 0 ? -errno : 0;
}

enum store_holding store_holding(struct store *store, const struct object *object)
{
	_cleanup_(entry_freep) struct entry *entry = NULL;
	struct store_path path = store_path(object);
	const char *problem;
	struct stat status;

	if (fstatat(store->log_dir_fd, path.text, &status, 0) < 0)
		return STORE_HAS_NOTHING;
	if ((uint64_t)status.st_size > CHECKED_SIZE_MAX)
		return STORE_HAS_ALL;

	int r = store_load(store->log_dir_fd, path.text, &entry, &problem);
	if (r == -EPROTONOSUPPORT)
		return STORE_HAS_ALL;
	if (!entry || entry_check(entry, &problem) < 0)
		return STORE_HAS_NOTHING;
	if (entry_is_full(entry))
		return STORE_HAS_ALL;
	return entry_flags(entry) & ENTRY_UNNAMED ? STORE_HAS_SOME : STORE_HAS_NOTHING;
}

/* Room is made before each write, so that the limit holds at every moment. */
static int write_draft(void *context, const void *data, size_t size)
{
	struct pending_entry *draft = context;
	struct store *store = draft->store;
	uint64_t max_size = store->max_size;
	int r = 0;

	if (disk_use(draft->size + size) > max_size / 2)
		return -EFBIG;

	pthread_mutex_lock(&store->lock);
	store->draft_bytes += disk_use(draft->size + size) - disk_use(draft->size);
	draft->size += size;
	/* A little more than needed, or a full store would be listed for every write. */
	if (store->entry_bytes + store->draft_bytes > max_size)
		r = trim_to(store, max_size - max_size / 16);
	if (r == 0 && store->entry_bytes + store->draft_bytes > max_size)
		r = -ENOSPC;
	pthread_mutex_unlock(&store->lock);
	return r < 0 ? r : write_all(draft->fd, data, size);
}

static int open_draft(struct store *store, struct store_path *path)
{
	pthread_mutex_lock(&store->lock);
	int r = store->surveyed ? 0 : trim_to(store, store->max_size);
	uint64_t number = store->n_drafts++;
	pthread_mutex_unlock(&store->lock);
	if (r < 0)
		return r;

	if (mkdirat(store->log_dir_fd, STORE_DIRECTORY, 0750) < 0 && errno != EEXIST)
		return -errno;
	snprintf(path->text, sizeof(path->text), STORE_DIRECTORY "/%0*jx" TEMPORARY_SUFFIX,
		 2 * CONTENT_HASH_SIZE, (uintmax_t)number);
	int fd = openat(store->log_dir_fd, path->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			0640);
	return fd < 0 ? -errno : fd;
}

int store_add_at(struct store *store, struct store_path path, entry_producer produce, void *context)
{
	struct store_path temporary;

	_cleanup_close_ int fd = open_draft(store, &temporary);
	if (fd < 0)
		return fd;

	struct pending_entry draft = { .store = store, .fd = fd };
	int r = produce(context, (struct entry_output){ write_draft, &draft });
	if (r == 0 && fdatasync(fd) < 0)
		r = -errno;

	/* An entry that this one replaces stays counted until the next listing, which is safe. */
	pthread_mutex_lock(&store->lock);
	if (r == 0 && renameat(store->log_dir_fd, temporary.text, store->log_dir_fd, path.text) < 0)
		r = -errno;
	if (r == 0)
		store->entry_bytes += disk_use(draft.size);
	else
		remove_file(store, temporary.text);
	store->draft_bytes -= disk_use(draft.size);
	pthread_mutex_unlock(&store->lock);
	return r;
}
