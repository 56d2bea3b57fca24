#include "symbols/line-store.h"

struct line_merge {
	const struct object *object;
	struct entry *stored; /* May be NULL. */
	struct line_batch batch;
	size_t n_written;
	struct entry_writer *writer;
};

static void line_merge_done(struct line_merge *merge)
{
	entry_free(merge->stored);
	line_batch_free_texts(&merge->batch);
	entry_writer_free(merge->writer);
}

static int write_new_below(struct line_merge *merge, uint64_t address)
{
	const struct line_batch *batch = &merge->batch;
	int r = 0;

	for (size_t i; r == 0 && (i = merge->n_written) < batch->n && batch->addresses[i] < address;
	     merge->n_written++)
		r = entry_writer_add(
			merge->writer,
			&(struct named_range){ batch->addresses[i], 1, .name = batch->texts[i] });
	return r;
}

static int copy_range(void *context, const struct named_range *range)
{
	struct line_merge *merge = context;

	return write_new_below(merge, range->start) ?: entry_writer_add(merge->writer, range);
}

static int produce(void *context, struct entry_output output)
{
	static const struct layout none;
	struct line_merge *merge = context;

	int r = entry_writer_new(output, ENTRY_LINES, &merge->writer);
	if (r == 0 && merge->stored)
		r = entry_visit(merge->stored, copy_range, merge);
	return r ?: write_new_below(merge, UINT64_MAX) ?: entry_writer_finish(merge->writer, merge->object, &none);
}

struct address_filter {
	uint64_t *addresses;
	size_t n, n_passed, n_kept;
};

static int drop_stored(void *context, const struct named_range *range)
{
	struct address_filter *filter = context;

	while (filter->n_passed < filter->n &&
	       filter->addresses[filter->n_passed] <= range->start) {
		uint64_t address = filter->addresses[filter->n_passed++];

		if (address != range->start &&
		    (!filter->n_kept || address != filter->addresses[filter->n_kept - 1]))
			filter->addresses[filter->n_kept++] = address;
	}
	return 0;
}

int line_store_add(struct store *store, const struct object *object,
		   const struct line_source *source, struct confinement *confinement,
		   uint64_t *addresses, size_t n)
{
	_cleanup_(line_merge_done) struct line_merge merge = { object };
	struct address_filter filter = { addresses, n };
	const char *problem;

	int r = store_load(store_directory(store), store_lines_path(object).text, &merge.stored,
			   &problem);
	if (r == -ENOMEM || r == -EPROTONOSUPPORT)
		return r == -ENOMEM ? r : 0;
	if (merge.stored && entry_check(merge.stored, &problem) < 0)
		entry_free(take_ptr(&merge.stored));
	r = merge.stored ? entry_visit(merge.stored, drop_stored, &filter) : 0;
	drop_stored(&filter, &(struct named_range){ UINT64_MAX });
	if (r < 0 || filter.n_kept == 0)
		return r;

	merge.batch = (struct line_batch){ addresses, filter.n_kept,
					   calloc(filter.n_kept, sizeof(char *)) };
	if (!merge.batch.texts)
		return -ENOMEM;
	return line_source_read(source, confinement, &merge.batch)
		       ?: store_add_at(store, store_lines_path(object), produce, &merge);
}
