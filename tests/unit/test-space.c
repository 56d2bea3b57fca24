/* An address space against a reference that keeps every page by itself. */
#include <string.h>

#include "base/macro.h"
#include "model/space.h"
#include "unit.h"

#define PAGE UINT64_C(4096)
#define PAGES_MAX 4096
#define COPIES 4

struct page {
	struct file *file;
	uint64_t offset, born;
	uint8_t perms;
	bool mapped;
};

struct twin {
	struct space space;
	struct page pages[PAGES_MAX];
};

static uint64_t n_pages;

static struct page page_of(const struct mapping *mapping, uint64_t address)
{
	return (struct page){ mapping->file, mapping_offset_at(mapping, address), mapping->born,
			      mapping->perms, true };
}

static void reference_map(struct twin *twin, const struct mapping *mapping, bool only_protects)
{
	for (uint64_t at = mapping->start; at < mapping->end; at += PAGE) {
		struct page *page = &twin->pages[at / PAGE], fresh = page_of(mapping, at);

		if (only_protects && page->mapped && page->file == fresh.file &&
		    page->offset == fresh.offset && !((page->perms ^ fresh.perms) & PERM_SHARED))
			fresh.born = page->born;
		*page = fresh;
	}
}

static void reference_move(struct twin *twin, const struct event_move *move)
{
	static struct page before[PAGES_MAX];
	uint64_t first = move->start / PAGE;

	memcpy(before + first, twin->pages + first, (move->end / PAGE - first) * sizeof(*before));
	for (uint64_t at = move->start; at < move->end && !move->keeps_source; at += PAGE)
		twin->pages[at / PAGE].mapped = false;
	for (uint64_t at = move->start; at < move->end; at += PAGE)
		if (before[at / PAGE].mapped)
			twin->pages[(at - move->start + move->to) / PAGE] = before[at / PAGE];
}

static void check_pages(const struct twin *twin)
{
	uint64_t bytes = 0;

	for (uint64_t i = 0; i < n_pages; i++) {
		const struct mapping *mapping = space_find(&twin->space, i * PAGE);
		struct page want = twin->pages[i];
		struct page got = mapping ? page_of(mapping, i * PAGE) : (struct page){ 0 };

		if (got.mapped != want.mapped ||
		    (want.mapped && (got.file != want.file || got.offset != want.offset ||
				     got.born != want.born || got.perms != want.perms)))
			ck_abort_msg("page %ju differs", (uintmax_t)i);
		bytes += want.mapped ? PAGE : 0;
	}
	ck_assert_uint_eq(space_total_bytes(&twin->space), bytes);
}

static void check_lines(const struct space *space)
{
	const struct mapping *below = NULL;
	size_t n_lines = 0, n_mappings = 0;
	struct mapping line = { 0 };

	SPACE_FOREACH(space, mapping) {
		if (!mapping->joined) {
			space_next_line(space, mapping->start, &line);
			n_lines++;
		} else if (!below || below->end != mapping->start ||
			   below->perms != mapping->perms ||
			   !mapping_same_pages(below, mapping, mapping->start)) {
			ck_abort_msg("%jx is joined to something unlike it",
				     (uintmax_t)mapping->start);
		}
		if (space_line_end(space, mapping) != line.end)
			ck_abort_msg("the line of %jx ends elsewhere", (uintmax_t)mapping->start);
		below = mapping;
		n_mappings++;
	}
	ck_assert(space->n_lines == n_lines && space->n_mappings == n_mappings);
}

static void change_at_random(struct twin *twin, struct file **files, uint64_t *seed, uint64_t time)
{
	uint64_t longest = random_below(seed, n_pages / 12) ? 4 : n_pages / 3;
	uint64_t size = (1 + random_below(seed, longest)) * PAGE;
	uint64_t start = random_below(seed, n_pages - size / PAGE + 1) * PAGE, end = start + size;
	struct mapping mapping = {
		.start = start,
		.end = end,
		.file = files[random_below(seed, 4)],
		.born = time,
		.perms = random_below(seed, 4) ? PERM_READ
					       : PERM_READ | PERM_SHARED * (time % 2) | PERM_WRITE,
		.joined = random_below(seed, 4) > 0,
	};
	struct event_move move = { start, end, random_below(seed, n_pages - size / PAGE + 1) * PAGE,
				   random_below(seed, 4) == 0 };
	bool joins_above = random_below(seed, 4) > 0;

	if (mapping.file)
		mapping.offset = start + random_below(seed, 2) * PAGE;
	switch (random_below(seed, 8)) {
	case 0:
		ck_assert_int_eq(space_unmap(&twin->space, start, end), 0);
		memset(&twin->pages[start / PAGE], 0, size / PAGE * sizeof(struct page));
		break;
	case 1:
		ck_assert_int_eq(space_move(&twin->space, &move), 0);
		reference_move(twin, &move);
		break;
	case 2:
	case 3:
		ck_assert_int_eq(space_protect(&twin->space, &mapping, joins_above), 0);
		reference_map(twin, &mapping, true);
		break;
	default:
		ck_assert_int_eq(space_map(&twin->space, &mapping, joins_above), 0);
		reference_map(twin, &mapping, false);
	}
}

