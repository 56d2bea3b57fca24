/* What the log says about the host and its clocks. */
#pragma once

#include "attach/plan.h"
#include "track/services.h"

/* Everything but what describe_plan() fills in. */
int describe_host(const struct options *options, struct recording *ret, struct mmapd_error *err);
int find_host_layout(struct host_layout *ret);

void describe_plan(const struct plan *plan, struct recording *recording);

/* A clock event of this moment. */
struct event read_clocks(void);

/* Whether the wall clock was set, or the host suspended, between two clock events. */
bool clocks_have_stepped(const struct event *before, const struct event *after);

/* Fails if mmapd's own monotonic clocks are not the kernel's. The recorded processes' may differ.
 */
int check_time_namespace(struct mmapd_error *err);
