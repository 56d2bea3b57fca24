#include "report/boxes.h"

#include <math.h>

#include "report/entities.h"

#define MERGED_MAX 8000
#define KEPT_MAX (REPORT_BOXES_MAX - MERGED_MAX)
/* The first entities are the most important, and may have this many boxes each in any case. */
#define FAVOURED_ENTITIES 6U
#define FAVOURED_BOXES 4000

struct ranked_box {
	struct report_box box;
	double rank;
};

void boxes_done(struct boxes *boxes)
{
	free(boxes->kept.items);
	free(boxes->thresholds);
	idmap_free_values(&boxes->merged);
}

/*
 * The square of its area in the picture, where height goes with the root of size. One that lasts
 * counts as having lived through the window, so that a leak is shown up to its newest mapping.
 */
static double rank_of(const struct report *report, const struct report_box *box)
{
	uint64_t life = box->until ? saturating_sub(box->until, MAX(box->since, report->since))
				   : report->until - report->since;

	if (box->is_needed)
		return INFINITY;
	return (double)(box->end - box->start) * (double)(life + 1) * (double)(life + 1);
}

bool boxes_has_chance(const struct boxes *boxes, const struct report_box *box)
{
	return !boxes->thresholds || rank_of(boxes->report, box) >= boxes->thresholds[box->entity];
}

/* Cells grow in address up to 256 MiB, then in time, and at last in address again. */
static uint64_t cell_of(const struct boxes *boxes, const struct report_box *box)
{
	unsigned steps = boxes->coarseness;
	unsigned address_shift = 18 + MIN(steps, 10) + (unsigned)saturating_sub(steps, 16);
	unsigned slice_shift = 4 + (unsigned)saturating_sub(steps, 10);
	uint64_t slice = report_slice(boxes->report, box->since);
	const uint64_t key[] = { box->entity, box->start >> MIN(address_shift, 63),
				 slice >> slice_shift };

	return hash_bytes(key, sizeof(key), 0);
}

static int merge_into_cell(struct boxes *boxes, const struct report_box *box)
{
	uint64_t key = cell_of(boxes, box);
	struct report_box *cell = idmap_get(&boxes->merged, key);

	if (!cell) {
		cell = malloc(sizeof(*cell));
		if (!cell || idmap_put(&boxes->merged, key, cell) < 0) {
			free(cell);
			return -ENOMEM;
		}
		*cell = *box;
		cell->merged = 0;
	}
	cell->start = MIN(cell->start, box->start);
	cell->end = MAX(cell->end, box->end);
	cell->since = MIN(cell->since, box->since);
	cell->until = cell->until && box->until ? MAX(cell->until, box->until) : 0;
	cell->merged += MAX(box->merged, 1);
	return 0;
}

static int merge(struct boxes *boxes, const struct report_box *box)
{
	int r = merge_into_cell(boxes, box);

	while (r == 0 && boxes->merged.n > MERGED_MAX) {
		_cleanup_(idmap_free_values) struct idmap finer = boxes->merged;
		const struct report_box *cell;

		boxes->merged = (struct idmap){ 0 };
		boxes->coarseness++;
		IDMAP_FOREACH(&finer, cell)
			if (r == 0)
				r = merge_into_cell(boxes, cell);
	}
	return r;
}

/* Equals are taken in a scattered order, so that they thin out evenly. */
static int compare_ranks(const void *a, const void *b)
{
	const struct ranked_box *x = a, *y = b;

	if (x->rank != y->rank)
		return x->rank > y->rank ? -1 : 1;

	uint64_t p = hash_bytes(&x->box.start, sizeof(x->box.start), x->box.since);
	uint64_t q = hash_bytes(&y->box.start, sizeof(y->box.start), y->box.since);
	return COMPARE(p, q);
}

static int trim(struct boxes *boxes)
{
	size_t n_entities = boxes->report->entities.n, n = 0;
	_cleanup_free_ uint64_t *counts = calloc(n_entities, sizeof(*counts));

	if (!boxes->thresholds)
		boxes->thresholds = calloc(n_entities, sizeof(*boxes->thresholds));
	if (!counts || !boxes->thresholds)
		return -ENOMEM;
	for (size_t i = 0; i < boxes->kept.n; i++)
		counts[boxes->kept.items[i].box.entity]++;
	size_t n_favoured = MIN(n_entities, 1 + FAVOURED_ENTITIES);
	uint64_t favoured_share = MAX(fair_share(counts, n_entities, KEPT_MAX), FAVOURED_BOXES),
		 left = KEPT_MAX;
	for (size_t i = 0; i < n_favoured; i++)
		left = saturating_sub(left, MIN(counts[i], favoured_share));
	uint64_t share = fair_share(counts + n_favoured, n_entities - n_favoured, left);

	/* From the lowest rank upwards, an entity loses what it has beyond its share. */
	qsort(boxes->kept.items, boxes->kept.n, sizeof(struct ranked_box), compare_ranks);
	for (size_t i = boxes->kept.n; i-- > 0;) {
		struct ranked_box *each = &boxes->kept.items[i];

		if (counts[each->box.entity] >
		    (each->box.entity < n_favoured ? favoured_share : share)) {
			if (merge(boxes, &each->box) < 0)
				return -ENOMEM;
			counts[each->box.entity]--;
			boxes->thresholds[each->box.entity] = each->rank;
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
	if (!boxes_has_chance(boxes, box))
		return merge(boxes, box);
	if (array_push(&boxes->kept, (struct ranked_box){ *box, rank_of(boxes->report, box) }) < 0)
		return -ENOMEM;
	return boxes->kept.n < 3UL * KEPT_MAX / 2 ? 0 : trim(boxes);
}

static int compare_places(const void *first, const void *second)
{
	const struct report_box *a = first, *b = second;

	return COMPARE(a->entity, b->entity) ?: COMPARE(a->start, b->start) ?: COMPARE(a->since, b->since);
}

int boxes_finish(struct boxes *boxes)
{
	int r = boxes->kept.n > KEPT_MAX ? trim(boxes) : 0;
	const struct report_box *cell;

	IDMAP_FOREACH(&boxes->merged, cell)
		if (r == 0)
			r = array_push(&boxes->report->boxes, *cell);
	for (size_t i = 0; r == 0 && i < boxes->kept.n; i++)
		r = array_push(&boxes->report->boxes, boxes->kept.items[i].box);
	array_sort(&boxes->report->boxes, compare_places);
	return r;
}
