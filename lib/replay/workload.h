/* The name of the Deployment, StatefulSet, DaemonSet, Job or CronJob that a pod belongs to. */
#pragma once

#include "base/slice.h"
#include "event/pod.h"

/*
 * The start of @pod's name, without what Kubernetes appended; empty outside a pod. @cgroup tells
 * a static pod, whose name ends in that of its node, @host.
 */
struct slice pod_workload(const struct pod *pod, const struct text *cgroup, const char *host);
