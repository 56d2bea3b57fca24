/*
 * Two rings for each CPU: one for mappings, and one for whatever carries a stack. Each belongs to a
 * dummy event on mmapd itself, so it outlasts both the observed tasks and its CPU's going offline.
 */
#pragma once

#include "attach/cpus.h"
#include "attach/plan.h"
#include "drain/ring.h"

struct rings {
	cpu_list cpus;	 /* Those present, online or not. */
	size_t cpus_max; /* How many there can come to be. @items has room for them, and never
			    moves. */
	struct ring *items;
	size_t n;
};

int rings_find_cpus(struct rings *rings, struct broker_channel *channel, struct mmapd_error *err);

/* Needs @rings->cpus. Unless @size is given, it takes smaller rings until they may be locked. */
int rings_open(struct rings *rings, struct broker_channel *channel, const struct plan *plan,
	       uint64_t size, struct mmapd_error *err);
void rings_done(struct rings *rings);

/* For a CPU that has been added to the machine. */
int rings_add_cpu(struct rings *rings, struct broker_channel *channel, int cpu,
		  struct mmapd_error *err);

/* NULL for a CPU that was not present. */
const struct ring *rings_find(const struct rings *rings, int cpu, bool for_samples);
