/* What a cgroup's path says about its processes. Results have no NUL. */
#pragma once

#include <limits.h>

#include "base/slice.h"
#include "event/pool.h"

#define CONTAINER_ID_SIZE 64
#define POD_UID_SIZE_MAX 64

/* The innermost systemd unit that is not a slice: "nginx.service". @path may be NULL. */
struct slice cgroup_unit(const struct text *path);

/*
 * The id (Docker, Podman, containerd, CRI-O) or name (LXC, nspawn). @path may be NULL. A name that
 * systemd has escaped is restored in @room; any other result lies within the path.
 */
struct slice cgroup_container_in(const struct text *path, char room[NAME_MAX]);

/* The result lasts until the end of the enclosing block. */
#define cgroup_container(path) cgroup_container_in(path, (char[NAME_MAX]){ 0 })

/* Whether @matches holds for one of the names that @path, which may be NULL, consists of. */
bool cgroup_any_component(const struct text *path, bool (*matches)(struct slice, const void *),
			  const void *context);

/* What a path claims about its pod. Anyone who has a cgroup can make such a path below it. */
struct pod_cgroup {
	char uid[POD_UID_SIZE_MAX + 1];
	struct slice container; /* Its id; empty for the pod's own cgroup, and for conmon. */
	struct slice root;	/* What comes before kubepods. */
};

/* Reads the outermost pod in @path, which may be NULL. Returns false if there is none. */
bool cgroup_pod(const struct text *path, struct pod_cgroup *ret);

/* Whether that root is @configured, which may be NULL, or slices, which systemd never delegates. */
bool cgroup_is_kubelets(struct slice root, const char *configured);
