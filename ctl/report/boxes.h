/*
 * Chooses the boxes of the address space pictures: each entity's largest and longest-lived. The
 * others are merged by the cells of a grid, so that no stretch that was in use looks empty.
 */
#pragma once

#include "report/report.h"

/* All but @report starts zeroed. Functions return 0 or -ENOMEM. */
struct boxes {
	struct report *report;
	ARRAY(struct ranked_box) kept;
	double *thresholds;  /* For each entity, what a box has to beat. */
	struct idmap merged; /* By cell. */
	unsigned coarseness; /* Of the grid. */
};

void boxes_done(struct boxes *boxes);

/* Whether @box may be shown singly, and so needs its site. */
bool boxes_has_chance(const struct boxes *boxes, const struct report_box *box);
int boxes_add(struct boxes *boxes, const struct report_box *box);

/* Hands them to the report. */
int boxes_finish(struct boxes *boxes);
