#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "export/formats.h"
#include "output/json.h"
#include "output/top-table.h"
#include "pprof.pb-c.h"
#include "unit.h"

START_TEST(json_has_commas_between_values_only)
{
	_cleanup_(buffer_done) struct buffer json = { 0 };

	json_open(&json, '{');
	json_key(&json, "list");
	json_open(&json, '[');
	json_string(&json, "[{:\n", 4);
	json_signed(&json, INT64_MIN);
	json_open(&json, '{');
	json_close(&json, '}');
	json_null(&json);
	json_close(&json, ']');
	json_key(&json, "at");
	json_address(&json, 0x7f3a);
	json_close(&json, '}');
	buffer_put_byte(&json, '\n');
	json_bool(&json, true);
	ck_assert_str_eq(
		buffer_string(&json),
		"{\"list\":[\"[{:\\u000a\",-9223372036854775808,{},null],\"at\":\"0x7f3a\"}\ntrue");
}
END_TEST

START_TEST(embedded_json_cannot_end_its_script)
{
	_cleanup_(buffer_done) struct buffer json = { 0 }, html = { 0 };
	const char *name = "\\</script><!--";

	json_string(&json, name, strlen(name));
	json_embed_in_script(&html, &json);
	ck_assert_str_eq(buffer_string(&html), "\"\\\\\\u003c/script>\\u003c!--\"");
}
END_TEST

/* Each has three observations in leaf < root, and one in root itself that weighs a third of that.
 */
static const struct {
	enum profile_type type;
	uint64_t weight; /* Of the one in root. */
	const char *count_name, *weight_name, *weight_unit;
	const char *folded, *table, *json;
} typed[] = {
	{ PROFILE_CPU, 10 * MSEC, "samples", "cpu", "nanoseconds", "app;root 1\napp;root;leaf 3\n",
	  "4 samples, 40 ms of CPU time\n\n"
	  "SELF%  SELF  TOTAL%  TOTAL  OBJECT  FUNCTION\n"
	  "75.0%     3   75.0%      3  app     leaf\n"
	  "25.0%     1  100.0%      4  app     root\n",
	  "\"self\":1,\"total_share\":1,\"total\":4," },
	{ PROFILE_BYTES, MIB, "mappings", "mapped", "bytes",
	  "app;root 1048576\napp;root;leaf 3145728\n",
	  "4 mappings, 4M of mapped memory\n\n"
	  "SELF%  SELF  TOTAL%  TOTAL  OBJECT  FUNCTION\n"
	  "75.0%    3M   75.0%     3M  app     leaf\n"
	  "25.0%    1M  100.0%     4M  app     root\n",
	  "\"self\":1048576,\"total_share\":1,\"total\":4194304," },
	{ PROFILE_FAULTS, 100, "samples", "faults", "count", "app;root 100\napp;root;leaf 300\n",
	  "4 samples, 400 page faults\n\n"
	  "SELF%  SELF  TOTAL%  TOTAL  OBJECT  FUNCTION\n"
	  "75.0%   300   75.0%    300  app     leaf\n"
	  "25.0%   100  100.0%    400  app     root\n",
	  "\"self\":100,\"total_share\":1,\"total\":400," },
};

static void fill(struct profile *profile, int which)
{
	struct profile_owner owner = { .comm = "app" };
	uint64_t weight = typed[which].weight;
	uint32_t stack[2];

	profile->type = typed[which].type;
	ck_assert_int_eq(profile_add_function(profile, "leaf", "app", &stack[0]), 0);
	ck_assert_int_eq(profile_add_function(profile, "root", "app", &stack[1]), 0);
	ck_assert_int_eq(profile_add_stack(profile, owner, stack, 2, 3, 3 * weight), 0);
	ck_assert_int_eq(profile_add_stack(profile, owner, stack + 1, 1, 1, weight), 0);
}

START_TEST(pprof_has_the_types_and_units_of_its_profile)
{
	_cleanup_(profile_done) struct profile profile = { 0 };
	_cleanup_(buffer_done) struct buffer packed = { 0 };

	fill(&profile, _i);
	ck_assert_int_eq(pprof_encode(&profile, 0, profile.stacks.n, PPROF_OWNER_LABELS, &packed),
			 0);

	Pprof__Profile *message = pprof__profile__unpack(NULL, packed.size, packed.data);
	ck_assert_ptr_nonnull(message);
	char **strings = message->string_table;

	ck_assert_uint_eq(message->n_sample_type, 2);
	ck_assert_str_eq(strings[message->sample_type[0]->type], typed[_i].count_name);
	ck_assert_str_eq(strings[message->sample_type[0]->unit], "count");
	ck_assert_str_eq(strings[message->sample_type[1]->type], typed[_i].weight_name);
	ck_assert_str_eq(strings[message->sample_type[1]->unit], typed[_i].weight_unit);
	ck_assert_str_eq(strings[message->period_type->unit], typed[_i].weight_unit);
	ck_assert_uint_eq(message->n_sample, 2);
	ck_assert_int_eq(message->sample[0]->value[0], 3);
	ck_assert_int_eq(message->sample[0]->value[1], 3 * (int64_t)typed[_i].weight);
	pprof__profile__free_unpacked(message, NULL);
}
END_TEST

START_TEST(folded_stacks_have_the_value_that_their_type_shows)
{
	_cleanup_(profile_done) struct profile profile = { 0 };
	char text[256] = "";
	FILE *file = fmemopen(text, sizeof(text), "w");

	fill(&profile, _i);
	ck_assert_int_eq(folded_write(&profile, file), 0);
	ck_assert_int_eq(fclose(file), 0);
	ck_assert_str_eq(text, typed[_i].folded);
}
END_TEST

static const char *capture_top(struct ranking *ranking, bool json, struct buffer *text)
{
	_cleanup_close_ int saved = dup(STDOUT_FILENO), capture = memfd_create("top", 0);
	struct top_options options = { .limit = UINT64_MAX, .json = json };

	fflush(stdout);
	ck_assert_int_ge(dup2(capture, STDOUT_FILENO), 0);
	int status = top_print(ranking, &options);
	ck_assert_int_ge(dup2(saved, STDOUT_FILENO), 0);
	ck_assert_int_eq(status, 0);
	ck_assert_int_eq(lseek(capture, 0, SEEK_SET), 0);
	ck_assert_int_eq(read_to_end(capture, MIB, text), 0);
	return buffer_string(text);
}

START_TEST(top_has_the_names_and_units_of_its_profile)
{
	_cleanup_(profile_done) struct profile profile = { 0 };
	_cleanup_(ranking_done) struct ranking ranking = { 0 };
	_cleanup_(buffer_done) struct buffer table = { 0 }, json = { 0 };

	fill(&profile, _i);
	ck_assert_int_eq(profile_rank(&profile, NULL, &ranking), 0);
	ck_assert_str_eq(capture_top(&ranking, false, &table), typed[_i].table);
	ck_assert_ptr_nonnull(strstr(capture_top(&ranking, true, &json), typed[_i].json));
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, pprof_has_the_types_and_units_of_its_profile, 0,
			    ARRAY_SIZE(typed));
	tcase_add_loop_test(tests, folded_stacks_have_the_value_that_their_type_shows, 0,
			    ARRAY_SIZE(typed));
	tcase_add_loop_test(tests, top_has_the_names_and_units_of_its_profile, 0,
			    ARRAY_SIZE(typed));
	tcase_add_test(tests, json_has_commas_between_values_only);
	tcase_add_test(tests, embedded_json_cannot_end_its_script);
}
