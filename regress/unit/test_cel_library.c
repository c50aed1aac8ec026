#include <stdio.h>

#include "conf/cel/ext/ext.h"
#include "regress/unit/unit.h"

static const char *const truths[] = {
	"cel.bind(a, 'x', cel.bind(b, a + 'y', a + b)) == 'xxy'",
	"cel.bind(a, 1, cel.bind(a, a + 1, a) + a) == 3",
	"cel.bind(unused, 1 / 0, true)",

	"'añb'.charAt(1) == 'ñ' && 'añb'.charAt(3) == ''",
	"'ñaña'.indexOf('a') == 1 && 'ñaña'.indexOf('a', 2) == 3 && 'a'.indexOf('', 1) == 1",
	"'ñaña'.lastIndexOf('ña') == 2 && 'ñaña'.lastIndexOf('ña', 1) == 0",
	"'ña'.lastIndexOf('') == 2 && ''.lastIndexOf('') == 0 && 'a'.lastIndexOf('aa') == -1",
	"'@AZ[`az{É'.lowerAscii() == '@az[`az{É' && '@AZ[`az{é'.upperAscii() == '@AZ[`AZ{é'",
	"'añ'.replace('', '-') == '-a-ñ-' && 'añ'.replace('', '-', 2) == '-a-ñ'",
	"'aaa'.replace('aa', 'b') == 'ba' && 'aa'.replace('a', 'b', 0) == 'aa'",
	"',a,,'.split(',') == ['', 'a', '', ''] && ''.split(',') == ['']",
	"'añb'.split('') == ['a', 'ñ', 'b'] && 'añb'.split('', 2) == ['a', 'ñb']",
	"''.split('') == [] && 'a,b,c'.split(',', 2) == ['a', 'b,c']",
	"'a\\x00b'.split('\\x00') == ['a', 'b'] && 'añb'.substring(1, 2) == 'ñ'",
	"'\\u00a0 a b\\r\\n'.trim() == 'a b' && '  '.trim() == ''",
	"['', 'a', ''].join('/') == '/a/' && 'añ😀'.reverse() == '😀ña'",
	"strings.quote('a\\x00\\t\"') == '\"a\\x00\\\\t\\\\\"\"'",

	"'%s %s %s %s'.format([1e21, 1.5e-7, 100.0, -0.0]) == "
	"'1000000000000000000000 0.00000015 100 -0'",
	"'%s %d'.format([0.1 + 0.2, 3.14]) == '0.30000000000000004 3.14'",
	"'%d %x %o %b'.format([-9223372036854775808, -255, -8, -2]) == "
	"'-9223372036854775808 -ff -10 -10'",
	"size('%b'.format([-9223372036854775808])) == 65 && size('%.100f'.format([-1e308])) == 411",
	"'%s'.format([b'a\\xff\\xfeb\\xff']) == 'a\\ufffdb\\ufffd'",
	"'%s'.format([{10: [], 9: {}, 'a': duration('1.5s')}]) == '{10: [], 9: {}, a: 1.5s}'",
	"'%.1e %.0f%%'.format([1250, 0.5, 'spare']) == '1.2e+03 0%'",

	"'a1b22'.find('[0-9]+') == '1' && 'a'.find('[0-9]') == ''",
	"'1 22 3'.findAll('[0-9]+') == ['1', '22', '3'] && '1 2'.findAll('[0-9]', 1) == ['1']",
	"'1'.findAll('1', 0) == [] && 'baac'.findAll('a*') == ['', 'aa', '']",
	"regex.extract('id=7', 'id=(.)').value() == '7' && !regex.extract('a', 'b').hasValue()",
	"!regex.extract('a', 'a(b)?').hasValue() && regex.extractAll('a ab', 'a(b)?') == ['b']",
	"regex.replace('a=b c=d', '(.)=(.)', r'\\2\\\\\\1') == r'b\\a d\\c'",
	"regex.replace('aaa', 'a', r'<\\0>', 2) == '<a><a>a' && regex.replace('ñ', '', '-') == "
	"'-ñ-'",
	"regex.replace('a', '(b)?a', r'[\\1]$1') == '[]$1'",
	"'a,'.split(',').map(s, regex.replace(s, '^', 'x')) == ['xa', 'x']",

	"[1, 2, 3].slice(1, 3) == [2, 3] && [1].slice(1, 1) == [] && [1, 2].reverse() == [2, 1]",
	"[[1], [], [2, 3]].flatten() == [1, 2, 3] && [1, [2, [3]]].flatten() == [1, 2, [3]]",
	"[1, [2, [3, [4]]]].flatten(2) == [1, 2, 3, [4]] && [[1]].flatten(0) == [[1]]",
	"lists.range(3) == [0, 1, 2] && lists.range(0) == []",
	"['b', 'a', 'b', 'c', 'a'].distinct() == ['b', 'a', 'c']",
	"[1, 1u, 1.0, [1], [1], 'a'].distinct() == [1, [1], 'a']",
	"size([0.0 / 0.0, 0.0 / 0.0].distinct()) == 2",
	"[3, 1, 2].sort() == [1, 2, 3] && [].sort() == [] && ['b', 'B'].sort() == ['B', 'b']",
	"['bb', 'c', 'aa', 'a'].sortBy(s, size(s)) == ['c', 'a', 'bb', 'aa']",
	"lists.range(1000).map(n, n * 7 % 1000).sort() == lists.range(1000)",
	"[1, 1, 2].isSorted() && ![2, 1].isSorted() && [].isSorted()",
	"[2, 1, 3].min() == 1 && ['a', 'c', 'b'].max() == 'c'",
	"[1, 2].sum() == 3 && [1u].sum() == 1u && [0.5, 0.25].sum() == 0.75",
	"[duration('1s'), duration('1m')].sum() == duration('61s')",
	"[1.0].filter(x, false).sum() + 1.0 == 1.0 && dyn([0.5]).sum() == 0.5",
	"[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [1].indexOf(2) == -1",
	"sets.contains([1, 2], [2]) && !sets.contains([], [1]) && sets.contains([], [])",
	"sets.equivalent([1, 2], [2u, 1.0, 1]) && !sets.equivalent([1], [1, 2])",
	"sets.intersects([[1], [2]], [[2]]) && !sets.intersects([1], [])",
	"sets.contains(lists.range(20), lists.range(10).map(n, dyn(double(n))))",
	"!sets.intersects(lists.range(20).map(n, n * 2), lists.range(21).map(n, n * 2 - 1))",
	"cel.bind(feed, lists.range(50000).map(n, 'host-' + string(n * 7919 % 50000)), "
	"size(feed.distinct()) == 50000 && sets.contains(feed, feed))",

	"math.least(2, 1.5, 3u) == 1.5 && math.greatest([1, 2u]) == 2u && math.least(7) == 7",
	"math.round(2.5) == 3.0 && math.floor(-0.5) == -1.0 && math.ceil(0.1) == 1.0",
	"math.sqrt(81) == 9.0 && math.isNaN(math.sqrt(-1.0)) && math.isInf(1.0 / 0.0)",
	"math.abs(-2) == 2 && math.sign(-0.5) == -1.0 && math.sign(0u) == 0u",
	"math.bitShiftRight(-1, 63) == 1 && math.bitShiftLeft(1, 64) == 0 && math.bitNot(1) == -2",

	"base64.encode(b'\\xff\\x00') == '/wA=' && base64.decode('/w\\r\\nA=\\n') == b'\\xff\\x00'",
	"base64.decode('') == b'' && base64.decode('YQ') == b'a'",
	"json.unmarshal('{\"a\": [1, \"b\", null]}') == {'a': [1.0, 'b', null]}",

	"string(ip('2001:DB8:0:0:1:0:0:1')) == '2001:db8::1:0:0:1'",
	"string(ip('::1.2.3.4')) == '::102:304' && ip('::ffff:102:304').family() == 4",
	"!ip.isCanonical('2001:DB8::1') && ip.isCanonical('1:2:3:4:5:6:0:8')",
	"['', '01.2.3.4', '1.2.3', '1.2.3.4 ', '[::1]', '1.2.3.4\\x00'].all(s, !isIP(s))",
	"['10.0.0.0', '10.0.0.0/', '10.0.0.0/33', '10.0.0.0/08', '::/129', '::/-1', "
	"'::ffff:1.2.3.4/120', '::ffff:102:304/64'].all(s, !isCIDR(s))",
	"ip('10.0.0.1').isGlobalUnicast() && !ip('239.0.0.1').isGlobalUnicast()",
	"ip('ff12::1').isLinkLocalMulticast() && ip('febf::1').isLinkLocalUnicast()",
	"string(cidr('10.1.2.3/9')) == '10.1.2.3/9' && cidr('10.1.2.3/9') != cidr('10.0.0.0/9')",
	"string(cidr('10.129.2.3/9').masked()) == '10.128.0.0/9'",
	"cidr('10.1.2.3/8').containsIP('10.9.9.9') && cidr('0.0.0.0/0').prefixLength() == 0",
	"!cidr('::/0').containsIP('1.2.3.4') && !cidr('0.0.0.0/0').containsCIDR('::/0')",

	"cel.bind(u, url('HTTPS://me:p%40ss@Example.com:8443/a b/ü?k=1&k=a+b&e&x=%zz&y=1;z#f'), "
	"[u.getScheme(), u.getHost(), u.getHostname(), u.getPort(), u.getEscapedPath()] == "
	"['https', 'Example.com:8443', 'Example.com', '8443', '/a%20b/%C3%BC'] && "
	"u.getQuery() == {'k': ['1', 'a b'], 'e': ['']})",
	"url('https://[::1]:80').getHostname() == '::1' && url('https://[::1]').getPort() == ''",
	"url('/a%2Fb').getEscapedPath() == '/a%2Fb' && url('/a').getQuery() == {}",
	"url('mailto:a@b').getHost() == '' && url('file:///etc').getEscapedPath() == '/etc'",
	"url('HTTP://a/b') == url('http://a/b') && url('http://a/b') != url('http://a/c')",
	"['', 'a/b', '../a', ':a', '1a://b', 'http://a:b', 'http://a b/', 'http://[::1', "
	"'http://a/%', 'http://%41/', 'http://a/\\n'].all(s, !isURL(s))",

	"quantity('1.5Gi').asInteger() == 1610612736 && quantity('2e3') == quantity('2k')",
	"quantity('1E') == quantity('1e18') && quantity('.5') == quantity('+500m')",
	"quantity('1e-30') == quantity('1n') && quantity('-1.1n') == quantity('-2n')",
	"quantity('9Ei').asInteger() == 9223372036854775807 && quantity('-0').sign() == 0",
	"!quantity('1500m').isInteger() && !quantity('10E').isInteger()",
	"quantity('-9223372036854775808').isInteger() && quantity('1e50').asApproximateFloat() == "
	"1e50",
	"quantity('50k').add(20).sub(quantity('100k')).sub(-50000).asInteger() == 20",
	"quantity('1').sub(1) == quantity('0') && sign(quantity('1m').sub(1)) == -1",
	"quantity('-2').isLessThan(quantity('-1')) && "
	"quantity('1Ki').isGreaterThan(quantity('1k'))",
	"quantity('200M').compareTo(quantity('0.2G')) == 0",
	"['', 'k', '1K', '1 k', '1ki', '1e', '1.2.3', '--1', '1e100', '1Gib'].all(s, "
	"!isQuantity(s))",

	"cel.bind(v, ['1.0.0-2', '1.0.0-11', '1.0.0-a', '1.0.0-a.1', '1.0.0-a.b', '1.0.0-ab', "
	"'1.0.0', '1.2.0', '1.10.0'].map(s, semver(s)), lists.range(9).all(i, "
	"lists.range(9).all(j, "
	"v[i].compareTo(v[j]) == math.sign(i - j))))",
	"semver('1.2.3+a') == semver('1.2.3+b') && semver('1.2.3-a-b+01').patch() == 3",
	"semver('v01.2', true) == semver('1.2.0') && !isSemver('1.2-a', true)",
	"['', '1.2', 'v1.2.3', '01.2.3', '1.2.3.4', '1.2.3-', '1.2.3-01', '1.2.3+', '1..3', "
	"'1.2.99999999999999999999'].all(s, !isSemver(s))",

	"!format.named('nothing').hasValue() && format.named('uuid').value() == format.uuid()",
	"format.uuid().validate('x').value() == ['must be a UUID']",
};

