#include "track/mapped-files.h"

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

int mapped_file_resolve(struct track_context *context, const struct region *region, uint64_t time,
			bool may_wait, struct mapping *ret)
{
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
	if (state != IDENTITY_KNOWN)
		return 0;
	file_unref(ret->file);
	ret->file = file_of_region(context->pool, region, version);
	return ret->file ? 0 : -ENOMEM;
}
