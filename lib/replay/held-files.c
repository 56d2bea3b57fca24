#include "replay/held-files.h"

#include <errno.h>

#define FILES_MAX 65536

void held_files_done(struct held_files *held)
{
	struct file *file;

	IDMAP_FOREACH(&held->by_address, file)
		file_unref(file);
	idmap_done(&held->by_address);
}

int held_files_add(struct held_files *held, struct file *file)
{
	if (idmap_get(&held->by_address, (uintptr_t)file))
		return 0;
	if (held->by_address.n == FILES_MAX)
		held_files_done(held);
	if (idmap_put(&held->by_address, (uintptr_t)file, file) < 0)
		return -ENOMEM;
	file_ref(file);
	return 0;
}
