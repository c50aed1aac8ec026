/* The language: what expressions give, what is refused, the limits, and what a host may add. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "conf/cel/function.h"
#include "conf/cel/standard.h"
#include "privsep/buffer.h"
#include "regress/unit/unit.h"

struct example {
	const char *source, *expected;
};

static struct cel_environment *environment;
static int reads;

static bool
get_field(struct cel_run *run, const void *data, size_t field, struct cel_value *value)
{
	if (field == 0)
		*value = cel_string(slice_of(data));
	if (field == 1)
		*value = cel_int(0);
	return field == 0;
}

static const struct cel_field file_fields[] = { { "path", "string" }, { "mode", "int" },
	{ "parent", "test.File" } };
static const struct cel_class file_class = { "test.File", file_fields, COUNT(file_fields),
	.get = get_field };

static struct cel_value
read_file(struct cel_run *run, const void *data)
{
	reads++;
	return cel_object(&file_class, data);
}

static struct cel_value
read_text(struct cel_run *run, const void *data)
{
	return cel_string(slice_of(data));
}

static struct cel_value
read_program(struct cel_run *run, const void *program)
{
	return cel_evaluate(run, program);
}

static struct cel_value
with(const struct cel_call *call)
{
	return cel_apply(call, 2, &call->arguments[1]);
}

static struct cel_value
count_arguments(const struct cel_call *call)
{
	return cel_int(call->count);
}

static struct cel_value
parse_json(const struct cel_call *call)
{
	return cel_parse_json(call->run, call->arguments[0].text);
}

/* The last group of each match, or null. */
static struct cel_value
find_all(const struct cel_call *call)
{
	struct cel_search search = { .pattern = call->pattern, .text = call->arguments[0].text };
	struct cel_builder found = { 0 };

	while (cel_search_next(call->run, &search)) {
		const struct slice group = search.groups[cel_pattern_groups(call->pattern)];

		cel_add_item(
		    call->run, &found, group.data != NULL ? cel_string(group) : cel_null());
	}
	return cel_built_list(&found);
}

static void
set_up(void)
{
	static const struct cel_overload overloads[] = {
		CEL_OVERLOAD("with(@A, A, {B}) B", with, .lenient = true),
		CEL_OVERLOAD("test.count(int...) int", count_arguments),
		CEL_OVERLOAD("file::count(int) int", count_arguments),
		CEL_OVERLOAD("test.File.count() int", count_arguments),
		CEL_OVERLOAD("json(string) dyn", parse_json),
		CEL_OVERLOAD("string.found(string) list(dyn)", find_all, .pattern = 1),
	};
	static const struct cel_library library = CEL_LIBRARY(overloads);

	environment = cel_environment_new(NULL);
	cel_add_class(environment, &file_class);
	cel_add_library(environment, &library);

	const struct cel_type *string = cel_type(environment, "string");
	cel_add_variable(environment, "file", cel_type(environment, "test.File"), read_file, "/a");
	cel_add_variable(environment, "variables.name", string, read_text, "nova");
	cel_add_variable(environment, "broken", string, read_text, "a\xff\xc3z");
	reads = 0;
}

static void
tear_down(void)
{
	cel_environment_free(environment);
}

/* What string() gives, or "refused LINE:COLUMN: why", or "failed LINE:COLUMN: why". */
static const char *
outcome_in(struct cel_run *run, const char *source, bool checked)
{
	static char text[2 * CEL_MESSAGE_SIZE];
	struct cel_error error = { 0 };
	struct cel_program *program =
	    (checked ? cel_compile : cel_compile_unchecked)(environment, slice_of(source), &error);

	if (program == NULL) {
		snprintf(text, sizeof(text), "refused %u:%u: %s", error.line, error.column,
		    error.message);
		return text;
	}

	const struct cel_value value = cel_to_string(run, cel_evaluate(run, program));
	if (value.kind == CEL_ERROR)
		snprintf(text, sizeof(text), "failed %u:%u: %s", value.error.line,
		    value.error.column, value.error.message);
	else
		snprintf(text, sizeof(text), "%.*s", (int)value.text.length, value.text.data);
	ck_assert_uint_eq(run->depth, 0);
	cel_run_free(run);
	cel_program_free(program);
	return text;
}

