/*
 * Brings the model's processes and threads into line with a reading of /proc. Every record from
 * before the reading's end has had its turn, so whatever is newer than its start stays as it is.
 */
#pragma once

#include "track/discovery.h"

int snapshot_merge_process(struct discovery *discovery, const struct snapshot_request *request);
int snapshot_merge_list(struct discovery *discovery, const struct proc_snapshot *list);
