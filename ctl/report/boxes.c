#include "boxes.h"

#include "subjects.h"

struct ranked_box {
	struct report_box box;
	double rank;
};

void boxes_done(struct boxes *boxes)
{
	free(boxes->kept.items);
	free(boxes->bars);
}

/*
 * The square of its area in the picture, where height goes with the root of size. One that lasts
 * counts as having lived through the window, so that a leak is shown up to its newest mapping.
 */
static double rank_of(const struct report *report, const struct report_box *box)
{
	uint64_t life = box->until ? saturating_sub(box->until, MAX(box->since, report->since))
				   : report->until - report->since;

	return (double)(box->end - box->start) * (double)(life + 1) * (double)(life + 1);
}

bool boxes_consider(struct boxes *boxes, const struct report_box *box)
{
	boxes->report->subjects.items[box->subject].n_boxes++;
	return !boxes->bars || rank_of(boxes->report, box) >= boxes->bars[box->subject];
}

/* Equals are taken in a scattered order, so that they thin out evenly. */
static int compare_ranks(const void *a, const void *b)
{
	const struct ranked_box *x = a, *y = b;

	if (x->rank != y->rank)
		return x->rank > y->rank ? -1 : 1;

	uint64_t p = hash_bytes(&x->box.start, sizeof(x->box.start), x->box.since);
	uint64_t q = hash_bytes(&y->box.start, sizeof(y->box.start), y->box.since);
	return (p > q) - (p < q);
}

static int trim(struct boxes *boxes)
{
	size_t n_subjects = boxes->report->subjects.n, n = 0;
	_cleanup_free_ uint64_t *counts = calloc(n_subjects, sizeof(*counts));

	if (!boxes->bars)
		boxes->bars = calloc(n_subjects, sizeof(*boxes->bars));
	if (!counts || !boxes->bars)
		return -ENOMEM;
	for (size_t i = 0; i < boxes->kept.n; i++)
		counts[boxes->kept.items[i].box.subject]++;
	uint64_t share = fair_share(counts, n_subjects, REPORT_BOXES_MAX);

	/* From the lowest rank upwards, a subject loses what it has beyond its share. */
	qsort(boxes->kept.items, boxes->kept.n, sizeof(struct ranked_box), compare_ranks);
	for (size_t i = boxes->kept.n; i-- > 0;) {
		struct ranked_box *each = &boxes->kept.items[i];

		if (counts[each->box.subject] > share) {
			counts[each->box.subject]--;
			boxes->bars[each->box.subject] = each->rank;
			each->rank = -1;
		}
	}
	for (size_t i = 0; i < boxes->kept.n; i++)
		if (boxes->kept.items[i].rank >= 0)
			boxes->kept.items[n++] = boxes->kept.items[i];
	boxes->kept.n = n;
	return 0;
}

int boxes_add(struct boxes *boxes, const struct report_box *box)
{
	if (array_push(&boxes->kept, (struct ranked_box){ *box, rank_of(boxes->report, box) }) < 0)
		return -ENOMEM;
	return boxes->kept.n < 2UL * REPORT_BOXES_MAX ? 0 : trim(boxes);
}

int boxes_finish(struct boxes *boxes)
{
	int r = boxes->kept.n > REPORT_BOXES_MAX ? trim(boxes) : 0;

	for (size_t i = 0; r == 0 && i < boxes->kept.n; i++)
		r = array_push(&boxes->report->boxes, boxes->kept.items[i].box);
	return r;
}
