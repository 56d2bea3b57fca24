#include "symbols/line-lookup.h"

#include "symbols/content-hash.h"
#include "symbols/store.h"

#define UNPACKED_SIZE_MAX (8 * MIB)

void line_lookup_done(struct line_lookup *lookup)
{
	entry_free(lookup->stored);
	idmap_free_values(&lookup->found);
	*lookup = (struct line_lookup){ .has_no_source = lookup->has_no_source };
}

size_t line_lookup_memory(const struct line_lookup *lookup)
{
	return lookup->found_size + (lookup->stored ? entry_memory(lookup->stored) : 0);
}

int line_lookup_find(struct line_lookup *lookup, uint64_t address, const char **ret)
{
	const struct named_range *range;

	*ret = idmap_get(&lookup->found, address);
	if (*ret || !lookup->stored)
		return 0;
	if (entry_memory(lookup->stored) > entry_packed_size(lookup->stored) + UNPACKED_SIZE_MAX)
		entry_repack(lookup->stored);

	int r = entry_find(lookup->stored, address, &range);
	*ret = range ? range->name : NULL;
	return r;
}

static bool is_object(const struct elf_file *file, const struct object *object)
{
	uint8_t hash[CONTENT_HASH_SIZE];

	if (object->build_id_size)
		return elf_file_has_build_id(file, object->build_id, object->build_id_size);
	return content_hash_file(file->fd, file->size, NULL, NULL, hash) == 0 &&
	       memcmp(hash, object->hash, sizeof(hash)) == 0;
}

static bool open_source(const struct file *file, const struct debug_finder *finder,
			struct line_source *ret)
{
	_cleanup_(debug_file_done) struct debug_file at_path = { 0 };
	const struct object *object = file->object;
	const char *path = file->path->bytes;
	struct elf_file absent = { .fd = -1, .build_id_size = object->build_id_size };

	memcpy(absent.build_id, object->build_id, object->build_id_size);
	if (path[0] != '/')
		return false;

	bool is_there = debug_file_open(finder->open_path(finder->context, path), &at_path) &&
			is_object(&at_path.elf, object);
	return line_source_open(is_there ? &at_path.elf : &absent, path, finder, ret);
}

static int read_missing(struct line_lookup *lookup, const struct file *file,
			const struct line_places *places, struct line_batch batch)
{
	_cleanup_(line_source_done) struct line_source source = { 0 };

	batch.texts = calloc(batch.n, sizeof(char *));
	int r = batch.texts ? 0 : -ENOMEM;
	lookup->has_no_source = r < 0 || !open_source(file, places->finder, &source) ||
				line_source_read(&source, places->confinement, &batch) < 0;
	for (size_t i = 0; !lookup->has_no_source && r == 0 && i < batch.n; i++) {
		r = idmap_put(&lookup->found, batch.addresses[i], batch.texts[i]);
		if (r == 0)
			lookup->found_size +=
				strlen(take_ptr(&batch.texts[i])) + 2 * sizeof(struct idmap_slot);
	}
	line_batch_free_texts(&batch);
	return r;
}

int line_lookup_prepare(struct line_lookup *lookup, const struct file *file,
			const struct line_places *places, uint64_t *addresses, size_t n)
{
	const char *problem, *text;
	size_t n_missing = 0;

	if (!lookup->is_loaded &&
	    store_load(places->log_dir_fd, store_lines_path(file->object).text, &lookup->stored,
		       &problem) == -ENOMEM)
		return -ENOMEM;
	lookup->is_loaded = true;
	if (!places->finder || lookup->has_no_source)
		return 0;

	sort_items(addresses, n, sizeof(*addresses), compare_u64);
	for (size_t i = 0; i < n; i++) {
		if (line_lookup_find(lookup, addresses[i], &text) < 0)
			return -ENOMEM;
		if (!text && (n_missing == 0 || addresses[i] != addresses[n_missing - 1]))
			addresses[n_missing++] = addresses[i];
	}
	return n_missing ? read_missing(lookup, file, places,
					(struct line_batch){ addresses, n_missing })
			 : 0;
}
