/*
 * Which pod and container a cgroup is. A thread looks each one up in the kubelet's logs, and again
 * for a while if the container's name is missing. All calls are the main thread's.
 *
 * Whoever is given a cgroup can make any path below it. So a path counts only if nobody can have
 * been given what lies above its "kubepods": nothing, slices, or the kubelet's own root.
 */
#pragma once

#include "broker/broker.h"
#include "event/pod.h"

enum pod_state {
	POD_SETTLED,  /* It has its names, or is not worth waiting for. */
	POD_UNLINKED, /* The kubelet may be about to link the container's log. */
	POD_PENDING,  /* The first lookup is under way, and the thread is not stuck. */
};

enum pod_need {
	POD_PEEK, /* A new cgroup is not looked up. */
	POD_ASK,
	POD_HURRY, /* The container has just started, however long ago it was created. */
};

struct pod_names;

/* Borrows all of these. @kubelet_root may be NULL. Returns NULL when out of memory. */
struct pod_names *pod_names_new(struct broker *broker, struct pool *pool, const char *kubelet_root,
				int wake_fd);

/* If the thread is waiting for the broker, this cancels the broker. Accepts NULL. */
void pod_names_free(struct pod_names *names);

/* Lends what is known so far, and returns its state or -ENOMEM. */
int pod_names_find(struct pod_names *names, const struct text *cgroup, enum pod_need need,
		   struct pod *ret);

/* Once a round. Returns 1 if a cgroup has gained a name, 0 or a negative errno. */
int pod_names_tend(struct pod_names *names);
