/* Measures what a uprobe costs on this host, with probes on mmapd's own code. */
#pragma once

#include "broker/broker.h"
#include "heap/allocators.h"

/* No process has this number. The caller detaches it afterwards, which takes a while. */
#define CALIBRATION_FOLLOWER 0

/* Returns 0 or a negative errno. */
int calibrate_probes(struct broker_channel *channel, struct probe_costs *ret);
