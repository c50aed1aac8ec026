/* The GraphQL engine's messages and limits. test_graphql.py compares the rest with graphql-js. */
#include <stdlib.h>

#include "privsep/buffer.h"
#include "regress/graphql/sample.h"
#include "regress/unit/unit.h"

/* As "line:column: message". */
static void
assert_error(const json_t *error, const char *wanted)
{
	const json_t *place = json_array_get(json_object_get(error, "locations"), 0);
	char text[1024];

	snprintf(text, sizeof(text), "%d:%d: %s",
	    (int)json_integer_value(json_object_get(place, "line")),
	    (int)json_integer_value(json_object_get(place, "column")),
	    json_string_value(json_object_get(error, "message")));
	ck_assert_msg(strstr(text, wanted) != NULL, "\"%s\" lacks \"%s\"", text, wanted);
}

static void
assert_refused(struct slice document, const json_t *variables, const char *wanted)
{
	json_t *response = sample_answer(document, NULL, variables);

	ck_assert_ptr_null(json_object_get(response, "data"));
	assert_error(json_array_get(json_object_get(response, "errors"), 0), wanted);
	json_decref(response);
}

static void
assert_answered(struct slice document)
{
	json_t *response = sample_answer(document, NULL, NULL);

	ck_assert(json_is_object(json_object_get(response, "data")));
	ck_assert_ptr_null(json_object_get(response, "errors"));
	json_decref(response);
}

static const struct {
	const char *document, *variables, *error;
} refusals[] = {
	{ "", NULL, "1:1: expected a query, mutation, subscription or fragment, not the end" },
	{ "\xef\xbb\xbf{\r\n flag(", NULL, "2:7: expected a name, not the end" },
	{ "{ \xff }", NULL, "1:3: this character has no meaning here" },
	{ "{ scalars(string: \"\xc3\xa9\xff\") }", NULL, "1:21: this is not UTF-8" },
	{ "{ scalars(string: \"\\u0000\") }", NULL,
	    "1:20: this escape is no character, or is a NUL" },
	{ "{ scalars(float: 1e999) }", NULL, "1:18: this number is too large" },
	{ "{ persn { id } }", NULL, "1:3: Root has no field \"persn\" (did you mean \"person\"?)" },
	{ "{ need(numbr: 1) }", NULL, "1:8: need takes no \"numbr\" (did you mean \"number\"?)" },
	{ "{ need }", NULL, "1:3: need needs \"number\", of type Int!" },
	{ "{ lists(colours: GREN) }", NULL,
	    "expected Colour!, not GREN (did you mean \"GREEN\"?)" },
	{ "{ ... on __Meta { __typename } }", NULL, "there is no type \"__Meta\"" },
	{ "{ flag @echo }", NULL, "1:8: @echo cannot stand on FIELD" },
	{ "{ ...A } fragment A on Root { self { ...A } }", NULL, "fragment \"A\" spreads itself" },
	{ "{ a: flag a: grid }", NULL, "1:3: \"a\" is asked for with different fields" },
	{ "subscription { flag @skip(if: true) }", NULL, "the subscription's field is skipped" },
	{ "query($n: Int) { need(number: $n) }", NULL, "1:31: $n is Int, where Int! is wanted" },
	{ "query($f: Filter) { find(filter: $f) }",
	    "{\"f\": {\"name\": \"\", \"inner\": {\"name\": \"\", \"sizes\": [1, \"secret\"]}}}",
	    "1:7: $f.inner.sizes[1]: expected Int" },
	{ "query($s: String) { scalars(string: $s) }", "{\"s\": \"a\\u0000b\"}",
	    "$s: expected String" },
};

START_TEST(a_refusal_names_its_place_and_cause)
{
	json_t *variables = json_loads(refusals[_i].variables, JSON_ALLOW_NUL, NULL);

	assert_refused(slice_of(refusals[_i].document), variables, refusals[_i].error);
	json_decref(variables);
}

/* Each "open" has its number for any "%d". */
static struct slice
repeat(const char *head, const char *open, const char *middle, const char *close, int count)
{
	static struct buffer text;
	const char *mark = strstr(open, "%d");

	buffer_free(&text);
	buffer_append_slice(&text, slice_of(head));
	for (int i = 0; i < count; i++) {
		if (mark != NULL)
			buffer_printf(&text, "%.*s%d%s", (int)(mark - open), open, i, mark + 2);
		else
			buffer_append_slice(&text, slice_of(open));
	}
	buffer_append_slice(&text, slice_of(middle));
	for (int i = 0; i < count; i++)
		buffer_append_slice(&text, slice_of(close));
	buffer_append(&text, "}", 1);
	return buffer_slice(&text);
}