static const char *
outcome(const char *source, bool checked)
{
	return outcome_in(&(struct cel_run){ 0 }, source, checked);
}

static void
assert_outcome(const char *source, bool checked, const char *start, const char *part)
{
	const char *text = outcome(source, checked);

	ck_assert_msg(strncmp(text, start, strlen(start)) == 0 && strstr(text, part) != NULL,
	    "%.200s gave: %s", source, text);
}

static const char *const truths[] = {
	"1 + 2 * 3 - 4 / 2 == 5 && -7 % 3 == -1 && 0x1Fu == 31u && .5e1 == 5.0",
	"-9223372036854775808 < 0 && --1 == 1 && !!true && 1 - -1 == 2 && 1in[1]",
	"(false ? 1 : true ? 2 : 3) == 2 // a comment\r\n && true // another\r && false",
	"'\\x41\\101\\u0041\\U00000041' == \"AAAA\" && r'\\n' == '\\\\n' && '''a'b''' == \"a'b\"",
	"size('\\377') == 1 && size(b'\\377') == 1 && size(bytes('\\377')) == 2",
	"1 < 1.5 && -1 < 0u && 18446744073709551615u > 9223372036854775807",
	"!(0.0 / 0.0 <= 1.0) && !(0.0 / 0.0 >= 1.0) && 0.0 / 0.0 != 0.0 / 0.0",
	"dyn({1: 'a', 2u: 'b', true: 0, 'k': 1}) == {'k': 1.0, true: 0u, 2: 'b', 1u: 'a'}",
	"dyn({1: 2})[1.0] == 2 && !(dyn(1.5) in {1: 2}) && [1, 2,][dyn(1u)] == 2 && [,] == []",
	"(1 / 0 == 0 || true) && !(1 / 0 == 0 && false)",
	"[0, 1].exists(n, 1 / n == 1) && ![0, 2].all(n, 2 / n == 2)",
	"[1, 2, 3].map(n, n > 1, n * 2) == [4, 6] && {'a': 1, 'b': 2}.filter(k, k > 'a') == ['b']",
	"[1, 2].all(a, [3].all(b, [a].all(a, a < b))) && [7].exists_one(n, n == 7)",
	"['a', 'b'].exists(i, v, i == 1 && v == 'b') && {'a': 1}.all(k, v, k == 'a' && v == 1)",
	"[5, 6].transformList(i, v, i > 0, i + v) == [7] && [5].transformMap(i, v, v) == {0: 5}",
	"{'a': 1, 'b': 2}.transformMapEntry(k, v, v > 1, {v: k}) == {2: 'b'}",
	"has({'a': 1}.a) && !has({}.a) && {'a-b': 1}.`a-b` == 1 && {'if': 1}.if == 1",
	"{'a': {'b': 1}}.?a.b.value() == 1 && !{'a': {}}.?a.b.c.hasValue() && !has({}.?a.b)",
	"[1][?1].or([2][?0]).orValue(1 / 0) == 2 && optional.of([3])[0] == optional.of(3)",
	"[?optional.none(), ?optional.of(1)] == [1] && {?'a': {}.?a} == {}",
	"optional.of(1).optMap(n, n + 1).optFlatMap(n, [0][?n]) == optional.none()",
	"!optional.ofNonZeroValue('').hasValue() && optional.ofNonZeroValue([0]).hasValue()",
	"[[].first(), [1, 2].first(), [1, 2].last(), [].last()].unwrapOpt() == [1, 2]",
	"type(1) == int && type(int) == type && type([]) == list && type(file) == test.File",
	"type(timestamp(0)) == google.protobuf.Timestamp && type({}.?a) == optional_type",
	"int('-42') == -42 && uint(1.9) == 1u && double('1e3') == 1000.0 && bool('T')",
	"[0.1, 1e6, 123456.0, 1e-5, -0.0].map(d, string(d)) == ['0.1', '1e+06', '123456', '1e-05', "
	"'-0']",
	"string(timestamp('2024-02-29T23:30:00.50+01:00')) == '2024-02-29T22:30:00.5Z'",
	"string(timestamp(0) - duration('1ns')) == '1969-12-31T23:59:59.999999999Z'",
	"timestamp(10) - timestamp('1970-01-01T00:00:00.25Z') == duration('9.75s')",
	"string(duration('-1h.5m1.s2ms3us4ns')) == '-3631.002003004s' && duration('0') < "
	"duration('1ns')",
	"string(duration('-9223372036854775808ns')) == '-9223372036.854775808s'",
	"with(d, duration('61m1.5s'), [d.getHours(), d.getMinutes(), d.getMilliseconds()]) == [1, "
	"61, 500]",
	"with(t, timestamp('2024-12-31T23:00:00Z'), [t.getDayOfYear(), t.getMonth(), t.getDate(), "
	"t.getDayOfWeek(), t.getFullYear('Asia/Tokyo'), t.getMinutes('-03:30')]) == [365, 11, 31, "
	"2, 2025, 30]",
	"json('\\ufeff {\"a\": [1, null, \"\\\\u0000\"]}') == {'a': [1.0, null, '\\000']}",
	"type(json('1')) == double",
	/* What a host adds. */
	"file.path == '/a' && has(file.path) && !has(file.mode) && file.mode == 0 && file != null",
	"file.?path.hasValue() && !file.?parent.path.hasValue() && file == file",
	"variables.name == 'nova' && has(variables.name) && variables.?name.value() == 'nova'",
	"[{'name': 1}].all(variables, variables.name == 1 && .variables.name == 'nova')",
	"test.count(1, 2, 3, 4, 5, 6, 7) == 7 && file.count(0) == 1 && file.count() == 1",
	"with(unused, 1 / 0, true)",
	"size(broken) == 4 && broken.matches('^a..z$') && broken.found('a(..)')[0] + 'z' > 'z'",
	/* Patterns, where PCRE2 on its own would differ. */
	"!'a\\n'.matches('a$') && 'a\\n'.matches('(?m)a$\\n^') && '\\r'.matches('^.$')",
	"!'\\v'.matches(r'\\s') && '\\v'.matches(r'^[\\S]$') && !'\\n'.matches(r'\\v')",
	"'a{,2}'.matches('^a{,2}$') && ':'.matches('[:a:]') && '-'.matches(r'[\\d-a]')",
	"'a'.matches('^*a') && ']'.matches('[]]') && '(?C1)'.matches(r'^\\Q(?C1)\\E+$')",
	"'É'.matches('(?i)é') && 'α'.matches(r'\\p{Greek}') && !'é'.matches(r'\\w|[[:alpha:]]')",
	"'a'.matches(r'(?i)\\p{Lu}') && !'a'.matches(r'(?i:)\\p{Lu}|(?i)(?-i)\\p{Lu}')",
	"'A\\n'.matches(r'\\101\\x{a}') && matches('ab', '(?P<x>a)' + '(?<x>b)')",
	"'baaac'.found('a*') == ['', 'aaa', ''] && 'é'.found('') == ['', '']",
	"'ab a'.found('a(b)?') == ['b', null] && 'aaa'.found('(?U)a+') == ['a', 'a', 'a']",
};

