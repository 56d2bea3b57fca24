/*
 * Two rings for each CPU: one for mappings, and one for whatever carries a stack. Each belongs to a
 * dummy event on mmapd itself, so it outlasts both the observed tasks and its CPU's going offline.
 */
#pragma once

#include "attach/cpus.h"
#include "attach/plan.h"
#include "drain/ring.h"

struct rings {
	cpu_list cpus; /* Those present, online or not. */
	struct ring *items;
	size_t n;
};

/* Needs @rings->cpus. Unless @size is given, it takes smaller rings until they may be locked. */
int rings_open(struct rings *rings, struct broker_channel *channel, const struct plan *plan,
	       uint64_t size, struct mmapd_error *err);
void rings_done(struct rings *rings);

/* NULL for a CPU that was not present. */
const struct ring *rings_find(const struct rings *rings, int cpu, bool for_samples);
