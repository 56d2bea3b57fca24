/* Where Kubernetes runs a process. */
#pragma once

#include "event/pool.h"

/*
 * All are NULL outside a pod. Inside one, only @container can be: in the pod's sandbox, and until
 * the kubelet has linked the container's log.
 */
struct pod {
	struct text *namespace_name, *name, *container;
};

static inline bool pod_equals(const struct pod *a, const struct pod *b)
{
	return a->namespace_name == b->namespace_name && a->name == b->name &&
	       a->container == b->container;
}

static inline struct pod pod_ref(const struct pod *pod)
{
	return (struct pod){ text_ref(pod->namespace_name), text_ref(pod->name),
			     text_ref(pod->container) };
}

static inline void pod_unref(const struct pod *pod)
{
	text_unref(pod->namespace_name);
	text_unref(pod->name);
	text_unref(pod->container);
}

static inline void pod_assign(struct pod *slot, const struct pod *pod)
{
	const struct pod old = *slot;

	*slot = pod_ref(pod);
	pod_unref(&old);
}