START_TEST(each_limit_admits_what_is_just_within_it)
{
	assert_answered(repeat("{", "self {", "flag", "}", GRAPHQL_DEPTH_MAX - 1));
	assert_refused(repeat("{", "self {", "flag", "}", GRAPHQL_DEPTH_MAX), NULL, "too deep");
	assert_answered(repeat("{", "... {", "flag", "}", GRAPHQL_NESTING_MAX - 1));
	assert_refused(
	    repeat("{", "... {", "flag", "}", GRAPHQL_NESTING_MAX), NULL, "brackets nest");
	assert_answered(repeat("{", "flag ", "", "", GRAPHQL_SELECTIONS_MAX));
	assert_refused(repeat("{", "flag ", "", "", GRAPHQL_SELECTIONS_MAX + 1), NULL, "too large");
	assert_answered(repeat("{ lists(ints: [", "1 ", "])", "", GRAPHQL_TOKENS_MAX - 9));
	assert_refused(
	    repeat("{ lists(ints: [", "1 ", "])", "", GRAPHQL_TOKENS_MAX - 8), NULL, "tokens");
	assert_answered(
	    repeat("subscription {", "flag ", "", "", GRAPHQL_SUBSCRIPTION_MAX / 2 - 1));
	assert_refused(repeat("subscription {", "flag ", "", "", GRAPHQL_SUBSCRIPTION_MAX / 2 + 1),
	    NULL, "too large for a subscription");
	assert_refused(repeat("{", "a", ": flag", "", 257), NULL, "at most 256 characters");
}

START_TEST(too_many_mutations_are_refused_before_the_first)
{
	const int most = GRAPHQL_COST_MAX / SAMPLE_STEP_COST;

	assert_answered(repeat("mutation {", "a%d: step ", "", "", most - 1));
	assert_refused(repeat("mutation {", "a%d: step ", "", "", most + 1), NULL, "costs more");
}

START_TEST(fragments_cannot_multiply_or_deepen_a_document)
{
	const char *const errors[] = { "too deep", "too large" };
	const int count = _i == 0 ? 1000 : 40;
	struct buffer text = { 0 };

	buffer_printf(&text, "{ ...F0 } fragment F%d on Root { flag }", count);
	for (int i = 0; i < count; i++) {
		buffer_printf(&text, "fragment F%d on Root { ...F%d", i, i + 1);
		buffer_printf(&text, _i == 0 ? "}" : "...F%d }", i + 1);
	}
	assert_refused(buffer_slice(&text), NULL, errors[_i]);
	buffer_free(&text);
}

static void
assert_halted(struct slice document, const json_t *variables)
{
	json_t *response = sample_answer(document, NULL, variables);
	const json_t *errors = json_object_get(response, "errors");

	ck_assert(!json_is_object(json_object_get(response, "data")));
	assert_error(json_array_get(errors, json_array_size(errors) - 1), "costs more than");
	json_decref(response);
}

START_TEST(a_small_request_cannot_have_a_huge_answer)
{
	struct buffer text = { 0 };

	buffer_printf(&text, "{ __schema {");
	for (int i = 0; i < 40; i++)
		buffer_printf(&text, "a%d: types { fields { ...F } } ", i);
	buffer_printf(&text, "} } fragment F on __Field {");
	for (int i = 0; i < 240; i++)
		buffer_printf(&text, "b%d: name ", i);
	buffer_printf(&text, "}");
	assert_halted(buffer_slice(&text), NULL);
	buffer_free(&text);
}

START_TEST(a_variable_costs_each_time_that_it_is_used)
{
	const size_t size = 1 << 20;
	char *large = memset(calloc(size + 1, 1), 'x', size);
	json_t *variables = json_pack("{ss}", "s", large);

	assert_halted(
	    repeat("query($s: String) {", "a%d: scalars(string: $s) ", "", "", 40), variables);
	assert_halted(
	    repeat("query($s: String) { self {", "a%d: scalars(string: $s) ", "}", "", 40),
	    variables);
	json_decref(variables);
	free(large);
}

