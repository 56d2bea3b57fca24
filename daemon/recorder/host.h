/* What the log says about the host and its clocks. */
#pragma once

#include "attach/plan.h"
#include "track/services.h"

/* Everything but what describe_plan() fills in. */
int describe_host(const struct options *options, struct recording *ret, struct mmapd_error *err);
int find_host_layout(struct host_layout *ret);

void describe_plan(const struct plan *plan, struct recording *recording);

/* Fails if mmapd's own monotonic clocks are not the kernel's. The recorded processes' may differ.
 */
int check_time_namespace(struct mmapd_error *err);
