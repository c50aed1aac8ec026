/* What the parser makes of a head that is whole. test_http1_stream.c has refusals and bodies. */
#include "conf/http/http1.h"
#include "privsep/buffer.h"
#include "regress/unit/unit.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"

static struct http_field fields[HTTP_FIELDS_MAX];
static struct http_head head = { .fields = fields };
static struct http1_fault fault;

static void
parse_request(const char *text)
{
	ck_assert_msg(http1_parse_request(slice_of(text), &head, &fault) == 0, "%s", fault.reason);
}

/* A letter for each field, in the order of enum http_field_kind; "-" is a hop's. */
static void
assert_kinds(const char *letters)
{
	ck_assert_uint_eq(head.field_count, strlen(letters));
	for (size_t i = 0; i < head.field_count; i++)
		ck_assert_msg("oahl-p"[fields[i].kind] == letters[i], "field %zu", i);
}

static const struct {
	const char *text;
	enum http_scheme scheme;
	const char *authority, *path, *query;
} targets[] = {
	{ "GET /a/b?c=d?e HTTP/1.1\r\nHost: A:1\r\n\r\n", SCHEME_NONE, "A:1", "/a/b", "?c=d?e" },
	{ "\r\n\r\nGET //a? HTTP/1.0\r\n\r\n", SCHEME_NONE, "", "//a", "?" },
	{ "GET /@s%2f|{}\"\\\xc3\xa9% HTTP/1.1\r\nHost:\r\n\r\n", SCHEME_NONE, "",
	    "/@s%2f|{}\"\\\xc3\xa9%", "" },
	{ "GET http://a HTTP/1.1\r\nHost: b\r\n\r\n", SCHEME_HTTP, "a", "/", "" },
	{ "GET http://a?x=/@ HTTP/1.0\r\n\r\n", SCHEME_HTTP, "a", "/", "?x=/@" },
	{ "GET HTTPS://[::1]:8/x HTTP/1.0\r\n\r\n", SCHEME_HTTPS, "[::1]:8", "/x", "" },
	{ "OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n", SCHEME_NONE, "a", "*", "" },
	{ "CONNECT a:443 HTTP/1.1\r\nHost: b\r\nContent-Length: 0\r\n\r\n", SCHEME_NONE, "a:443",
	    "", "" },
};

START_TEST(test_targets)
{
	parse_request(targets[_i].text);
	ck_assert_int_eq(head.scheme, targets[_i].scheme);
	assert_slice(head.authority, targets[_i].authority);
	assert_slice(head.path, targets[_i].path);
	assert_slice(head.query, targets[_i].query);
	ck_assert_int_eq(head.framing, FRAMING_NONE);
}
END_TEST

START_TEST(test_versions_and_keep_alive)
{
	parse_request("GET / HTTP/1.7\r\nHost: a\r\n\r\n");
	ck_assert(head.minor == 1 && head.keep_alive);
	parse_request(GET "Connection: keep-alive\r\nConnection: ,x , CLOSE\r\n\r\n");
	ck_assert(!head.keep_alive);
	parse_request("GET / HTTP/1.0\r\n\r\n");
	ck_assert(head.minor == 0 && !head.keep_alive);
	parse_request("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n");
	ck_assert(head.keep_alive);
}
END_TEST

START_TEST(test_kinds)
{
	parse_request(GET "AUTHORIZATION: x\r\nExpect: 100-Continue\r\nTE: gzip, trailers\r\n"
	                  "Keep-Alive: 1\r\nProxy-Connection: x\r\nProxy-Authorization: x\r\n"
	                  "Upgrade: x\r\nX-Nova-Peer: x\r\nx_nova.PEER: x\r\nXxNova-Peer: x\r\n"
	                  "Content-Length: 007\r\n\r\n");
	assert_kinds("hao-----ppol");
	ck_assert(head.expects_continue && head.accepts_trailers && head.content_length == 7);
	assert_slice(head.upgrade, "");
}
END_TEST

START_TEST(test_connection_cannot_name_away_framing)
{
	parse_request(
	    GET "A: 1\r\nConnection: a, Host, content-length, X-Nova-Peer, authorization\r\n"
	        "Content-Length: 3\r\nX-Nova-Peer: x\r\nAuthorization: x\r\na: 2\r\n"
	        "B: 1\r\n\r\n");
	assert_kinds("h--lp--o");
	ck_assert(head.framing == FRAMING_LENGTH && head.content_length == 3);
	parse_request(GET "Connection: Transfer-Encoding\r\nTransfer-Encoding: Chunked \r\n\r\n");
	ck_assert_int_eq(head.framing, FRAMING_CHUNKED);
}
END_TEST

START_TEST(test_interim_responses_need_http11)
{
	parse_request(GET "Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n");
	assert_slice(head.upgrade, "websocket");
	parse_request("GET / HTTP/1.0\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
	              "Expect: 100-continue\r\n\r\n");
	ck_assert(head.upgrade.length == 0 && !head.expects_continue);
}
END_TEST

