/* What the tracker is given on a real host: its clock, its /proc, and its files. */
#pragma once

#include "recorder/objects.h"
#include "snapshot/proc-readers.h"
#include "track/services.h"

/* It starts zeroed. */
struct live_services {
	struct proc_readers *readers;
	struct broker_channel *channel;
	struct objects *objects;
	struct pod_names *pods;
};

/* Their context is a struct live_services. */
extern const struct service_calls live_service_calls;

/* Starts the threads that read /proc. It borrows the rest. */
/* Takes over @pods, which is NULL if there was no memory for it. */
int live_services_init(struct live_services *services, struct broker *broker,
		       struct objects *objects, struct pod_names *pods, int wake_fd);
void live_services_done(struct live_services *services);