START_TEST(what_is_true_is_so_with_the_checker_and_without)
{
	for (size_t i = 0; i < COUNT(truths); i++) {
		assert_outcome(truths[i], true, "true", "");
		assert_outcome(truths[i], false, "true", "");
	}
}
END_TEST

static const struct example malformed[] = {
	{ "", "1:1: expected a value, but the expression ends" },
	{ "'é' +\n  )", "2:3: expected a value, not \")\"" },
	{ "'é' 1", "1:5: expected an operator, not \"1\"" },
	{ "a = 1", "1:3: unexpected \"=\" (did you mean \"==\"?)" },
	{ "[1 2]", "1:4: expected \",\" or \"]\"" },
	{ "size(1,)", "1:8: expected a value" },
	{ "true ? 1", "expected \":\"" },
	{ "'a\nb'", "1:1: the string has no closing '" },
	{ "'a\\.b'", "1:3: the escape is not valid" },
	{ "'\\ud800'", "the escape is not valid" },
	{ "b'\\u0041'", "the escape is not valid" },
	{ "'\xff'", "not UTF-8" },
	{ "9223372036854775808", "out of range" },
	{ "18446744073709551616u", "out of range" },
	{ "1e999", "out of range" },
	{ "5m", "the number is malformed" },
	{ "while", "reserved word" },
	{ "has(file)", "has() takes a field" },
	{ "[1].all(1, true)", "1:9: the method \"all\" needs a plain name" },
	{ "[1].all(a, a, true)", "different names" },
	{ "a.B{c: 1}", "no protocol buffer messages" },
};