static const struct {
	const char *source, *words;
} failures[] = {
	{ "cel.bind(a, 1 / 0, a + 1)", "zero" },
	{ "'ñ'.charAt(2)", "index 2 is outside a string of 1 characters" },
	{ "'a'.indexOf('a', -1)", "index -1" },
	{ "'ab'.substring(2, 1)", "ends before it starts" },
	{ "['a', 1].join()", "item 1 is of type int" },
	{ "'%'.format([1])", "clause 1 of the format must end in" },
	{ "'%s %s'.format([1])", "clause 2 of the format has no value" },
	{ "'%.101f'.format([1])", "from 0 to 100" },
	{ "'%x'.format([1.5])", "%x, takes no double" },
	{ "'%s'.format([[ip('::1')]])", "takes no net.IP" },
	{ "regex.extract('ab', '(a)(b)')", "has 2 groups" },
	{ "regex.replace('a', 'a', r'\\1')", "in a replacement" },
	{ "regex.replace('a', 'a', '\\\\')", "in a replacement" },
	{ "[1].slice(0, 2)", "a list of 1 has no slice from 0 to 2" },
	{ "[[1]].flatten(-1)", "negative" },
	{ "lists.range(-1)", "negative" },
	{ "[1, 'a'].sort()", "one type" },
	{ "[[1]].sort()", "one type" },
	{ "[1].sortBy(n, n / 0)", "zero" },
	{ "[1].filter(n, false).min()", "empty" },
	{ "[9223372036854775807, 1].sum()", "overflows" },
	{ "math.least(1, 0.0 / 0.0)", "NaN" },
	{ "math.abs(-9223372036854775808)", "overflows" },
	{ "base64.decode('YQ=')", "not base64" },
	{ "base64.decode('-_-_')", "not base64" },
	{ "ip('1.2.3')", "\"1.2.3\" is not an IP address" },
	{ "cidr('::/0').containsCIDR('::1')", "\"::1\" is not a CIDR" },
	{ "url('http://me:secret@a:b')", "the text is not a URL: its port" },
	{ "quantity('1.5').asInteger()", "1.5 is not an int" },
	{ "quantity('9e99').add(quantity('1e99'))", "over 100 digits" },
	{ "semver('1.02.3')", "starts with 0" },
};

