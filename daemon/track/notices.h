/* Hands each of the BPF programs' notices to its module. */
#pragma once

#include "track/processes.h"

/* May return -EAGAIN. */
int notice_take(struct tracked_process *process, const struct record *record);