START_TEST(bad_syntax_is_refused_with_its_place)
{
	for (size_t i = 0; i < COUNT(malformed); i++)
		assert_outcome(malformed[i].source, false, "refused", malformed[i].expected);
}
END_TEST

static const struct example ill_typed[] = {
	{ "1 + 1u", "1:3: the operator \"+\" does not take (int, uint)" },
	{ "variables.nmae", "1:1: there is no variable \"variables.nmae\"" },
	{ "file.pth", "1:6: test.File has no field \"pth\"" },
	{ "'a'.startswith('a')", "there is no method \"startswith\"" },
	{ "http.get('a')", "1:1: there is no function \"http.get\"" },
	{ "size()", "there is no function \"size\" that takes 0 arguments" },
	{ "'a'.b", "string has no field \"b\"" },
	{ "[1].all(n, n)", "a condition must be a bool, not int" },
	{ "['a'].map(s, s * 2)", "does not take (string, int)" },
	{ "1.all(n, true)", "the method \"all\" does not take (int)" },
	{ "1 ? 2 : 3", "a condition must be a bool" },
	{ "{1.5: 1}", "a map's key must be" },
	{ "[?1]", "must be an optional, not int" },
	{ "test.count(1, 'a')", "does not take (int, string)" },
	{ "'a'.matches('(')", "a \"(\" has no \")\"" },
	{ "'a'.matches('a(?=b)')", "no look-ahead" },
	{ "'a'.matches(r'(a)\\1')", "no back references" },
	{ "'a'.matches('a++')", "follows another" },
	{ "'a'.matches('(*LIMIT_MATCH=1)a')", "nothing to repeat" },
	{ "'a'.matches('(?x)a')", "only the flags" },
	{ "'a'.matches('(?R)')", "only the flags" },
	{ "'a'.matches(r'a\\K')", "no such escape" },
	{ "'a'.matches('a{1001}')", "above 1000" },
	{ "'a'.matches('[z-a]')", "out of order" },
};

START_TEST(the_checker_refuses_what_would_fail)
{
	for (size_t i = 0; i < COUNT(ill_typed); i++) {
		assert_outcome(ill_typed[i].source, true, "refused", ill_typed[i].expected);
		assert_outcome(ill_typed[i].source, false, "failed", ill_typed[i].expected);
	}
	assert_outcome("true ? 1 : 'a'", true, "refused", "differ in type: int and string");
	assert_outcome("'a' in [1]", true, "refused", "\"in\" does not take (string, list(int))");
	assert_outcome("variables.nam", true, "refused", "(did you mean \"variables.name\"?)");
	assert_outcome("file.pth", true, "refused", "(did you mean \"path\"?)");
}
END_TEST

static const struct example failing[] = {
	{ "true &&\n 1 / 0 == 1", "2:4: division by zero" },
	{ "9223372036854775807 + 1", "int overflow" },
	{ "-9223372036854775808 % -1", "int overflow" },
	{ "0u - 1u", "uint overflow" },
	{ "[1][-1]", "the list has no index -1" },
	{ "{'a': 1}.b", "no such key: \"b\"" },
	{ "{1: 1, 1u: 2}", "a map repeats the key 1" },
	{ "[1, 2].transformMapEntry(i, v, {0: v})", "a map repeats the key 0" },
	{ "[1, 0].exists_one(n, 1 / n == 1)", "division by zero" },
	{ "optional.none().value()", "has no value" },
	{ "file.parent.path", "the field \"parent\" is not set" },
	{ "int(1e19)", "out of range" },
	{ "uint(-1)", "out of range" },
	{ "int('1 ')", "not an int" },
	{ "double('')", "not a double" },
	{ "string(b'\\xff')", "not UTF-8" },
	{ "timestamp('2023-02-29T00:00:00Z')", "not a timestamp" },
	{ "timestamp('9999-12-31T23:59:59Z') + duration('1s')", "outside the years" },
	{ "timestamp(0) - timestamp('0001-01-01T00:00:00Z')", "duration overflow" },
	{ "timestamp(0).getHours('../etc/passwd')", "there is no time zone" },
	{ "duration('1d')", "not a duration" },
	{ "duration('9223372036854775808ns')", "292 years" },
	{ "json('[1,\\n secret]')", "not JSON: line 2" },
};