static const struct {
	const char *name, *good, *bad;
} formats[] = {
	{ "dns1123Label", "1-a", "a-" },
	{ "dns1123LabelPrefix", "1-a-", "a.b-" },
	{ "dns1035Label", "a-1", "1-a" },
	{ "dns1035LabelPrefix", "ab-", "1b-" },
	{ "dns1123Subdomain", "a.1-b", "a..b" },
	{ "dns1123SubdomainPrefix", "a.b.-", "A.b-" },
	{ "qualifiedName", "a.io/B_c", "a.io/" },
	{ "labelValue", "", "_a" },
	{ "uri", "/a", "a" },
	{ "uuid", "123E4567-e89b-12d3-a456-426614174000", "123e4567-e89b-12d3-a456-42661417400" },
	{ "byte", "YQ==", "YQ" },
	{ "date", "2000-02-29", "1900-02-29" },
	{ "datetime", "2024-12-31T23:59:59.5-08:00", "2024-12-31T24:00:00Z" },
};

/* With "text", of 64 KiB, and "many", of 10,000 items. Once, each is within the limit. */
static const char *const costly[] = { "text.charAt(65000)", "text.indexOf('b')",
	"text.lastIndexOf('b')", "text.lowerAscii()", "text.replace('b', '')", "text.split('b')",
	"text.substring(65000)", "text.trim()", "text.reverse()", "strings.quote(text)",
	"text.format([])", "'%x'.format([text])", "'%s'.format([many])", "text.find('b')",
	"regex.replace('a', 'a', text)", "base64.decode(text)", "isURL(text)",
	"format.uri().validate(text)", "many.flatten(0)", "many.distinct()", "many.reverse()",
	"many.sort()", "many.isSorted()", "many.min()", "many.sum()", "many.indexOf(-1)",
	"math.least(many)", "sets.contains(many, [-1])", "sets.intersects([], many)",
	"lists.range(10000)" };

