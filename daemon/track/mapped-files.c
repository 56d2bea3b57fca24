#include "track/mapped-files.h"

#include "base/slice.h"

static struct file *file_of_region(struct pool *pool, const struct region *region, uint64_t version)
{
	struct file_id id = { region->major, region->minor, region->inode, version };

	return pool_file(pool, region->name, region->name_size, id);
}

int mapped_file_request(struct track_context *context, const struct region *region,
			struct mapped_file asker, struct file **ret)
{
	*ret = NULL;
	if (!(region->perms & PERM_EXEC) || !region_is_file(region))
		return 0;

	*ret = asker.file = file_of_region(context->pool, region, 0);
	asker.start = region->start;
	asker.end = region->end;
	return asker.file ? call_service(context->services, request_file, &asker) : -ENOMEM;
}

static bool is_tail_of(struct slice tail, struct slice path)
{
	return tail.size <= path.size &&
	       memcmp(path.bytes + path.size - tail.size, tail.bytes, tail.size) == 0;
}

static struct slice without_deleted(const char *path, size_t size)
{
	const struct slice suffix = slice_of(" (deleted)"), whole = { path, size };

	return (struct slice){ path, is_tail_of(suffix, whole) ? size - suffix.size : size };
}

/*
 * On overlayfs, some kernels name the layer's file in a record and the overlay's in /proc; see
 * broker/mapped-id.h. The model keeps whichever name it got first. Returns that, or NULL.
 */
static struct file *known_by_other_name(const struct space *space, const struct region *region)
{
	const struct mapping *known = space_next(space, region->start);
	if (!known || known->start >= region->end || !file_is_backed(known->file))
		return NULL;

	const struct file_id *id = &known->file->id;
	if ((id->major && region->major) ||
	    (id->major == region->major && id->minor == region->minor) ||
	    known->offset - known->start != region->offset - region->start)
		return NULL;

	/* A layer's path starts at the overlay's mount point. */
	struct slice a = without_deleted(known->file->path->bytes, known->file->path->size);
	struct slice b = without_deleted(region->name, region->name_size);
	return is_tail_of(a, b) || is_tail_of(b, a) ? known->file : NULL;
}

int mapped_file_resolve(const struct tracked_process *process, const struct region *region,
			uint64_t time, bool may_wait, struct mapping *ret)
{
	struct track_context *context = process->context;

	*ret = (struct mapping){ .start = region->start,
				 .end = region->end,
				 .perms = region->perms };
	if (region->name_size == 0 && !region_is_file(region))
		return 0;

	if (region_is_named(region, "[vdso]") && region->end > UINT32_MAX)
		ret->file = file_ref(call_service(context->services, vdso));
	if (!ret->file)
		ret->file = file_of_region(context->pool, region, 0);
	if (!ret->file)
		return -ENOMEM;
	if (file_is_backed(ret->file))
		ret->offset = region->offset;
	if (!region_is_file(region))
		return 0;

	uint64_t version = 0;
	enum identity_state state =
		call_service(context->services, identify_file, ret->file, time, &version);
	if (state == IDENTITY_PENDING && may_wait)
		return -EAGAIN;
	if (state == IDENTITY_UNKNOWN || state == IDENTITY_PENDING ||
	    (state == IDENTITY_IN_HOST_ROOT && process->is_in_other_root))
		version = 0;

	struct file *known = known_by_other_name(process_space(process), region);
	if (!known && !version)
		return 0;
	file_unref(ret->file);
	ret->file = known ? file_ref(known) : file_of_region(context->pool, region, version);
	return ret->file ? 0 : -ENOMEM;
}
