/* The samples of a report's baseline, each under the entity that it is to be compared with. */
#pragma once

#include "report/source.h"

/* Reads the window of @selection. -ENOMSG if no samples were recorded there. */
int gather_baseline(struct report *report, const struct gather_source *source,
		    const struct selection *selection, struct mmapd_error *err);
