#include "answers/process-files.h"

#include <string.h>

#include "answers/filename.h"

#define PERMS_COUNT 16

struct file_use {
	struct file *file; /* The versioned one, once there is one. */
	uint64_t bytes[PERMS_COUNT];
	uint64_t since[PERMS_COUNT]; /* 0 where no lifetime is open. */
	uint16_t doubtful;	     /* A bit for each set of permissions. */
	bool has_code;
};

static bool is_told(const struct process_files *files, const struct file_use *use, unsigned perms)
{
	return files->selected && use->since[perms] &&
	       (!use->has_code || (perms & (PERM_EXEC | PERM_SHARED)));
}

static struct lifetime lifetime_of(const struct process_files *files, const struct file_use *use,
				   unsigned perms)
{
	return (struct lifetime){
		.file = use->file,
		.process = files->id,
		.pid = files->pid,
		.inner_pid = files->inner_pid,
		.comm = files->comm,
		.cgroup = files->cgroup,
		.pod = files->pod,
		.since = use->since[perms],
		.perms = (uint8_t)perms,
		.certain = !(use->doubtful & 1U << perms),
	};
}

static bool holds(const void *item, const void *key)
{
	const struct file *held = ((const struct file_use *)item)->file;

	return held == key || (file_same_backing(held, key) &&
			       file_is_sysv_segment(held) == file_is_sysv_segment(key));
}

static void use_free(struct file_use *use)
{
	file_unref(use->file);
	free(use);
}

static struct file_use *use_for(struct process_files *files, struct file *file)
{
	struct file_use *use = hashset_find(&files->uses, file->id.inode, holds, file);
	if (use)
		return use;

	use = calloc(1, sizeof(*use));
	if (!use || hashset_add(&files->uses, file->id.inode, use) < 0) {
		free(use);
		return NULL;
	}
	use->file = file_ref(file);
	return use;
}

int process_files_gain(struct process_files *files, const struct mapping *mapping, uint64_t since,
		       bool exact)
{
	if (!file_is_backed(mapping->file) || mapping->start >= mapping->end)
		return 0;
	struct file_use *use = use_for(files, mapping->file);
	if (!use)
		return -ENOMEM;

	unsigned perms = mapping->perms % PERMS_COUNT;
	if (mapping->file->id.version && !use->file->object) {
		file_ref(mapping->file);
		file_unref(use->file);
		use->file = mapping->file;
	}
	use->has_code |= (perms & (PERM_EXEC | PERM_SHARED)) == PERM_EXEC;
	use->bytes[perms] += mapping->end - mapping->start;
	if (!use->since[perms] || since < use->since[perms]) {
		use->since[perms] = MAX(since, 1);
		use->doubtful &= (uint16_t) ~(1U << perms);
		use->doubtful |= (uint16_t)(!exact << perms);
	}
	return 0;
}

int process_files_inherit(struct process_files *child, const struct process_files *parent,
			  uint64_t now)
{
	const struct file_use *inherited;

	HASHSET_FOREACH(&parent->uses, inherited) {
		struct file_use *use = use_for(child, inherited->file);
		if (!use)
			return -ENOMEM;

		use->has_code = inherited->has_code;
		memcpy(use->bytes, inherited->bytes, sizeof(use->bytes));
		for (unsigned perms = 0; perms < PERMS_COUNT; perms++)
			use->since[perms] = use->bytes[perms] ? MAX(now, 1) : 0;
	}
	return 0;
}

int process_files_lose(struct process_files *files, const struct space *space, uint64_t start,
		       uint64_t end)
{
	SPACE_FOREACH_IN(space, start, end, mapping) {
		if (!file_is_backed(mapping->file))
			continue;
		struct file_use *use =
			hashset_find(&files->uses, mapping->file->id.inode, holds, mapping->file);
		if (!use)
			continue;

		uint64_t *bytes = &use->bytes[mapping->perms % PERMS_COUNT];
		*bytes =
			saturating_sub(*bytes, MIN(mapping->end, end) - MAX(mapping->start, start));
		if (*bytes == 0 && array_push(&files->emptied, use) < 0)
			return -ENOMEM;
	}
	return 0;
}

int process_files_lose_all(struct process_files *files)
{
	struct file_use *use;

	HASHSET_FOREACH(&files->uses, use) {
		memset(use->bytes, 0, sizeof(use->bytes));
		if (array_push(&files->emptied, use) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_uses(const void *a, const void *b)
{
	const struct file_use *x = *(struct file_use *const *)a, *y = *(struct file_use *const *)b;
	int order = strcmp(x->file->path->bytes, y->file->path->bytes);

	return order ?: memcmp(&x->file->id, &y->file->id, sizeof(x->file->id)) ?: COMPARE(x, y);
}

/* Returns 1 if any lifetime of @use goes on, 0 if none does, or a negative errno. */
static int end_empty(const struct process_files *files, struct file_use *use, uint64_t now,
		     bool exact, lifetime_sink ended, void *context)
{
	bool goes_on = false;

	for (unsigned perms = 0; perms < PERMS_COUNT; perms++) {
		if (use->bytes[perms]) {
			goes_on = true;
			continue;
		}
		if (is_told(files, use, perms)) {
			struct lifetime lifetime = lifetime_of(files, use, perms);

			lifetime.until = MAX(now, lifetime.since);
			lifetime.certain &= exact;
			int r = ended(context, &lifetime);
			if (r < 0)
				return r;
		}
		use->since[perms] = 0;
	}
	return goes_on;
}

int process_files_settle(struct process_files *files, uint64_t now, bool exact, lifetime_sink ended,
			 void *context)
{
	struct file_use **emptied = files->emptied.items;
	size_t n = files->emptied.n;

	array_sort(&files->emptied, compare_uses);
	files->emptied.n = 0;
	for (size_t i = 0; i < n; i++) {
		if (i + 1 < n && emptied[i + 1] == emptied[i])
			continue;
		int r = end_empty(files, emptied[i], now, exact, ended, context);
		if (r < 0)
			return r;
		if (r == 0) {
			hashset_remove(&files->uses, emptied[i]->file->id.inode, emptied[i]);
			use_free(emptied[i]);
		}
	}
	return 0;
}

int process_files_visit(const struct process_files *files, lifetime_sink visit, void *context)
{
	ARRAY(const struct file_use *) sorted = { 0 };
	const struct file_use *use;
	int r = 0;

	HASHSET_FOREACH(&files->uses, use)
		if (r == 0)
			r = array_push(&sorted, use);
	array_sort(&sorted, compare_uses);

	for (size_t i = 0; i < sorted.n; i++) {
		for (unsigned perms = 0; r == 0 && perms < PERMS_COUNT; perms++) {
			if (!is_told(files, sorted.items[i], perms))
				continue;
			struct lifetime lifetime = lifetime_of(files, sorted.items[i], perms);

			r = visit(context, &lifetime);
		}
	}
	free(sorted.items);
	return r;
}

void process_files_free(struct process_files *files)
{
	struct file_use *use;

	HASHSET_FOREACH(&files->uses, use)
		use_free(use);
	hashset_done(&files->uses);
	free(files->emptied.items);
	text_unref(files->comm);
	text_unref(files->cgroup);
	pod_unref(&files->pod);
	free(files);
}
