/* What a cgroup's path says about its processes. Results lie within the path, and have no NUL. */
#pragma once

#include "event/pool.h"

struct slice {
	const char *bytes;
	size_t size; /* 0 for none. */
};

/* The innermost systemd unit that is not a slice: "nginx.service". @path may be NULL. */
struct slice cgroup_unit(const struct text *path);

/* The id (Docker, Podman, containerd, CRI-O) or name (LXC, nspawn). @path may be NULL. */
struct slice cgroup_container(const struct text *path);
