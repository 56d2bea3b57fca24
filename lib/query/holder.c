#include "query/holder.h"

#include <string.h>

#include "query/filename.h"

#define PERMS_COUNT 16

struct holding {
	struct file *file; /* The versioned one, once there is one. */
	uint64_t bytes[PERMS_COUNT];
	uint64_t since[PERMS_COUNT]; /* 0 where no lifetime is open. */
	uint16_t doubtful;	     /* A bit for each set of permissions. */
	bool has_code;
};

static bool is_told(const struct holder *holder, const struct holding *holding, unsigned perms)
{
	return holder->selected && holding->since[perms] &&
	       (!holding->has_code || (perms & (PERM_EXEC | PERM_SHARED)));
}

static struct lifetime lifetime_of(const struct holder *holder, const struct holding *holding,
				   unsigned perms)
{
	return (struct lifetime){
		.file = holding->file,
		.process = holder->id,
		.pid = holder->pid,
		.inner_pid = holder->inner_pid,
		.comm = holder->comm,
		.cgroup = holder->cgroup,
		.since = holding->since[perms],
		.perms = (uint8_t)perms,
		.certain = !(holding->doubtful & 1U << perms),
	};
}

static bool holds(const void *item, const void *key)
{
	const struct file *held = ((const struct holding *)item)->file;

	return held == key || (file_same_backing(held, key) &&
			       file_is_sysv_segment(held) == file_is_sysv_segment(key));
}

static void holding_free(struct holding *holding)
{
	file_unref(holding->file);
	free(holding);
}

static struct holding *holding_for(struct holder *holder, struct file *file)
{
	struct holding *holding = hashset_find(&holder->holdings, file->id.inode, holds, file);
	if (holding)
		return holding;

	holding = calloc(1, sizeof(*holding));
	if (!holding || hashset_add(&holder->holdings, file->id.inode, holding) < 0) {
		free(holding);
		return NULL;
	}
	holding->file = file_ref(file);
	return holding;
}

int holder_gain(struct holder *holder, const struct mapping *mapping, uint64_t since, bool exact)
{
	if (!file_is_backed(mapping->file) || mapping->start >= mapping->end)
		return 0;
	struct holding *holding = holding_for(holder, mapping->file);
	if (!holding)
		return -ENOMEM;

	unsigned perms = mapping->perms % PERMS_COUNT;
	if (mapping->file->id.version && !holding->file->object) {
		file_ref(mapping->file);
		file_unref(holding->file);
		holding->file = mapping->file;
	}
	holding->has_code |= (perms & (PERM_EXEC | PERM_SHARED)) == PERM_EXEC;
	holding->bytes[perms] += mapping->end - mapping->start;
	if (!holding->since[perms] || since < holding->since[perms]) {
		holding->since[perms] = MAX(since, 1);
		holding->doubtful &= (uint16_t) ~(1U << perms);
		holding->doubtful |= (uint16_t)(!exact << perms);
	}
	return 0;
}

int holder_inherit(struct holder *child, const struct holder *parent, uint64_t now)
{
	const struct holding *inherited;

	HASHSET_FOREACH(&parent->holdings, inherited) {
		struct holding *holding = holding_for(child, inherited->file);
		if (!holding)
			return -ENOMEM;

		holding->has_code = inherited->has_code;
		memcpy(holding->bytes, inherited->bytes, sizeof(holding->bytes));
		for (unsigned perms = 0; perms < PERMS_COUNT; perms++)
			holding->since[perms] = holding->bytes[perms] ? MAX(now, 1) : 0;
	}
	return 0;
}

int holder_lose(struct holder *holder, const struct space *space, uint64_t start, uint64_t end)
{
	SPACE_FOREACH_IN(space, start, end, mapping) {
		if (!file_is_backed(mapping->file))
			continue;
		struct holding *holding = hashset_find(&holder->holdings, mapping->file->id.inode,
						       holds, mapping->file);
		if (!holding)
			continue;

		uint64_t *bytes = &holding->bytes[mapping->perms % PERMS_COUNT];
		*bytes =
			saturating_sub(*bytes, MIN(mapping->end, end) - MAX(mapping->start, start));
		if (*bytes == 0 && array_push(&holder->emptied, holding) < 0)
			return -ENOMEM;
	}
	return 0;
}

int holder_lose_all(struct holder *holder)
{
	struct holding *holding;

	HASHSET_FOREACH(&holder->holdings, holding) {
		memset(holding->bytes, 0, sizeof(holding->bytes));
		if (array_push(&holder->emptied, holding) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_holdings(const void *a, const void *b)
{
	const struct holding *x = *(struct holding *const *)a, *y = *(struct holding *const *)b;
	int order = strcmp(x->file->path->bytes, y->file->path->bytes);

	return order ?: COMPARE(x, y);
}

/* Returns 1 if any lifetime of @holding goes on, 0 if none does, or a negative errno. */
static int end_empty(const struct holder *holder, struct holding *holding, uint64_t now, bool exact,
		     lifetime_sink ended, void *context)
{
	bool goes_on = false;

	for (unsigned perms = 0; perms < PERMS_COUNT; perms++) {
		if (holding->bytes[perms]) {
			goes_on = true;
			continue;
		}
		if (is_told(holder, holding, perms)) {
			struct lifetime lifetime = lifetime_of(holder, holding, perms);

			lifetime.until = MAX(now, lifetime.since);
			lifetime.certain &= exact;
			int r = ended(context, &lifetime);
			if (r < 0)
				return r;
		}
		holding->since[perms] = 0;
	}
	return goes_on;
}

int holder_settle(struct holder *holder, uint64_t now, bool exact, lifetime_sink ended,
		  void *context)
{
	struct holding **emptied = holder->emptied.items;
	size_t n = holder->emptied.n;

	array_sort(&holder->emptied, compare_holdings);
	holder->emptied.n = 0;
	for (size_t i = 0; i < n; i++) {
		if (i + 1 < n && emptied[i + 1] == emptied[i])
			continue;
		int r = end_empty(holder, emptied[i], now, exact, ended, context);
		if (r < 0)
			return r;
		if (r == 0) {
			hashset_remove(&holder->holdings, emptied[i]->file->id.inode, emptied[i]);
			holding_free(emptied[i]);
		}
	}
	return 0;
}

int holder_visit(const struct holder *holder, lifetime_sink visit, void *context)
{
	ARRAY(const struct holding *) sorted = { 0 };
	const struct holding *holding;
	int r = 0;

	HASHSET_FOREACH(&holder->holdings, holding)
		if (r == 0)
			r = array_push(&sorted, holding);
	array_sort(&sorted, compare_holdings);

	for (size_t i = 0; i < sorted.n; i++) {
		for (unsigned perms = 0; r == 0 && perms < PERMS_COUNT; perms++) {
			if (!is_told(holder, sorted.items[i], perms))
				continue;
			struct lifetime lifetime = lifetime_of(holder, sorted.items[i], perms);

			r = visit(context, &lifetime);
		}
	}
	free(sorted.items);
	return r;
}

void holder_free(struct holder *holder)
{
	struct holding *holding;

	HASHSET_FOREACH(&holder->holdings, holding)
		holding_free(holding);
	hashset_done(&holder->holdings);
	free(holder->emptied.items);
	text_unref(holder->comm);
	text_unref(holder->cgroup);
	free(holder);
}
