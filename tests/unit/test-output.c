#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "output/json.h"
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

void add_tests(TCase *tests)
{
	tcase_add_test(tests, json_has_commas_between_values_only);
	tcase_add_test(tests, embedded_json_cannot_end_its_script);
}