START_TEST(a_variable_cannot_be_endlessly_deep)
{
	json_t *filter = json_null();

	for (int i = 0; i < 1000; i++)
		filter = json_pack("{ssso}", "name", "", "inner", filter);
	json_t *variables = json_pack("{so}", "f", filter);

	assert_refused(SLICE("query($f: Filter) { find(filter: $f) }"), variables, "too deep");
	json_decref(variables);
}

START_TEST(errors_are_bounded_in_number)
{
	json_t *invalid = sample_answer(repeat("{", "a%d ", "", "", 1000), NULL, NULL);
	json_t *failed =
	    sample_answer(repeat("{ person {", "a%d: broken ", "}", "", 1000), NULL, NULL);

	ck_assert_uint_eq(json_array_size(json_object_get(invalid, "errors")), GRAPHQL_ERRORS_MAX);
	ck_assert_uint_eq(json_array_size(json_object_get(failed, "errors")), GRAPHQL_ERRORS_MAX);
	json_decref(invalid);
	json_decref(failed);
}

START_TEST(a_resolver_s_error_has_its_code_place_and_path)
{
	json_t *response = sample_answer(SLICE("{ p: person { broken } }"), NULL, NULL);
	char *text = json_dumps(response, JSON_COMPACT);

	ck_assert_str_eq(text,
	    "{\"errors\":[{\"message\":\"broken is broken\",\"extensions\":{\"code\":\"BROKEN\"},"
	    "\"locations\":[{\"line\":1,\"column\":15}],\"path\":[\"p\",\"broken\"]}],"
	    "\"data\":{\"p\":{\"broken\":null}}}");
	free(text);
	json_decref(response);
}

static const struct {
	const char *text, *error;
} faulty_schemas[] = {
	{ "type Other { a: Int }", "the root Query must be an object type" },
	{ "type Query { a: Strin }",
	    "1:17: there is no type \"Strin\" (did you mean \"String\"?)" },
	{ "type Query { a: Int a: Int }", "1:21: \"a\" is defined twice" },
	{ "type Query { a: Int } scalar Int", "\"Int\" is defined twice" },
	{ "type Query { __a: Int }", "introspection" },
	{ "type Query", "Query is empty" },
	{ "type Query { a(b: Query): Int }", "Query is not an input type" },
	{ "type Query { a: In } input In { a: Int }", "In is not an output type" },
	{ "type Query { a(b: Int = \"1\"): Int }", "expected Int, not a string" },
	{ "type Query { a: Int @skip(if: true) }", "@skip cannot stand on FIELD_DEFINITION" },
	{ "type Query implements I { a: Int } interface I { a: Int! }", "does not implement I.a" },
	{ "type Query { a: U } union U = Int", "Int is not an object type" },
	{ "extend type Query { a: Int }", "there is no type \"Query\" to extend" },
	{ "type Query { b: Int }", "the resolver Query.a has no field" },
};

START_TEST(a_faulty_schema_is_refused)
{
	static const struct graphql_resolver resolvers[] = { { "Query.a", NULL, 0 }, { 0 } };
	json_t *errors = json_array();

	ck_assert_ptr_null(
	    graphql_schema_read(slice_of(faulty_schemas[_i].text), resolvers, errors));
	assert_error(json_array_get(errors, 0), faulty_schemas[_i].error);
	json_decref(errors);
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_refusal_names_its_place_and_cause, 0, COUNT(refusals));
	tcase_add_test(tests, each_limit_admits_what_is_just_within_it);
	tcase_add_test(tests, too_many_mutations_are_refused_before_the_first);
	tcase_add_loop_test(tests, fragments_cannot_multiply_or_deepen_a_document, 0, 2);
	tcase_add_test(tests, a_small_request_cannot_have_a_huge_answer);
	tcase_add_test(tests, a_variable_costs_each_time_that_it_is_used);
	tcase_add_test(tests, a_variable_cannot_be_endlessly_deep);
	tcase_add_test(tests, errors_are_bounded_in_number);
	tcase_add_test(tests, a_resolver_s_error_has_its_code_place_and_path);
	tcase_add_loop_test(tests, a_faulty_schema_is_refused, 0, COUNT(faulty_schemas));
}
