/* The libraries that parse text. The first byte, from "a", chooses a law that the rest must obey.
 */
#include "conf/cel/ext/ext.h"
#include "regress/fuzz/fuzz.h"

static const char *const laws[] = {
	"!isIP(s) || ip(string(ip(s))) == ip(s) && ip.isCanonical(string(ip(s)))",
	"!isCIDR(s) || cel.bind(c, cidr(s), cidr(string(c)) == c && c.containsIP(c.ip()) && "
	"c.masked().containsCIDR(c))",
	"!isURL(s) || cel.bind(u, url(s), u.getHost().contains(u.getHostname()) && "
	"!u.getEscapedPath().contains(' ') && u.getQuery().all(k, size(u.getQuery()[k]) > 0))",
	"!isQuantity(s) || cel.bind(q, quantity(s), q.sub(q).sign() == 0 && "
	"q.compareTo(quantity('0')) == q.sign() && q.sub(q.sign()).add(q.sign()) == q && "
	"(!q.isInteger() || double(q.asInteger()) == q.asApproximateFloat()))",
	"!isSemver(s, true) || semver(s, true).compareTo(semver(s, true)) == 0",
	"[format.dns1123SubdomainPrefix(), format.qualifiedName(), format.uuid(), format.byte(), "
	"format.datetime()].all(f, size(f.validate(s).orValue(['none'])) == 1)",
	"size(s.format([1, -2.5e-9, s, b'\\xff', [{1: 2u}]])) >= 0 || true", /* it may fail, but not
	                                                                        crash */
	"s.split('').join() == s && s.split('a').join('a') == s.replace('a', 'a') && "
	"s.lastIndexOf(s) == 0 && s.contains(s.trim()) && size(strings.quote(s)) >= 2",
	"base64.decode(base64.encode(bytes(s))) == bytes(s)",
	"cel.bind(l, s.split(','), l.sort().isSorted() && sets.equivalent(l.distinct(), l))",
	"s.split(',').all(t, regex.replace(t, '(a*)|.', r'\\0') == t && "
	"t.findAll('(?is)a|.').join() == t && t.contains(t.find('b*$')))",
};

static struct slice input;

static struct cel_value
read_input(struct cel_run *run, const void *data)
{
	return cel_string(input);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct cel_environment *environment;
	static struct cel_program *programs[COUNT(laws)];
	struct cel_run run = { 0 };
	struct cel_error error;

	if (environment == NULL) {
		environment = cel_environment_new(NULL);
		cel_add_extensions(environment);
		cel_add_variable(
		    environment, "s", cel_type(environment, "string"), read_input, NULL);
		for (size_t i = 0; i < COUNT(laws); i++) {
			programs[i] = cel_compile(environment, slice_of(laws[i]), &error);
			REQUIRE(programs[i] != NULL);
		}
	}
	if (size == 0)
		return 0;
	input = (struct slice){ (const char *)data + 1, size - 1 };
	const struct cel_value value =
	    cel_evaluate(&run, programs[(uint8_t)(data[0] - 'a') % COUNT(laws)]);

	REQUIRE(run.halted != NULL || (value.kind == CEL_BOOL && value.boolean));
	cel_run_free(&run);
	return 0;
}
