/*
 * The names that the kubelet leaves on a node:
 *
 *   /var/log/pods/NAMESPACE_POD_UID                    before any process of the pod starts
 *   /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log just after that container has started
 *
 * The second is cut to 255 bytes, so only its id is used. It is a link to
 * .../NAMESPACE_POD_UID/CONTAINER/N.log. A pod's sandbox has none.
 */
#pragma once

#include "broker/broker.h"
#include "replay/cgroup.h"

struct pod_ids {
	char uid[POD_UID_SIZE_MAX + 1], container[CONTAINER_ID_SIZE + 1];
};

/* Each is empty if it was not found. */
struct pod_strings {
	char namespace_name[NAME_MAX + 1], name[NAME_MAX + 1], container[NAME_MAX + 1];
};

/* Takes what a listing from broker_list_pod_logs() says about @ids. */
void pod_logs_parse(enum pod_logs directory, const void *listing, size_t size,
		    const struct pod_ids *ids, struct pod_strings *found);

/* It can block. Fails only if it found nothing, and a directory could not be listed. */
int pod_logs_read(struct broker_channel *channel, const struct pod_ids *ids,
		  struct pod_strings *found);
