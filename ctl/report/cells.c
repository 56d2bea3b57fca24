#include "report/cells.h"

void cells_done(struct cells *cells)
{
	idmap_free_values(&cells->set.by_hash);
}

static bool same_cell(const void *item, const void *key)
{
	const struct cell *a = item, *b = key;

	return a->id == b->id && a->tag == b->tag;
}

int cells_add(struct cells *cells, struct cell cell)
{
	uint32_t mask = ~0U << cells->shift;
	uint32_t first = report_tag_first(cell.tag) & mask, end = report_tag_end(cell.tag);

	if (end > 0 && end < cells->n_slices) {
		end &= mask;
		if (end <= (first & ~REPORT_OLDER))
			return 0;
	}
	cell.tag = report_tag(report_tag_subject(cell.tag), first, end);

	uint64_t hash = hash_bytes(&cell.tag, sizeof(cell.tag), cell.id);
	struct cell *sum = hashset_find(&cells->set, hash, same_cell, &cell);
	if (sum) {
		sum->count += cell.count;
		sum->weight += cell.weight;
		return 0;
	}
	sum = malloc(sizeof(*sum));
	if (!sum || hashset_add(&cells->set, hash, sum) < 0) {
		free(sum);
		return -ENOMEM;
	}
	*sum = cell;
	return 0;
}

int cells_limit(struct cells *cells, size_t limit, uint32_t min_runs)
{
	while (hashset_size(&cells->set) > limit &&
	       cells->n_slices >> cells->shift >= 2 * min_runs) {
		_cleanup_(cells_done) struct cells finer = *cells;
		const struct cell *cell;

		*cells = (struct cells){ finer.n_slices, finer.shift + 1 };
		HASHSET_FOREACH(&finer.set, cell)
			if (cells_add(cells, *cell) < 0)
				return -ENOMEM;
	}
	return 0;
}