START_TEST(an_error_says_where_and_why)
{
	for (size_t i = 0; i < COUNT(failing); i++)
		assert_outcome(failing[i].source, true, "failed", failing[i].expected);
	ck_assert_ptr_null(strstr(outcome("json('secret')", true), "secret"));
}
END_TEST

START_TEST(types_are_inferred)
{
	static const struct example examples[] = {
		{ "[]", "list(dyn)" },
		{ "[] + ['a']", "list(string)" },
		{ "[1, 'a']", "list(dyn)" },
		{ "['a'] + dyn([])", "list(string)" },
		{ "dyn([]) + ['a']", "list(string)" },
		{ "[] + dyn([])", "list(dyn)" },
		{ "[[], [1]]", "list(list(int))" },
		{ "true ? {} : {'a': [1u]}", "map(string, list(uint))" },
		{ "json('1').map(x, string(x))", "list(string)" },
		{ "json('1').filter(x, true)", "list(dyn)" },
		{ "json('1') + 1", "int" },
		{ "json('1')[0]", "dyn" },
		{ "{'a': 1}.transformMap(k, v, [v])", "map(string, list(int))" },
		{ "file.?parent.mode", "optional(int)" },
		{ "timestamp(1) - timestamp(0)", "duration" },
	};
	char text[CEL_TYPE_SIZE];
	struct cel_error error;

	for (size_t i = 0; i < COUNT(examples); i++) {
		struct cel_program *program =
		    cel_compile(environment, slice_of(examples[i].source), &error);

		ck_assert_msg(program != NULL, "%s: %s", examples[i].source, error.message);
		ck_assert_str_eq(
		    cel_type_format(cel_program_type(program), text), examples[i].expected);
		cel_program_free(program);
	}
}
END_TEST

START_TEST(a_variable_is_read_once_and_only_if_needed)
{
	assert_outcome("true || file.path == ''", true, "true", "");
	ck_assert_int_eq(reads, 0);
	assert_outcome("file.path + file.path", true, "/a/a", "");
	ck_assert_int_eq(reads, 1);
}
END_TEST

/* Of "before" so many times, the middle, and "after" as often. */
static void
assert_nested(const char *before, const char *middle, const char *after, size_t count,
    const char *start, const char *part)
{
	struct buffer source = { 0 };

	for (size_t i = 0; i < 2 * count + 1; i++)
		buffer_printf(&source, "%s", i == count ? middle : i < count ? before : after);
	assert_outcome(buffer_slice(&source).data, true, start, part);
	buffer_free(&source);
}

START_TEST(nesting_and_length_are_limited)
{
	static const char *const shapes[][2] = { { "(", ")" }, { "-", "" }, { "", " + 0" },
		{ "int(", ")" }, { "false ? 0 : ", "" } };

	for (size_t i = 0; i < COUNT(shapes); i++) {
		assert_nested(shapes[i][0], "1", shapes[i][1], CEL_DEPTH_MAX, "1", "");
		assert_nested(shapes[i][0], "1", shapes[i][1], 5000, "refused", "nests deeper");
	}
	assert_nested("false || ", "true", "", 10000, "true", "");
	assert_nested(" ", "1", "", CEL_SOURCE_MAX, "refused", "longer than the limit");
	assert_nested("[", "", "", 50000, "refused", "nests deeper");
}
END_TEST

START_TEST(nothing_absorbs_a_limit)
{
	assert_nested("[1, 2, 3].exists(n, ", "false", ") || true && false", 30, "failed", "costs");
	assert_nested("with(broken, broken + broken, ", "broken == ''", ") || true", 40, "failed",
	    "more memory");
	/* Small in memory, but not to walk. */
	assert_nested("with(file, [file, file], ", "file == file", ")", 60, "failed", "costs more");

	struct cel_run run = { .cost_max = 4 };
	ck_assert_str_eq(outcome_in(&run, "1 < 2", true), "true");
	ck_assert_ptr_nonnull(strstr(outcome_in(&run, "1 < 2 + 3", true), "limit of 4"));
	ck_assert_str_eq(outcome_in(&run, "1 < 2", true), "true");
}
END_TEST