static struct cel_environment *environment;
static struct cel_program *program;
static struct cel_run run;

static void
set_up(void)
{
	environment = cel_environment_new(NULL);
	cel_add_extensions(environment);
	cel_add_library(environment, &cel_json_library);
}

static void
tear_down(void)
{
	cel_run_free(&run);
	cel_program_free(program);
	cel_environment_free(environment);
	program = NULL;
}

static struct cel_value
evaluate(const char *source)
{
	struct cel_error error;

	cel_run_free(&run);
	cel_program_free(program);
	program = cel_compile(environment, slice_of(source), &error);
	ck_assert_msg(program != NULL, "%s: %s", source, error.message);
	return cel_evaluate(&run, program);
}

static void
assert_true(const char *source)
{
	const struct cel_value value = evaluate(source);

	ck_assert_msg(value.kind == CEL_BOOL && value.boolean, "%s: %s", source,
	    value.kind == CEL_ERROR ? value.error.message : "not true");
}

START_TEST(a_function_gives_what_the_manual_says)
{
	assert_true(truths[_i]);
}

START_TEST(a_failure_names_its_cause)
{
	const struct cel_value value = evaluate(failures[_i].source);

	ck_assert_msg(value.kind == CEL_ERROR, "%s did not fail", failures[_i].source);
	ck_assert_msg(strstr(value.error.message, failures[_i].words) != NULL, "%s: %s",
	    failures[_i].source, value.error.message);
}

