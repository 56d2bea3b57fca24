/*
 * Loads the programs of --heap, and attaches them to single processes. This runs in the broker.
 *
 * A follower is a number for the probes of one process. They are descriptors of the broker's and
 * end with it. Any thread may attach and detach; those return 0 or a negative errno.
 */
#pragma once

#include "bpf/programs.h"

struct heap_probes;

int heap_probes_load(const struct programs *programs, struct heap_probes **ret,
		     struct mmapd_error *err);

/* Whether attaching takes CAP_SYS_ADMIN on this kernel. */
bool heap_probes_need_admin(const struct heap_probes *probes);

/* Borrows @file_fd. The follower is that of the cookies. After a failure, some may be attached. */
int heap_probes_attach(struct heap_probes *probes, uint32_t pid, int file_fd,
		       const struct heap_sites *sites);

/* The kernel takes tens of milliseconds for each descriptor. */
int heap_probes_detach(struct heap_probes *probes, uint16_t follower);