START_TEST(a_chain_of_variables_is_limited)
{
	static struct cel_program *programs[CEL_RUN_DEPTH_MAX];
	struct cel_error error;

	for (size_t i = 0; i < COUNT(programs); i++) {
		programs[i] = cel_compile(environment, slice_of(i == 0 ? "1" : "last"), &error);
		cel_add_variable(
		    environment, "last", cel_program_type(programs[i]), read_program, programs[i]);
		if (i == COUNT(programs) / 2)
			assert_outcome("last", true, "1", "");
	}
	assert_outcome("1 + last", true, "failed 1:5", "nest deeper");
	for (size_t i = 0; i < COUNT(programs); i++)
		cel_program_free(programs[i]);
}
END_TEST

START_TEST(patterns_do_not_backtrack_without_end)
{
	static char text[1001];

	memset(text, 'a', sizeof(text) - 1);
	cel_add_variable(environment, "text", cel_type(environment, "string"), read_text, text);
	assert_outcome("(text + '!').matches('^(a+)+$')", true, "false", "");
	assert_outcome("(text + '!').matches('(a|aa)*$x|(a|a)+$')", true, "false", "");
	assert_outcome("(text + '!').matches('a*a*a*a*a*a*a*[bc]')", true, "false", "");
	assert_outcome("(text + '!b').found('(?:a|a)*c|(b)')[0]", true, "b", "");
	assert_nested(
	    "text.matches(r'(?i)[\\0-\\x{10ffff}]') && ", "true", "", 50, "refused", "costs");
	assert_outcome("(text + '!').matches('^(a|a){40}$') || true", true, "failed", "costs more");
}
END_TEST

START_TEST(json_is_limited_before_it_is_parsed)
{
	struct cel_run run = { .memory_max = 1000 };

	ck_assert_int_eq(cel_parse_json(&run, SLICE("[\"{{{{{{{{\"]")).kind, CEL_LIST);
	ck_assert_int_eq(cel_parse_json(&run, SLICE("[{}, {}, {}, {}]")).kind, CEL_ERROR);
	ck_assert_ptr_nonnull(run.halted);
	cel_run_free(&run);
}
END_TEST

START_TEST(dates_and_zones_agree_with_the_c_library)
{
	static const char *const zones[] = { "UTC", "US/Central", "Europe/Dublin", "America/Nuuk",
		"Australia/Lord_Howe", "Asia/Kathmandu", "America/Santiago", "Africa/Casablanca" };
	const int64_t year = 31556952, month = year / 12 + 86399;

	for (size_t i = 0; i < COUNT(zones); i++) {
		setenv("TZ", zones[i], 1);
		tzset();
		/* All the years, but every hour of one that only a zone's final rule covers. */
		for (time_t now = -1968 * year; now < 8029 * year; now += now / year == 130
		         ? 3599
		         : (now > -70 * year && now < 70 * year ? 1 : 50) * month) {
			struct tm local;
			int32_t offset;

			if (!cel_zone_offset(slice_of(zones[i]), now, &offset))
				ck_abort_msg("no zone %s", zones[i]);
			localtime_r(&now, &local);

			const struct cel_date date = cel_date_of(now + offset);
			if (offset != local.tm_gmtoff || date.year != local.tm_year + 1900 ||
			    date.month != local.tm_mon + 1 || date.day != local.tm_mday ||
			    date.weekday != local.tm_wday)
				ck_abort_msg("%s differs at %jd", zones[i], (intmax_t)now);
		}
	}
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, what_is_true_is_so_with_the_checker_and_without);
	tcase_add_test(tests, bad_syntax_is_refused_with_its_place);
	tcase_add_test(tests, the_checker_refuses_what_would_fail);
	tcase_add_test(tests, an_error_says_where_and_why);
	tcase_add_test(tests, types_are_inferred);
	tcase_add_test(tests, a_variable_is_read_once_and_only_if_needed);
	tcase_add_test(tests, nesting_and_length_are_limited);
	tcase_add_test(tests, nothing_absorbs_a_limit);
	tcase_add_test(tests, a_chain_of_variables_is_limited);
	tcase_add_test(tests, patterns_do_not_backtrack_without_end);
	tcase_add_test(tests, json_is_limited_before_it_is_parsed);
	tcase_add_test(tests, dates_and_zones_agree_with_the_c_library);
}
