#include "symbols/verify.h"

#include <fcntl.h>

#include "symbols/store.h"

struct verification {
	int dir_fd;
	store_damage_handler on_damage;
	void *context;
	struct store_summary summary;
};

static int verify_entry(void *context, const char *path)
{
	_cleanup_(entry_freep) struct entry *entry = NULL;
	struct verification *verification = context;
	const char *problem = NULL;

	int r = store_load(verification->dir_fd, path, &entry, &problem);
	if (entry)
		r = entry_check(entry, &problem);
	if (r == -ENOENT) /* The daemon has just made room. */
		return 0;
	if (r == -ENOMEM || r == -EACCES)
		return r;

	verification->summary.entries++;
	if (r == -EPROTONOSUPPORT) {
		verification->summary.newer++;
	} else if (r < 0) {
		verification->summary.damaged++;
		if (verification->on_damage)
			verification->on_damage(verification->context, path,
						problem ? problem : strerror(-r));
	}
	return 0;
}

int store_verify(const char *dir, store_damage_handler on_damage, void *context,
		 struct store_summary *ret, struct mmapd_error *err)
{
	_cleanup_close_ int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct verification verification = { fd, on_damage, context };

	int r = fd < 0 ? -errno : store_list(fd, verify_entry, &verification);
	if (r < 0)
		return error_set(err, r, "cannot read %s/" STORE_DIRECTORY ": %m", dir);
	*ret = verification.summary;
	return 0;
}
