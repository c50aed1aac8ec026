#include <errno.h>

#include "privsep/address.h"
#include "regress/unit/unit.h"

static const struct {
	const char *text;
	int result;
	const char *formatted;
} prefixes[] = {
	{ "10.0.0.0/8", 0, "10.0.0.0/8" },
	{ "192.0.2.1", 0, "192.0.2.1/32" },
	{ "0.0.0.0/0", 0, "0.0.0.0/0" },
	{ "2001:DB8:0::/32", 0, "2001:db8::/32" },
	{ "::ffff:10.0.0.0/104", 0, "10.0.0.0/8" },
	{ "10.0.0.1/8", -EDOM, NULL },
	{ "10.0.0.0/33", -EINVAL, NULL },
	{ "::/129", -EINVAL, NULL },
	{ "10.0.0.0/", -EINVAL, NULL },
	{ "10.0.0.0/-8", -EINVAL, NULL },
	{ "010.0.0.1", -EINVAL, NULL },
	{ "127.1", -EINVAL, NULL },
	{ "[::1]", -EINVAL, NULL },
	{ "fe80::1%lo", -EINVAL, NULL },
	{ "", -EINVAL, NULL },
};

START_TEST(prefixes_parse_strictly)
{
	char text[ADDRESS_TEXT_SIZE];
	struct prefix prefix;

	ck_assert_int_eq(prefix_parse(slice_of(prefixes[_i].text), &prefix), prefixes[_i].result);
	if (prefixes[_i].result == 0)
		ck_assert_str_eq(prefix_format(&prefix, text), prefixes[_i].formatted);
}
END_TEST

static const struct {
	const char *prefix, *address;
	bool contains;
} members[] = {
	{ "10.64.3.64/26", "10.64.3.64", true },
	{ "10.64.3.64/26", "10.64.3.127", true },
	{ "10.64.3.64/26", "10.64.3.63", false },
	{ "10.64.3.64/26", "10.64.3.128", false },
	{ "10.0.0.0/8", "::ffff:10.1.2.3", true },
	{ "::1/128", "::1", true },
	{ "::/0", "10.0.0.1", false },
	{ "0.0.0.0/0", "::1", false },
};

START_TEST(a_prefix_holds_its_own_range_and_family)
{
	struct prefix prefix;
	struct address address;

	ck_assert_int_eq(prefix_parse(slice_of(members[_i].prefix), &prefix), 0);
	ck_assert_int_eq(address_parse(slice_of(members[_i].address), &address), 0);
	ck_assert_int_eq(prefix_contains(&prefix, &address), members[_i].contains);
}
END_TEST

START_TEST(an_address_survives_a_socket)
{
	static const char *const cases[][2] = { { "192.0.2.1", "192.0.2.1:443" },
		{ "2001:db8::1", "[2001:db8::1]:443" } };
	struct sockaddr_storage storage;
	char text[ADDRESS_TEXT_SIZE];
	struct address address, back;
	uint16_t port;

	address_parse(slice_of(cases[_i][0]), &address);
	address_to_socket(&address, 443, &storage);
	ck_assert_int_eq(storage.ss_family, _i == 0 ? AF_INET : AF_INET6);
	ck_assert_int_eq(address_from_socket(&storage, &back, &port), 0);
	ck_assert_str_eq(address_format_port(&back, port, text), cases[_i][1]);
}
END_TEST

START_TEST(a_nul_does_not_end_the_text)
{
	struct address address;

	ck_assert_int_eq(address_parse(SLICE("10.0.0.1\0.evil"), &address), -EINVAL);
}
END_TEST

START_TEST(a_key_holds_the_network_and_the_address)
{
	static const uint32_t networks[] = { 0, 1, 10042, 0xffffff };
	struct address address, back;

	address_parse(SLICE("10.42.1.2"), &address);
	const struct address key = address_key(networks[_i], &address);
	ck_assert(address_equal(&key, &address) == (_i == 0));
	ck_assert(address_is_ipv4(&key) == (_i == 0));
	ck_assert_uint_eq(address_from_key(&key, &back), networks[_i]);
	ck_assert(address_equal(&back, &address));
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, prefixes_parse_strictly, 0, COUNT(prefixes));
	tcase_add_loop_test(tests, a_prefix_holds_its_own_range_and_family, 0, COUNT(members));
	tcase_add_loop_test(tests, an_address_survives_a_socket, 0, 2);
	tcase_add_loop_test(tests, a_key_holds_the_network_and_the_address, 0, 4);
	tcase_add_test(tests, a_nul_does_not_end_the_text);
}
