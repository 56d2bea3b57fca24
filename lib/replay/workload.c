/*
 * A node does not keep a pod's owner, so this undoes the controllers' rules for names:
 *
 *   Deployment      NAME-HASH-RANDOM           StatefulSet  NAME-ORDINAL
 *   DaemonSet, Job  NAME-RANDOM                indexed Job  NAME-INDEX-RANDOM
 *   CronJob         NAME-MINUTE[-INDEX]-RANDOM static pod   NAME-NODE
 *
 * What comes before RANDOM is cut to 58 bytes, so the last part of it may be incomplete.
 */
#include "replay/workload.h"

#include <strings.h>

#include "replay/cgroup.h"

#define DIGITS "0123456789"
#define RANDOM_ALPHABET "bcdfghjklmnpqrstvwxz2456789"
#define RANDOM_SIZE 5
#define GENERATED_SIZE_MAX 63

/* A template's hash is a 32-bit number, with these in place of the ten digits. */
#define HASH_ALPHABET "456789bcdf"
#define HASH_SIZE_MIN 6
#define HASH_SIZE_MAX 10

#define MINUTE_SIZE 8 /* Since 1970. */
#define INDEX_SIZE_MAX 5

/* Removes a dash and the last part, if that has @min to @max bytes, all from @alphabet. */
static bool cut_part(struct slice *name, const char *alphabet, size_t min, size_t max)
{
	const char *dash = memrchr(name->bytes, '-', name->size);
	if (!dash || dash == name->bytes)
		return false;

	size_t rest = (size_t)(dash - name->bytes), size = name->size - rest - 1;
	if (size < min || size > max || strspn(dash + 1, alphabet) < size)
		return false;
	name->size = rest;
	return true;
}

static struct slice without_generated(struct slice name)
{
	bool is_cut = false;

	if (!cut_part(&name, RANDOM_ALPHABET, RANDOM_SIZE, RANDOM_SIZE)) {
		is_cut = name.size == GENERATED_SIZE_MAX &&
			 strspn(name.bytes + name.size - RANDOM_SIZE, RANDOM_ALPHABET) ==
				 RANDOM_SIZE;
		if (!is_cut) {
			cut_part(&name, DIGITS, 1, HASH_SIZE_MAX);
			return name;
		}
		name.size -= RANDOM_SIZE;
	}
	if (cut_part(&name, HASH_ALPHABET, is_cut ? 1 : HASH_SIZE_MIN, HASH_SIZE_MAX))
		return name;
	/* To keep an index whole, the controller cuts what comes before it. */
	if (!is_cut && cut_part(&name, DIGITS, 1, INDEX_SIZE_MAX))
		is_cut = strlen(name.bytes) == GENERATED_SIZE_MAX;
	cut_part(&name, DIGITS, is_cut ? 1 : MINUTE_SIZE, MINUTE_SIZE);
	return name;
}

/* The node's name may be the host's with a domain more or less. */
static struct slice without_node(struct slice name, const char *host)
{
	size_t size = strcspn(host, ".");

	for (size_t i = name.size; size > 0 && i-- > 1;) {
		const char *node = name.bytes + i + 1;

		if (name.bytes[i] == '-' && strncasecmp(node, host, size) == 0 &&
		    (node[size] == 0 || node[size] == '.'))
			return (struct slice){ name.bytes, i };
	}
	return name;
}

struct slice pod_workload(const struct pod *pod, const struct text *cgroup, const char *host)
{
	if (!pod->name)
		return (struct slice){ 0 };

	struct slice name = { pod->name->bytes, pod->name->size };
	struct pod_cgroup ids;

	/* A static pod's UID is a hash of its manifest, and not a UUID. */
	if (cgroup_pod(cgroup, &ids) && !strchr(ids.uid, '-'))
		return without_node(name, host);
	return without_generated(name);
}
