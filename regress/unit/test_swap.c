#include <errno.h>

#include "conf/http/http1.h"
#include "proxy/protocol/swap.h"
#include "regress/unit/unit.h"

static const char *const headers[] = { "X-Api-Key", "Host", "Proxy-Authorization" };
static const char *const parameters[] = { "key", "auth[token]" };
static const struct policy_credential named = { .headers = headers,
	.header_count = COUNT(headers),
	.query = parameters,
	.query_count = COUNT(parameters) };
static const struct policy_credential plain = { 0 };

static struct http_field fields[HTTP_FIELDS_MAX];
static struct http_head head = { .fields = fields };
static struct buffer request, storage;

/* ONE stands for the given secret, wherever "named" says; TWO is for Authorization alone. */
static int32_t
swap(const char *target, const char *lines, const char *secret)
{
	const struct swap swaps[] = { { &named, SLICE("ONE"), slice_of(secret) },
		{ &plain, SLICE("TWO"), SLICE("2nd") },
		{ &plain, SLICE("TWOFOLD"), SLICE("3rd") } };
	struct http1_fault fault;

	buffer_free(&request);
	buffer_free(&storage);
	buffer_printf(&request, "GET %s HTTP/1.0\r\n%s\r\n", target, lines);
	ck_assert_int_eq(http1_parse_request(buffer_slice(&request), &head, &fault), 0);
	return swap_request(&head, swaps, COUNT(swaps), &storage);
}

static const struct {
	const char *line, *secret, *value;
	int32_t swapped;
} field_cases[] = {
	{ "Authorization: Bearer ONE\r\n", "s", "Bearer s", 1 },
	{ "authorization: ONEONE, TWO;TWOFOLD.\r\n", "s", "ss, 2nd;3rd.", 4 },
	{ "Authorization: ONE\r\n", "ONE TWO", "ONE TWO", 1 },
	{ "Authorization: ONEWO\r\n", "T", "TWO", 1 },
	{ "Authorization: Bearer one ON\r\n", "", "Bearer one ON", 0 },
	{ "x-api-KEY: ONE TWO\r\n", "s", "s TWO", 1 },
	{ "X-Note: ONE\r\n", "s", "ONE", 0 },
	{ "Host: ONE\r\n", "s", "ONE", 0 },
	{ "Proxy-Authorization: ONE\r\n", "s", "ONE", 0 },
	{ "X-Api-Key: ONE\r\nConnection: X-Api-Key\r\n", "s", "ONE", 0 },
	/* u:ONE, with and without padding, becomes u:s, u:se and u:a with a CRLF */
	{ "Authorization: Basic dTpPTkU=\r\n", "s", "Basic dTpz", 1 },
	{ "Authorization: BASIC  dTpPTkU\r\n", "se", "BASIC  dTpzZQ==", 1 },
	{ "Authorization: Basic dTpPTkU=\r\n", "a\r\n", "Basic dTphDQo=", 1 },
	/* ONE:TWO becomes 0xff:2nd */
	{ "Authorization: Basic T05FOlRXTw==\r\n", "\xff", "Basic /zoybmQ=", 2 },
	/* A secret may be the encoded pair itself. */
	{ "Authorization: Basic ONE\r\n", "dTpz", "Basic dTpz", 1 },
	{ "Authorization: Basic dTpPTkU=!\r\n", "s", "Basic dTpPTkU=!", 0 },
	{ "Authorization: Bearer dTpPTkU=\r\n", "s", "Bearer dTpPTkU=", 0 },
};

START_TEST(test_fields)
{
	ck_assert_int_eq(
	    swap("/", field_cases[_i].line, field_cases[_i].secret), field_cases[_i].swapped);
	assert_slice(fields[0].value, field_cases[_i].value);
}
END_TEST

static const struct {
	const char *target, *secret, *query;
	int32_t swapped;
} query_cases[] = {
	{ "/?a=ONE&key=ONE&b=ONE", "s", "?a=ONE&key=s&b=ONE", 1 },
	{ "/?key=ONE", "a&b= +#%\r\n\xff-._~", "?key=a%26b%3D%20%2B%23%25%0D%0A%FF-._~", 1 },
	{ "/?key=x&&key=<ONE>&auth%5btoken%5D=ONE&", "s", "?key=x&&key=<s>&auth%5btoken%5D=s&", 2 },
	{ "/?key=ONE;note=ONE&note=a;key=ONE", "s", "?key=s;note=ONE&note=a;key=ONE", 1 },
	{ "/ONE?KEY=ONE&keys=ONE&ke=ONE&key%00=ONE&ONE&key", "s",
	    "?KEY=ONE&keys=ONE&ke=ONE&key%00=ONE&ONE&key", 0 },
	{ "/?key=TWO", "s", "?key=TWO", 0 },
};

START_TEST(test_queries)
{
	ck_assert_int_eq(
	    swap(query_cases[_i].target, "", query_cases[_i].secret), query_cases[_i].swapped);
	assert_slice(head.query, query_cases[_i].query);
}
END_TEST

START_TEST(test_errors)
{
	ck_assert_int_eq(swap("/", "Authorization: ONE\r\n", ""), -ENOKEY);
	ck_assert_int_eq(swap("/", "Authorization: Basic dTpPTkU=\r\n", ""), -ENOKEY);
	ck_assert_int_eq(swap("/?key=ONE", "", ""), -ENOKEY);
	ck_assert_int_eq(swap("/", "Authorization: ONE\r\n", "a\r\nB: c"), -EILSEQ);
	ck_assert_int_eq(swap("/", "X-Api-Key: ONE\r\n", "a\x7f"), -EILSEQ);
}
END_TEST

START_TEST(test_growth)
{
	static char secret[SWAP_GROWTH_MAX / 2 + sizeof("ONE") + 1];
	const size_t most = SWAP_GROWTH_MAX / 2 + strlen("ONE");

	memset(secret, 's', most);
	ck_assert_int_eq(swap("/", "X-Api-Key: ONE\r\nA: b\r\nAuthorization: ONE\r\n", secret), 2);
	assert_slice(fields[0].value, secret);
	assert_slice(fields[2].value, secret);
	secret[most] = 's';
	ck_assert_int_eq(swap("/?key=ONE", "X-Api-Key: ONE\r\n", secret), -E2BIG);
	ck_assert_int_eq(swap("/", "X-Api-Key: ONEONEONEONEONEONEONEONE\r\n", secret), -E2BIG);
}
END_TEST

START_TEST(test_slices_survive_the_storage_moving)
{
	static char secret[5000];

	memset(secret, 's', sizeof(secret) - 1);
	ck_assert_int_eq(swap("/?key=ONE", "Authorization: TWO\r\nX-Api-Key: ONE\r\n", secret), 3);
	assert_slice(fields[0].value, "2nd");
	assert_slice(fields[1].value, secret);
	assert_slice(slice_after(head.query, strlen("?key=")), secret);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, test_fields, 0, COUNT(field_cases));
	tcase_add_loop_test(tests, test_queries, 0, COUNT(query_cases));
	tcase_add_test(tests, test_errors);
	tcase_add_test(tests, test_growth);
	tcase_add_test(tests, test_slices_survive_the_storage_moving);
}
