/* What the log says about the host and its clocks. */
#pragma once

#include "attach/plan.h"

/* Everything but what describe_plan() fills in. */
int describe_host(const struct options *options, struct recording *ret, struct mmapd_error *err);
void describe_plan(const struct plan *plan, struct recording *recording);

/* A clock event of this moment. */
struct event read_clocks(void);

/* Whether the wall clock was set, or the host suspended, between two clock events. */
bool clocks_have_stepped(const struct event *before, const struct event *after);