static void change_copies(uint64_t seed, uint64_t changes, uint64_t changes_per_check)
{
	_cleanup_(pool_releasep) struct pool *pool = pool_new();
	struct file *files[4] = { pool_file(pool, "/a", 2, (struct file_id){ .inode = 1 }) };
	_cleanup_free_ struct twin *twins = calloc(COPIES, sizeof(*twins));

	for (uint64_t time = 1; time <= changes; time++) {
		struct twin *twin = &twins[random_below(&seed, COPIES)];
		struct twin *other = &twins[random_below(&seed, COPIES)];

		if (other != twin && random_below(&seed, n_pages / 2) == 0) {
			space_done(&other->space);
			*other = *twin;
			other->space = space_copy(&twin->space);
		}
		change_at_random(twin, files, &seed, time);
		if (time % changes_per_check != 0)
			continue;
		check_pages(twin);
		check_pages(other);
		check_lines(&twin->space);
		check_lines(&other->space);
	}
	for (size_t i = 0; i < COPIES; i++)
		space_done(&twins[i].space);
	ck_assert_uint_eq(files[0]->pooled.references, 1);
	file_unref(files[0]);
}

START_TEST(every_page_is_as_in_the_reference_and_copies_stay_apart)
{
	n_pages = 96;
	change_copies((uint64_t)_i, 1500, 1);
}
END_TEST

START_TEST(the_same_holds_for_a_tree_of_several_levels)
{
	n_pages = PAGES_MAX;
	change_copies((uint64_t)_i, 40000, 400);
}
END_TEST

/* The tracker takes a space without a root for an empty one. */
START_TEST(unmapping_in_any_order_leaves_nothing_and_spares_a_copy)
{
	static const uint64_t strides[] = { 1, PAGES_MAX - 1, 17, 1237 };
	_cleanup_(space_done) struct space space = { 0 };
	int failures = 0;

	for (uint64_t i = 0; i < PAGES_MAX; i++)
		failures += space_map(&space,
				      &(struct mapping){ .start = i * PAGE,
							 .end = (i + 1) * PAGE,
							 .joined = true },
				      false) < 0;

	_cleanup_(space_done) struct space copy = space_copy(&space);
	for (uint64_t i = 0; i < PAGES_MAX; i++) {
		uint64_t start = i * strides[_i] % PAGES_MAX * PAGE;

		failures += !space_find(&space, start) ||
			    space_unmap(&space, start, start + PAGE) < 0 ||
			    space_find(&space, start);
		if (i % 256 == 0)
			check_lines(&space);
	}
	ck_assert_int_eq(failures, 0);
	ck_assert(!space.root && space.n_mappings == 0 && space.n_lines == 0);
	ck_assert_uint_eq(space_line_end(&copy, space_find(&copy, 0)), PAGES_MAX * PAGE);
	check_lines(&copy);
}
END_TEST

START_TEST(a_measure_counts_only_what_is_mapped)
{
	_cleanup_(space_done) struct space space = { 0 };
	uint64_t start = 0, end = 100 * PAGE;

	space_map(&space, &(struct mapping){ .start = 2 * PAGE, .end = 4 * PAGE }, false);
	space_map(&space, &(struct mapping){ .start = 9 * PAGE, .end = 10 * PAGE }, false);
	ck_assert_uint_eq(space_measure(&space, &start, &end), 3 * PAGE);
	ck_assert(start == 2 * PAGE && end == 10 * PAGE);
	start = 4 * PAGE;
	end = 9 * PAGE;
	ck_assert_uint_eq(space_measure(&space, &start, &end), 0);
}
END_TEST

START_TEST(a_line_of_endless_parts_stays_within_the_limit)
{
	_cleanup_(space_done) struct space space = { 0 };
	uint64_t pages = SPACE_MAPPINGS_MAX + 1000;
	int failures = 0;

	for (uint64_t i = 0; i < pages; i++) {
		struct mapping part = {
			.start = i * PAGE, .end = (i + 1) * PAGE, .born = i, .joined = true
		};

		failures += space_map(&space, &part, false) < 0;
	}
	ck_assert_int_eq(failures, 0);
	ck_assert(space.n_mappings == SPACE_MAPPINGS_MAX && space.n_lines == 1);
	ck_assert_uint_eq(space_line_end(&space, space_find(&space, 0)), pages * PAGE);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, every_page_is_as_in_the_reference_and_copies_stay_apart, 0, 12);
	tcase_add_loop_test(tests, the_same_holds_for_a_tree_of_several_levels, 0, 4);
	tcase_add_loop_test(tests, unmapping_in_any_order_leaves_nothing_and_spares_a_copy, 0, 4);
	tcase_add_test(tests, a_measure_counts_only_what_is_mapped);
	tcase_add_test(tests, a_line_of_endless_parts_stays_within_the_limit);
}
