/* Chooses the boxes of the address space pictures: each subject's largest and longest-lived. */
#pragma once

#include "report.h"

/* All but @report starts zeroed. Functions return 0 or -ENOMEM. */
struct boxes {
	struct report *report;
	ARRAY(struct ranked_box) kept;
	double *bars; /* For each subject, what a box has to beat. */
};

void boxes_done(struct boxes *boxes);

/* Counts @box, and says whether it stands a chance. Its origin is not looked at. */
bool boxes_consider(struct boxes *boxes, const struct report_box *box);
int boxes_add(struct boxes *boxes, const struct report_box *box);

/* Gives the report those that made it. */
int boxes_finish(struct boxes *boxes);
