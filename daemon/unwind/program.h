#pragma once

#include "symbols/ehframe.h"
#include "unwind/rule.h"

/* Runs the call frame instructions of @entry as far as @address. */
void eh_frame_rule(const struct eh_frame *frame, const struct architecture *target,
		   const struct eh_entry *entry, uint64_t address, struct rule *ret);
