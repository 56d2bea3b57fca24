/* Tells whether a call that came near a limit was refused, by the lack of a change. */
#pragma once

#include "track/processes.h"

int refusal_take_request(struct tracked_process *process, uint32_t tid,
			 const struct raw_request *request);
