#include "proxy/protocol/classify.h"
#include "regress/unit/unit.h"

#define QUERY "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define TYPE_A "\0\1\0\1"
#define BYTES(literal) \
	{ \
		literal, sizeof(literal) - 1 \
	}

static const struct {
	struct slice bytes;
	bool decided;
	enum flow_class flow_class;
} streams[] = {
	{ BYTES("SSH-2.0-OpenSSH_9.2\r\n"), true, FLOW_SSH },
	{ BYTES("GET / HTTP/1.1\r\n"), true, FLOW_HTTP1 },
	{ BYTES("PROPFIND /dav"), true, FLOW_HTTP1 },
	{ BYTES("OPTIONS * HTTP/1.1"), true, FLOW_HTTP1 },
	{ BYTES("GET http://a/"), true, FLOW_HTTP1 },
	{ BYTES("CONNECT a:443"), true, FLOW_HTTP1 },
	{ BYTES("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), true, FLOW_HTTP2 },
	{ BYTES("\0\23" QUERY "\1a\0" TYPE_A), true, FLOW_DNS },
	{ BYTES("PRI * HTTP/2.0\r\n\r\nSM\r\n\rx"), true, FLOW_UNCLASSIFIED },
	{ BYTES("GET hello\r\n"), true, FLOW_UNCLASSIFIED },
	{ BYTES("EHLO mail.test\r\n"), true, FLOW_UNCLASSIFIED },
	{ BYTES("XSSH-2.0"), true, FLOW_UNCLASSIFIED },
	{ BYTES("AAAAAAAAAAAAAAAAAAAAA"), true, FLOW_UNCLASSIFIED },
	{ BYTES("*1\r\n"), true, FLOW_UNCLASSIFIED },
	{ BYTES("\0\0\0\10\4\322\26\57"), true, FLOW_UNCLASSIFIED }, /* PostgreSQL */
	{ BYTES("\26\3\1\0\4\2"), true, FLOW_UNCLASSIFIED },         /* a ServerHello */
	{ BYTES("\26\3\1\0\0"), true, FLOW_UNCLASSIFIED },
	{ BYTES("\26\4"), true, FLOW_UNCLASSIFIED },
	{ BYTES(""), false, FLOW_UNCLASSIFIED },
	{ BYTES("SSH"), false, FLOW_UNCLASSIFIED },
	{ BYTES("\26\3\1\2\0"), false, FLOW_UNCLASSIFIED },
	{ BYTES("\26\3\1\2\0\1"), false, FLOW_TLS },
};

static const struct {
	struct slice bytes;
	enum flow_class flow_class;
	const char *name;
} datagrams[] = {
	{ BYTES(QUERY "\3WwW\7Example\3com\0" TYPE_A), FLOW_DNS, "www.example.com" },
	{ BYTES(QUERY "\0" TYPE_A), FLOW_DNS, "" },
	{ BYTES(QUERY "\5a.b\0\n\1c\0" TYPE_A), FLOW_DNS, "a?b??.c" },
	{ BYTES(QUERY "\1a\0\0\1\0"), FLOW_UNCLASSIFIED, "" },
	{ BYTES(QUERY "\1a\300\14" TYPE_A), FLOW_UNCLASSIFIED, "" },
	{ BYTES("\0\0\201\0\0\1\0\0\0\0\0\0\1a\0" TYPE_A), FLOW_UNCLASSIFIED, "" },
	{ BYTES("\0\0\1\0\0\2\0\0\0\0\0\0\1a\0" TYPE_A), FLOW_UNCLASSIFIED, "" },
	{ BYTES("\303\0\0\0\1\10"), FLOW_QUIC, "" },
	{ BYTES("\323\x6b\x33\x43\xcf\24"), FLOW_QUIC, "" },
	{ BYTES("\303\0\0\0\1\25"), FLOW_UNCLASSIFIED, "" },
	{ BYTES("\103\0\0\0\1\10"), FLOW_UNCLASSIFIED, "" },
	{ BYTES(""), FLOW_UNCLASSIFIED, "" },
};

START_TEST(first_bytes_tell_the_class)
{
	struct classification result;

	ck_assert_int_eq(classify_stream(streams[_i].bytes, &result), streams[_i].decided);
	ck_assert_int_eq(result.flow_class, streams[_i].flow_class);
	ck_assert_str_eq(result.alpn, "");
}
END_TEST

START_TEST(a_datagram_tells_its_class_and_question)
{
	const struct slice bytes = datagrams[_i].bytes;
	char name[HOST_SIZE];

	ck_assert_int_eq(classify_datagram(bytes, FLOW_DNS), datagrams[_i].flow_class);
	ck_assert_int_eq(classify_datagram(bytes, FLOW_QUIC), FLOW_QUIC);
	ck_assert_int_eq(classify_question(bytes, name), datagrams[_i].flow_class == FLOW_DNS);
	ck_assert_str_eq(name, datagrams[_i].name);
}
END_TEST

START_TEST(a_name_may_have_253_bytes)
{
	char message[QUESTION_HEADER + 300] = QUERY, name[HOST_SIZE];
	char *labels = message + QUESTION_HEADER;

	memset(labels, 'a', 254 + _i);
	labels[0] = labels[64] = labels[128] = 63;
	labels[192] = 61 + _i;
	ck_assert_int_eq(classify_question((struct slice){ message, sizeof(message) }, name), !_i);
	ck_assert_uint_eq(strlen(name), _i ? 0 : 253);
}
END_TEST

/* Classifies a hello that has so much padding before its ALPN name, in records of that size. */
static struct classification
classify_hello(const char *alpn, size_t padding, size_t record_size)
{
	static uint8_t hello[70000];
	const size_t name = strlen(alpn), rest = 4 + padding + (name > 0 ? 7 + name : 0);
	const size_t body = 43 + rest, total = 4 + body;
	struct classifier state = { 0 };
	struct classification result;
	bool decided = false;

	memset(hello, 0, sizeof(hello));
	memcpy(hello, (uint8_t[]){ 1, body >> 16, body >> 8, body, 3, 3 }, 6);
	memcpy(hello + 39,
	    (uint8_t[]){ 0, 2, 0x13, 1, 1, 0, rest >> 8, rest, 0, 21, padding >> 8, padding }, 12);
	memcpy(hello + 51 + padding, (uint8_t[]){ 0, 16, 0, name + 3, 0, name + 1, name }, 7);
	memcpy(hello + 58 + padding, alpn, name);
	for (size_t i = 0; i < total; i += record_size) {
		const size_t size = total - i < record_size ? total - i : record_size;
		const char header[] = { 22, 3, 1, size >> 8, size };

		classify_more(&state, (struct slice){ header, sizeof(header) }, &result);
		decided = classify_more(&state, (struct slice){ (char *)hello + i, size }, &result);
	}
	ck_assert(decided);
	ck_assert_int_eq(result.flow_class, FLOW_TLS);
	return result;
}

static void
assert_alpn(struct classification result, const char *alpn)
{
	ck_assert_str_eq(result.alpn, alpn);
}

START_TEST(a_hello_gives_its_first_alpn_name_however_it_is_cut)
{
	static const size_t sizes[] = { 1, 2, 7, 512, 16384 };
	const char *longest = "thirty-two-bytes-of-an-alpn-name";

	assert_alpn(classify_hello("h2", 1800, sizes[_i]), "h2");
	assert_alpn(classify_hello(longest, 0, sizes[_i]), longest);
	assert_alpn(classify_hello("", 100, sizes[_i]), "");
	assert_alpn(classify_hello("thirty-three-bytes-of-a-long-name", 0, sizes[_i]), "");
	assert_alpn(classify_hello("h2\n", 0, sizes[_i]), "");
	assert_alpn(classify_hello("h2", CLASSIFIER_BYTES_MAX, sizes[_i]), "");
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, first_bytes_tell_the_class, 0, COUNT(streams));
	tcase_add_loop_test(tests, a_datagram_tells_its_class_and_question, 0, COUNT(datagrams));
	tcase_add_loop_test(tests, a_name_may_have_253_bytes, 0, 2);
	tcase_add_loop_test(tests, a_hello_gives_its_first_alpn_name_however_it_is_cut, 0, 5);
}
