#include <errno.h>

#include "conf/http/http.h"
#include "regress/unit/unit.h"

static const struct {
	const char *text, *host;
	uint16_t port;
	bool is_address;
} good[] = {
	{ "service-a", "service-a", 0, false },
	{ "API.Example.COM.:443", "api.example.com", 443, false },
	{ "_srv.a.test:", "_srv.a.test", 0, false },
	{ "1.2.3.test:00080", "1.2.3.test", 80, false },
	{ "0xyz:65535", "0xyz", 65535, false },
	{ "192.0.2.1:80", "192.0.2.1", 80, true },
	{ "[2001:DB8:0::1]:443", "2001:db8::1", 443, true },
	{ "[::1]", "::1", 0, true },
	{ "[::ffff:c000:201]", "192.0.2.1", 0, true },
};

static const char *const bad[] = { "", ".", ":80", "a..test", ".a", "a..", "a b", "a,b", "a/b",
	"a\\b", "user@a", "user:1@a", "%61.test", "caf\xc3\xa9", "*.test", "a:0", "a:65536", "a:+1",
	"a:1:2", "a:8 ", "a:18446744073709551696", "2130706433", "0x7f.1", "0X7F000001", "127.1",
	"010.0.0.1", "1.2.3.4.", "1.2.3.256", "a.0x", "a.1", "::1", "2001:db8::1", "[::1",
	"[::1]80", "[::1]]:80", "[]", "[]:80", "[a]", "[192.0.2.1]", "[fe80::1%25eth0]" };

START_TEST(test_spelling_is_canonical)
{
	struct authority authority;

	ck_assert_int_eq(authority_parse(slice_of(good[_i].text), &authority), 0);
	ck_assert_str_eq(authority.host, good[_i].host);
	ck_assert_uint_eq(authority.port, good[_i].port);
	ck_assert(authority.is_address == good[_i].is_address);
}
END_TEST

START_TEST(test_refused)
{
	struct authority authority;

	ck_assert_msg(authority_parse(slice_of(bad[_i]), &authority) == -EINVAL, "%s", bad[_i]);
}
END_TEST

START_TEST(test_host_alone)
{
	struct authority authority;

	ck_assert_int_eq(authority_parse_host(SLICE("2001:db8::1"), &authority), 0);
	ck_assert(authority.is_address && authority.address.bytes[15] == 1);
	ck_assert_int_eq(authority_parse_host(SLICE("a.test:80"), &authority), -EINVAL);
	ck_assert_int_eq(authority_parse_host(SLICE("a.test\0.b"), &authority), -EINVAL);
}
END_TEST

START_TEST(test_lengths)
{
	struct authority authority;
	char text[254];

	memset(text, 'a', sizeof(text));
	ck_assert_int_eq(authority_parse((struct slice){ text, 63 }, &authority), 0);
	ck_assert_int_eq(authority_parse((struct slice){ text, 64 }, &authority), -EINVAL);
	text[63] = text[127] = text[191] = '.';
	ck_assert_int_eq(authority_parse((struct slice){ text, 254 }, &authority), -EINVAL);
	text[253] = '.';
	ck_assert_int_eq(authority_parse((struct slice){ text, 254 }, &authority), 0);
	ck_assert_uint_eq(strlen(authority.host), 253);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, test_spelling_is_canonical, 0, COUNT(good));
	tcase_add_loop_test(tests, test_refused, 0, COUNT(bad));
	tcase_add_test(tests, test_host_alone);
	tcase_add_test(tests, test_lengths);
}
