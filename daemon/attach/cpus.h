/* The host's CPUs, from sysfs. */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "broker/broker.h"

typedef ARRAY(int) cpu_list;

/* Both replace @list's contents. The first returns 0, -EBADMSG or -ENOMEM. */
int cpus_parse(struct cursor ranges, cpu_list *list);
int cpus_read(struct broker_channel *channel, enum host_file file, cpu_list *list,
	      struct mmapd_error *err);
