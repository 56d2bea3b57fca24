/* What a cgroup's path says about its processes. Results lie within the path, and have no NUL. */
#pragma once

#include "base/slice.h"
#include "event/pool.h"

#define CONTAINER_ID_SIZE 64

/* The innermost systemd unit that is not a slice: "nginx.service". @path may be NULL. */
struct slice cgroup_unit(const struct text *path);

/* The id (Docker, Podman, containerd, CRI-O) or name (LXC, nspawn). @path may be NULL. */
struct slice cgroup_container(const struct text *path);

/* Whether @matches holds for one of the names that @path, which may be NULL, consists of. */
bool cgroup_any_component(const struct text *path, bool (*matches)(struct slice, const void *),
			  const void *context);
