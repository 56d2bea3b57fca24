#include "base/macro.h"
#include "model/model.h"
#include "unit.h"

static int apply_to(void *model, const struct event *event)
{
	return model_apply(model, event);
}

static void apply(struct model *model, struct event event)
{
	ck_assert_int_eq(model_apply(model, &event), 0);
}

static void start(struct model *model, uint32_t pid, uint32_t tid, enum fork_kind kind,
		  uint32_t parent)
{
	apply(model, (struct event){ .pid = pid,
				     .tid = tid,
				     .type = EVENT_FORK,
				     .fork = { parent, parent, parent, kind } });
}

static void map(struct model *model, uint32_t pid, uint32_t tid, uint64_t address)
{
	apply(model, (struct event){ .time = address,
				     .pid = pid,
				     .tid = tid,
				     .type = EVENT_MAP,
				     .map = { address, address + 0x1000 } });
}

static void end(struct model *model, uint32_t pid, uint32_t tid)
{
	apply(model, (struct event){ .pid = pid, .tid = tid, .type = EVENT_EXIT });
}

static const struct mapping *find(const struct model *model, uint32_t pid, uint64_t address)
{
	return space_find(&model_process(model, pid)->memory->space, address);
}

/* 10 has a second thread, 11; 20 is a copy of it, and 30 shares its address space. */
static void build_family(struct model *model)
{
	start(model, 10, 10, FORK_FOUND, 1);
	start(model, 10, 11, FORK_THREAD, 10);
	map(model, 10, 11, 0x1000);
	start(model, 20, 20, FORK_COPY, 10);
	start(model, 30, 30, FORK_SHARE, 10);
	map(model, 20, 20, 0x2000);
	map(model, 30, 30, 0x3000);
}

static void check_family(const struct model *model)
{
	ck_assert(find(model, 10, 0x1000)->tid == 11 && find(model, 20, 0x1000)->born == 0x1000);
	ck_assert(find(model, 20, 0x2000) && !find(model, 10, 0x2000));
	ck_assert(find(model, 10, 0x3000)->tid == 30 && !find(model, 20, 0x3000));
	ck_assert_ptr_eq(model_process(model, 10)->memory, model_process(model, 30)->memory);
}

START_TEST(a_fork_copies_and_a_vfork_shares_until_its_exec)
{
	_cleanup_(model_done) struct model model = { 0 };

	build_family(&model);
	check_family(&model);
	apply(&model, (struct event){ .pid = 30, .tid = 30, .type = EVENT_EXEC });
	ck_assert(!find(&model, 30, 0x3000) && find(&model, 10, 0x3000));
}
END_TEST

START_TEST(a_process_lives_until_its_last_thread_exits)
{
	_cleanup_(model_done) struct model model = { 0 };

	build_family(&model);
	end(&model, 10, 10);
	ck_assert_ptr_nonnull(find(&model, 10, 0x1000));
	end(&model, 10, 11);
	ck_assert(!model_process(&model, 10) && find(&model, 30, 0x1000));
}
END_TEST

START_TEST(a_found_child_does_not_get_its_parents_mappings)
{
	_cleanup_(model_done) struct model model = { 0 };

	build_family(&model);
	start(&model, 40, 40, FORK_FOUND, 10);
	ck_assert_ptr_null(find(&model, 40, 0x1000));
}
END_TEST

START_TEST(a_gap_holds_until_an_exact_snapshot_and_is_inherited)
{
	_cleanup_(model_done) struct model model = { 0 };
	struct event snapshot = { .pid = 10, .type = EVENT_SNAPSHOT, .snapshot_exact = true };

	build_family(&model);
	apply(&model, snapshot);
	apply(&model, (struct event){ .type = EVENT_GAP, .gap.samples_only = true });
	ck_assert(model_is_certain(&model, model_process(&model, 10)));
	apply(&model, (struct event){ .type = EVENT_GAP });
	start(&model, 40, 40, FORK_COPY, 10);
	apply(&model, snapshot);
	ck_assert(model_is_certain(&model, model_process(&model, 10)));
	ck_assert(!model_is_certain(&model, model_process(&model, 40)));
}
END_TEST

START_TEST(a_description_rebuilds_the_model)
{
	_cleanup_(model_done) struct model model = { 0 };
	_cleanup_(model_done) struct model rebuilt = { 0 };

	build_family(&model);
	end(&model, 10, 10);
	ck_assert_int_eq(model_describe(&model, 99, (struct event_sink){ apply_to, &rebuilt }), 0);
	check_family(&rebuilt);
	ck_assert(!model_thread(&rebuilt, 10) && model_thread(&rebuilt, 11));
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_fork_copies_and_a_vfork_shares_until_its_exec);
	tcase_add_test(tests, a_process_lives_until_its_last_thread_exits);
	tcase_add_test(tests, a_found_child_does_not_get_its_parents_mappings);
	tcase_add_test(tests, a_gap_holds_until_an_exact_snapshot_and_is_inherited);
	tcase_add_test(tests, a_description_rebuilds_the_model);
}