START_TEST(a_format_tells_good_from_bad)
{
	char source[512];

	snprintf(source, sizeof(source),
	    "cel.bind(f, format.%s(), f == format.named('%s').value() && "
	    "!f.validate('%s').hasValue() && f.validate('%s').hasValue())",
	    formats[_i].name, formats[_i].name, formats[_i].good, formats[_i].bad);
	assert_true(source);
}

static struct cel_value
read_text(struct cel_run *unused, const void *data)
{
	static char text[65536];

	return cel_string(((struct slice){ memset(text, 'a', sizeof(text)), sizeof(text) }));
}

static struct cel_value
read_many(struct cel_run *unused, const void *data)
{
	static struct cel_value items[10000];

	for (size_t i = 0; i < COUNT(items); i++)
		items[i] = cel_int(i);
	return cel_list(items, COUNT(items));
}

START_TEST(work_is_charged_and_stops_wherever_the_budget_ends)
{
	cel_add_variable(environment, "text", cel_type(environment, "string"), read_text, NULL);
	cel_add_variable(environment, "many", cel_type(environment, "list(int)"), read_many, NULL);
	ck_assert_msg(evaluate(costly[_i]).kind != CEL_ERROR, "%s failed", costly[_i]);
	ck_assert_msg(run.cost >= 1000, "%s costs %d", costly[_i], (int)run.cost);
	for (uint64_t budget = run.cost - 1; budget > 0; budget /= 3) {
		cel_run_free(&run);
		run.cost_max = budget;
		ck_assert_int_eq(cel_evaluate(&run, program).kind, CEL_ERROR);
		ck_assert_ptr_nonnull(run.halted);
	}
	run.cost_max = 0;
}

/* Each of these is far more work than its count of steps suggests. */
START_TEST(hidden_work_is_charged)
{
	static const char *const sources[] = {
		"cel.bind(u, url('/' + text.substring(50000)), lists.range(1000).all(n, u == u))",
		"text.matches('^[' + lists.range(100).map(n, r'\\pN').join() + 'a]*$')",
		"size((text + 'xX' + text + text).findAll('(?i)x')) == 2",
	};
	static const uint64_t least[] = { 500000, 500000, 128000 };

	cel_add_variable(environment, "text", cel_type(environment, "string"), read_text, NULL);
	for (size_t i = 0; i < COUNT(sources); i++) {
		assert_true(sources[i]);
		ck_assert_msg(run.cost > least[i], "%s costs %d", sources[i], (int)run.cost);
	}
}

START_TEST(a_halt_is_safe_at_every_step)
{
	evaluate(truths[_i]);
	for (uint64_t budget = run.cost < 2000 ? run.cost - 1 : 0; budget > 0; budget--) {
		cel_run_free(&run);
		run.cost_max = budget;
		ck_assert_int_eq(cel_evaluate(&run, program).kind, CEL_ERROR);
	}
	run.cost_max = 0;
}

START_TEST(a_huge_result_halts_the_run)
{
	ck_assert_int_eq(evaluate("lists.range(9223372036854775807)").kind, CEL_ERROR);
	ck_assert_ptr_nonnull(run.halted);
	evaluate("cel.bind(s, '%s'.format([lists.range(10000)]), s.replace('', s))");
	ck_assert_ptr_nonnull(run.halted);
}

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_loop_test(tests, a_function_gives_what_the_manual_says, 0, COUNT(truths));
	tcase_add_loop_test(tests, a_failure_names_its_cause, 0, COUNT(failures));
	tcase_add_loop_test(tests, a_format_tells_good_from_bad, 0, COUNT(formats));
	tcase_add_loop_test(
	    tests, work_is_charged_and_stops_wherever_the_budget_ends, 0, COUNT(costly));
	tcase_add_test(tests, hidden_work_is_charged);
	tcase_add_loop_test(tests, a_halt_is_safe_at_every_step, 0, COUNT(truths));
	tcase_add_test(tests, a_huge_result_halts_the_run);
}
