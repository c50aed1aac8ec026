#include "conf/director/server/request.h"
#include "regress/unit/unit.h"

static char fault[REQUEST_FAULT_SIZE];

/* Takes the value. */
static void
assert_json(json_t *value, const char *expected)
{
	struct buffer text = { 0 };

	request_write_json(&text, value);
	assert_slice(buffer_slice(&text), expected);
	buffer_free(&text);
	json_decref(value);
}

START_TEST(only_a_bearer_is_a_token)
{
	assert_slice(request_bearer(SLICE("bEARER   abc ")), "abc");
	assert_slice(request_bearer(SLICE("Basic abc")), "");
	assert_slice(request_bearer(SLICE("Bearer")), "");
	assert_slice(request_bearer(SLICE("abc")), "");
}
END_TEST

START_TEST(parameters_are_decoded)
{
	assert_json(
	    request_from_query(
	        SLICE("?xquery=1&query=%7Ba+b%2B%7D%&operationName=N&variables=%7B%22v%22:1%7D"),
	        fault),
	    "{\"query\":\"{a b+}%\",\"operationName\":\"N\",\"variables\":{\"v\":1}}");
	assert_json(request_from_query(SLICE("?query=q&operationName=&variables=null"), fault),
	    "{\"query\":\"q\"}");
}
END_TEST

static const char *const bad_queries[] = { "", "?", "?query", "?query=%ff", "?query=a%00",
	"?query=q&variables=[]", "?query=q&operationName=%ff" };

START_TEST(bad_parameters_are_refused)
{
	ck_assert_ptr_null(request_from_query(slice_of(bad_queries[_i]), fault));
	ck_assert_str_ne(fault, "");
}
END_TEST

START_TEST(a_byte_order_mark_is_skipped)
{
	assert_json(request_json(SLICE("\xef\xbb\xbf{}\r\n"), fault), "{}");
	assert_json(request_from_document(SLICE("\xef\xbb\xbf{a}"), fault), "{\"query\":\"{a}\"}");
}
END_TEST

START_TEST(a_fault_has_its_place_and_none_of_the_text)
{
	ck_assert_ptr_null(request_json(SLICE("{\n\"token\": secret}"), fault));
	ck_assert_str_eq(fault, "cannot read the JSON at line 2, column 15: bad syntax");
	ck_assert_ptr_null(request_json(SLICE("{\"a\":1,\"a\":2}"), fault));
	ck_assert_ptr_nonnull(strstr(fault, "repeated"));
}
END_TEST

START_TEST(values_are_counted_outside_strings_alone)
{
	struct buffer text = { 0 };

	buffer_append_slice(&text, _i == 0 ? SLICE("{\"a\":[") : SLICE("{\"a\":[\"\\\""));
	for (int i = 0; i < REQUEST_VALUES_MAX; i++)
		buffer_append_slice(&text, SLICE("0,"));
	buffer_append_slice(&text, _i == 0 ? SLICE("0]}") : SLICE("\"]}"));
	json_t *value = request_json(buffer_slice(&text), fault);

	ck_assert_int_eq(value != NULL, _i);
	json_decref(value);
	buffer_free(&text);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, only_a_bearer_is_a_token);
	tcase_add_test(tests, parameters_are_decoded);
	tcase_add_loop_test(tests, bad_parameters_are_refused, 0, COUNT(bad_queries));
	tcase_add_test(tests, a_byte_order_mark_is_skipped);
	tcase_add_test(tests, a_fault_has_its_place_and_none_of_the_text);
	tcase_add_loop_test(tests, values_are_counted_outside_strings_alone, 0, 2);
}
