/*
 * The fleet's growth as the holdings of a report. Each rise of a stack's sum is a holding, and a
 * fall takes from the newest ones. So over the whole window, the page has the sums of `fleet
 * export`.
 */
#pragma once

#include "fleet/growth.h"
#include "report/report.h"

/* @entity and @slice are expressions of a row's host and minute. @report has its entities. */
int fleet_holdings_add(struct fleet_query *query, const struct growth_extent *extent,
		       const char *entity, const char *slice, struct report *report,
		       struct mmapd_error *err);
