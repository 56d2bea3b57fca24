/* The host's CPUs, from sysfs. */
#pragma once

#include "base/array.h"
#include "base/error.h"

typedef ARRAY(int) cpu_list;

/* Replaces @list's contents with the CPUs that are in @state: "present" or "online". */
int cpus_read(const char *state, cpu_list *list, struct mmapd_error *err);
