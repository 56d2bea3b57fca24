#include "log/segment-list.h"

static void drop_segments(struct segment_list *list)
{
	for (size_t i = 0; i < list->segments.n; i++)
		segment_index_done(&list->segments.items[i].index);
	free(list->segments.items);
}

void segment_list_done(struct segment_list *list)
{
	drop_segments(list);
	free(list->epochs.items);
}

static int update_entry(struct listed_segment *entry, const struct log_directory *directory,
			struct mmapd_error *err)
{
	_cleanup_(segment_close) struct segment segment = SEGMENT_CLOSED;

	if (entry->index.sealed)
		return 0;
	int r = segment_open(&segment, directory, entry->sequence, err);
	if (r == 0)
		r = segment_index_update(&entry->index, &segment, err);
	entry->size = segment.size;
	entry->is_log = segment.header_state == PARSE_SOUND || entry->index.epochs.n > 0;
	return r;
}

/* Moves what is known of the listed segments from @old to @fresh, and adds what is new. */
static int carry_over(struct segment_list *fresh, struct segment_list *old,
		      const sequence_list *list, const struct log_directory *directory,
		      struct mmapd_error *err)
{
	if (array_reserve(&fresh->segments, list->n) < 0)
		return error_no_memory(err);
	for (size_t i = 0, at = 0; i < list->n; i++) {
		struct listed_segment entry = { .sequence = list->items[i] };

		while (at < old->segments.n && old->segments.items[at].sequence < entry.sequence)
			at++;
		if (at < old->segments.n && old->segments.items[at].sequence == entry.sequence) {
			entry = old->segments.items[at];
			old->segments.items[at].index = (struct segment_index){ 0 };
		}
		int r = update_entry(&entry, directory, err);
		if (r == 0) {
			fresh->segments.items[fresh->segments.n++] = entry;
			continue;
		}
		segment_index_done(&entry.index);
		if (r != -ENOENT)
			return r;
	}
	return 0;
}

int segment_list_update(struct segment_list *list, const struct log_directory *directory,
			struct mmapd_error *err)
{
	_cleanup_(sequence_list_done) sequence_list sequences = { 0 };
	struct segment_list fresh = { 0 };

	int r = log_directory_list(directory, &sequences, err);
	if (r == 0)
		r = carry_over(&fresh, list, &sequences, directory, err);
	drop_segments(list);
	list->segments = fresh.segments;
	if (r < 0)
		return r;

	for (size_t i = 0; i < list->segments.n; i++)
		if (list->segments.items[i].is_log)
			return 0;
	if (list->segments.n > 0)
		return error_set(
			err, ENODATA, "%s holds no log: %s is cut short, damaged or not mmapd's",
			directory->name, segment_name(list->segments.items[0].sequence).text);
	return error_set(err, ENODATA, "%s holds no log; name the directory that mmapd wrote",
			 directory->name);
}

int segment_list_gather_epochs(struct segment_list *list)
{
	list->epochs.n = 0;
	for (size_t i = 0; i < list->segments.n; i++) {
		const struct segment_index *index = &list->segments.items[i].index;

		for (size_t j = 0; j < index->epochs.n; j++)
			if (array_push(&list->epochs, index->epochs.items[j]) < 0)
				return -ENOMEM;
	}
	return 0;
}

void segment_list_ends(const struct segment_list *list, const struct log_epoch **ret_first,
		       const struct log_epoch **ret_last)
{
	*ret_first = *ret_last = NULL;
	for (size_t i = 0; i < list->segments.n; i++) {
		const struct segment_index *index = &list->segments.items[i].index;

		if (index->epochs.n == 0)
			continue;
		if (!*ret_first)
			*ret_first = index->epochs.items;
		*ret_last = &index->epochs.items[index->epochs.n - 1];
	}
}

void segment_list_find(const struct segment_list *list, struct log_position position,
		       const struct log_epoch **ret, const struct log_epoch **ret_before)
{
	*ret_before = NULL;
	for (size_t i = 0; i < list->segments.n; i++) {
		const struct segment_index *index = &list->segments.items[i].index;

		for (size_t j = 0; j < index->epochs.n; j++) {
			*ret = &index->epochs.items[j];
			if (position_compare((*ret)->position, position) == 0)
				return;
			*ret_before = *ret;
		}
	}
	*ret = *ret_before = NULL;
}

bool segment_list_is_sealed(const struct segment_list *list)
{
	return list->segments.n > 0 && list->segments.items[list->segments.n - 1].index.sealed;
}

int segment_list_summarize(const struct segment_list *list, const struct log_directory *directory,
			   struct log_summary *ret, struct mmapd_error *err)
{
	struct log_summary summary = { .segments = list->segments.n,
				       .open_ended = !segment_list_is_sealed(list) };

	struct store_size store = { 0 };
	int r = log_directory_store_size(directory, &store);
	summary.store_bytes = store.bytes;
	if (r < 0)
		return error_set(err, r, "cannot list %s/" STORE_DIRECTORY ": %m", directory->name);
	summary.bytes = summary.store_bytes;
	for (size_t i = 0; i < list->segments.n; i++) {
		const struct listed_segment *entry = &list->segments.items[i];

		summary.bytes += entry->size;
		summary.events += entry->index.counts.events;
		summary.gaps += entry->index.counts.gaps;
		summary.lost += entry->index.counts.lost;
		summary.damaged +=
			entry->index.damaged + (i > 0 && entry[-1].sequence + 1 != entry->sequence);
	}
	*ret = summary;
	return 0;
}
