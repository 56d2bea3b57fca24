#include "replay/selection.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

#include "replay/cgroup.h"

#define COMM_SIZE_MAX 15 /* The kernel cuts longer names. */

bool selection_is_backwards(const struct selection *selection)
{
	const struct log_time *since = &selection->exact_since, *until = &selection->exact_until;

	if (since->monotonic && until->monotonic &&
	    memcmp(since->boot, until->boot, BOOT_ID_SIZE) == 0)
		return since->monotonic > until->monotonic;
	return selection->until && selection->since > selection->until;
}

/* Names hold brackets and backslashes too, so the very name always matches. */
static bool name_matches(const char *filter, const char *name)
{
	return strcmp(filter, name) == 0 || fnmatch(filter, name, FNM_NOESCAPE) == 0;
}

bool selection_takes_name(const char *filter, const struct text *name)
{
	return name && name_matches(filter, name->bytes);
}

bool selection_takes_comm(const char *filter, const struct text *comm)
{
	if (!comm)
		return false;
	return name_matches(filter, comm->bytes) ||
	       (comm->size == COMM_SIZE_MAX && strncmp(filter, comm->bytes, COMM_SIZE_MAX) == 0);
}

static bool unit_matches(struct slice unit, const void *filter)
{
	char name[NAME_MAX + 1];

	snprintf(name, sizeof(name), "%.*s", (int)unit.size, unit.bytes);
	char *suffix = strrchr(name, '.');
	if (!suffix)
		return false;
	/* A pattern such as user* is not meant to take in all of user.slice. */
	if (strcmp(suffix, ".slice") == 0 && !strstr(filter, ".slice"))
		return false;
	if (name_matches(filter, name))
		return true;
	if (strcmp(suffix, ".service") != 0)
		return false;
	*suffix = 0;
	return name_matches(filter, name);
}

bool selection_takes_unit(const char *filter, const struct text *cgroup)
{
	struct slice unit = cgroup_unit(cgroup);

	return (unit.size > 0 && unit_matches(unit, filter)) ||
	       cgroup_any_component(cgroup, unit_matches, filter);
}

static const char *skip_prefix(const char *text, const char *prefix)
{
	size_t size = strlen(prefix);

	return strncmp(text, prefix, size) == 0 && (!text[size] || text[size] == '/') ? text + size
										      : text;
}

bool selection_takes_cgroup(const char *filter, const struct text *cgroup)
{
	if (!cgroup)
		return false;

	/* As /proc/PID/cgroup has it, or as a directory. */
	filter = skip_prefix(skip_prefix(skip_prefix(filter, "0::"), "/sys/fs/cgroup/unified"),
			     "/sys/fs/cgroup");
	for (const char *path = cgroup->bytes; *(filter += strspn(filter, "/"));) {
		size_t size = strcspn(filter, "/");

		path += strspn(path, "/");
		if (strcspn(path, "/") != size || memcmp(path, filter, size) != 0)
			return false;
		filter += size;
		path += size;
	}
	return true;
}

bool selection_takes_container(const char *filter, const struct text *cgroup)
{
	struct slice container = cgroup_container(cgroup);
	const char *scheme_end = strstr(filter, "://"); /* Kubernetes shows containerd://ID. */

	if (scheme_end)
		filter = scheme_end + strlen("://");
	size_t size = strlen(filter);
	if (size == 0 || size > container.size)
		return false;
	if (container.size == CONTAINER_ID_SIZE)
		return strncasecmp(filter, container.bytes, size) == 0;
	return size == container.size && memcmp(filter, container.bytes, size) == 0;
}