/* Values are searched a word at a time, so each byte is tried at each place in a word. */
START_TEST(test_every_byte_in_a_value)
{
	for (int byte = 0; byte < 256; byte++) {
		char text[] = GET "A: \t[\xff \x7e\x80 aaaaaaaaaaa] \t\r\n\r\n";
		const bool allowed = byte == '\t' || (byte >= ' ' && byte != 0x7f);

		strchr(text, '[')[1 + _i] = (char)byte;
		ck_assert_int_eq(
		    http1_parse_request((struct slice){ text, sizeof(text) - 1 }, &head, &fault),
		    allowed ? 0 : -1);
		ck_assert(
		    !allowed || (fields[1].value.length == 18 && fields[1].value.data[0] == '['));
	}
}
END_TEST

static const struct {
	const char *text;
	bool to_head_request;
	enum http_framing framing;
	bool has_length, keep_alive;
	const char *kinds;
} responses[] = {
	{ "HTTP/1.1 200\r\n\r\n", false, FRAMING_CLOSE, false, false, "" },
	{ "HTTP/1.1 200 OK\r\n\r\n", true, FRAMING_NONE, false, true, "" },
	{ "HTTP/1.0 200 \r\nContent-Length: 0\r\n\r\n", false, FRAMING_LENGTH, true, false, "l" },
	{ "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nContent-Length: 5\r\n\r\n", false,
	    FRAMING_LENGTH, true, true, "l-" },
	{ "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", true, FRAMING_NONE, true, true, "l" },
	{ "HTTP/1.1 304 x\r\nContent-Length: 5\r\n\r\n", false, FRAMING_NONE, true, true, "l" },
	{ "HTTP/1.1 204 x\r\nContent-Length: 5\r\n\r\n", false, FRAMING_NONE, false, true, "-" },
	{ "HTTP/1.1 103 x\r\nTransfer-Encoding: chunked\r\n\r\n", false, FRAMING_NONE, false, true,
	    "-" },
	{ "HTTP/1.1 999 x\r\nTransfer-Encoding: chunked\r\n\r\n", false, FRAMING_CHUNKED, false,
	    true, "-" },
};

START_TEST(test_response_framing)
{
	ck_assert_int_eq(http1_parse_response(slice_of(responses[_i].text),
	                     responses[_i].to_head_request, &head, &fault),
	    0);
	ck_assert_int_eq(head.framing, responses[_i].framing);
	ck_assert(head.has_length == responses[_i].has_length);
	ck_assert(head.keep_alive == responses[_i].keep_alive);
	assert_kinds(responses[_i].kinds);
}
END_TEST

START_TEST(test_switching_protocols)
{
	const struct slice text = SLICE("HTTP/1.1 101 Go on\r\nUpgrade: x\r\n\r\n");

	ck_assert_int_eq(http1_parse_response(text, false, &head, &fault), 0);
	ck_assert_uint_eq(head.status, 101);
	assert_slice(head.phrase, "Go on");
	assert_slice(head.upgrade, "x");
}
END_TEST

START_TEST(test_trailer_kinds)
{
	const struct slice text = SLICE("grpc-status: 0\r\nX_Nova~Peer: x\r\nContent-Length: x\r\n"
	                                "Host: b\r\nAuthorization: x\r\nTransfer-Encoding: x\r\n"
	                                "Cookie: x\r\nTrailer: x\r\n\r\n");

	ck_assert_int_eq(http1_parse_trailers(text, &head, &fault), 0);
	assert_kinds("op------");
}
END_TEST

static int
parse_repeated(const char *line, size_t count)
{
	struct buffer text = { 0 };

	buffer_printf(&text, "GET / HTTP/1.0\r\n");
	for (size_t i = 0; i < count; i++)
		buffer_printf(&text, "%s\r\n", line);
	buffer_printf(&text, "\r\n");

	const int result = http1_parse_request(buffer_slice(&text), &head, &fault);
	buffer_free(&text);
	return result == 0 ? 0 : fault.status;
}

START_TEST(test_counts_are_bounded)
{
	ck_assert_int_eq(parse_repeated("A: b", HTTP_FIELDS_MAX), 0);
	ck_assert_int_eq(parse_repeated("A: b", HTTP_FIELDS_MAX + 1), 431);
	ck_assert_int_eq(parse_repeated("Connection: a", HTTP1_OPTIONS_MAX), 0);
	ck_assert_int_eq(parse_repeated("Connection: a", HTTP1_OPTIONS_MAX + 1), 400);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, test_targets, 0, COUNT(targets));
	tcase_add_test(tests, test_versions_and_keep_alive);
	tcase_add_test(tests, test_kinds);
	tcase_add_test(tests, test_connection_cannot_name_away_framing);
	tcase_add_test(tests, test_interim_responses_need_http11);
	tcase_add_loop_test(tests, test_every_byte_in_a_value, 0, 16);
	tcase_add_loop_test(tests, test_response_framing, 0, COUNT(responses));
	tcase_add_test(tests, test_switching_protocols);
	tcase_add_test(tests, test_trailer_kinds);
	tcase_add_test(tests, test_counts_are_bounded);
}
