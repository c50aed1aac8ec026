#include "conf/websocket/websocket.h"
#include "regress/unit/unit.h"

#define MOST 1000
#define ASKING "GET /chat HTTP/1.1\r\nHost: h\r\nUpgrade: WebSocket\r\nConnection: a, upgrade\r\n"
#define KEY "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
#define VERSION "Sec-WebSocket-Version: 13\r\n"

static struct buffer upward, downward;
static struct websocket client, server;
static struct websocket_message message;
static struct http_field fields[HTTP_FIELDS_MAX];

static void
set_up(void)
{
	ck_assert_int_eq(websocket_open(&client, false, &downward, &upward, MOST), 0);
	ck_assert_int_eq(websocket_open(&server, true, &upward, &downward, MOST), 0);
}

static void
tear_down(void)
{
	websocket_free(&client);
	websocket_free(&server);
	buffer_free(&upward);
	buffer_free(&downward);
}

static struct http_head
request_of(struct slice text)
{
	struct http_head head = { .fields = fields };
	struct http1_fault fault;

	ck_assert_int_eq(http1_parse_request(text, &head, &fault), 0);
	return head;
}

START_TEST(the_proof_is_that_of_the_rfc)
{
	const struct http_head head =
	    request_of(SLICE(ASKING KEY VERSION "Sec-WebSocket-Protocol: a, chat\r\n\r\n"));
	struct http1_fault fault;

	ck_assert_int_eq(websocket_check(&head, &fault), 0);
	ck_assert(!websocket_is_offered(&head, "cha"));
	websocket_agree(&head, "chat", &downward);
	assert_slice(buffer_slice(&downward),
	    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
	    "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"
	    "Sec-WebSocket-Protocol: chat\r\n\r\n");
}
END_TEST

static const struct {
	const char *text;
	uint16_t status;
} bad_requests[] = {
	{ "GET / HTTP/1.1\r\nHost: h\r\n" KEY VERSION "\r\n", 426 },
	{ ASKING KEY "Sec-WebSocket-Version: 8\r\n\r\n", 426 },
	{ ASKING VERSION "\r\n", 400 },
	{ ASKING VERSION "Sec-WebSocket-Key: c2hvcnQ=\r\n\r\n", 400 },
	{ ASKING KEY VERSION "Content-Length: 1\r\n\r\n", 400 },
};

START_TEST(a_bad_handshake_is_refused)
{
	const struct http_head head = request_of(slice_of(bad_requests[_i].text));
	struct http1_fault fault;

	ck_assert_int_eq(websocket_check(&head, &fault), -1);
	ck_assert_int_eq(fault.status, bad_requests[_i].status);
}
END_TEST

START_TEST(a_client_takes_only_the_answer_to_its_own_key)
{
	char key[WEBSOCKET_KEY_SIZE];
	struct http1_fault fault;

	ck_assert_int_eq(websocket_ask("h", "/a\r\nb", "p", key, &upward), -EINVAL);
	ck_assert_int_eq(websocket_ask("h", "/a?b", "p", key, &upward), 0);
	struct http_head head = request_of(buffer_slice(&upward));

	ck_assert_int_eq(websocket_check(&head, &fault), 0);
	websocket_agree(&head, "p", &downward);
	ck_assert_int_eq(http1_parse_response(buffer_slice(&downward), false, &head, &fault), 0);
	ck_assert(websocket_is_agreed(&head, key));
	key[0] ^= 1;
	ck_assert(!websocket_is_agreed(&head, key));
}
END_TEST

START_TEST(messages_come_in_order_and_before_the_close)
{
	websocket_send(&client, true, SLICE("one"));
	websocket_send(&client, false, SLICE(""));
	websocket_close(&client, 4000, "bye");
	ck_assert_int_eq(websocket_receive(&server, &message), 0);
	ck_assert(message.is_text);
	assert_slice(message.bytes, "one");
	ck_assert_int_eq(websocket_receive(&server, &message), 0);
	ck_assert(!message.is_text && message.bytes.length == 0);
	ck_assert_int_eq(websocket_receive(&server, &message), -EPIPE);
	ck_assert_int_eq(server.code, 4000);
	ck_assert_str_eq(server.reason, "bye");
}
END_TEST

START_TEST(fragments_are_joined_around_a_ping)
{
	const struct slice bytes = SLICE("\x01\x82\0\0\0\0he\x89\x81\0\0\0\0!\x80\x83\0\0\0\0llo");

	for (size_t i = 0; i < bytes.length; i++) {
		ck_assert_int_eq(websocket_receive(&server, &message), -EAGAIN);
		buffer_append(&upward, bytes.data + i, 1);
	}
	ck_assert_int_eq(websocket_receive(&server, &message), 0);
	assert_slice(message.bytes, "hello");
	assert_slice(buffer_slice(&downward), "\x8a\x01!");
}
END_TEST

static const struct {
	const char *bytes;
	size_t length;
	uint16_t code;
} bad_frames[] = {
	{ "\x81\x01x", 3, 1002 },                                   /* not masked */
	{ "\x81\x81\0\0\0\0\xff", 7, 1007 },                        /* not UTF-8 */
	{ "\x80\x81\0\0\0\0x", 7, 1002 },                           /* it continues nothing */
	{ "\x82\xfe\x03\xe9\0\0\0\0x", 9, 1009 },                   /* too large, said at once */
	{ "\x02\x81\0\0\0\0x\x80\xfe\x03\xe8\0\0\0\0x", 16, 1009 }, /* too large together */
};

START_TEST(a_bad_frame_closes_with_its_code)
{
	buffer_append(&upward, bad_frames[_i].bytes, bad_frames[_i].length);
	ck_assert_int_eq(websocket_receive(&server, &message), -EPIPE);
	ck_assert_int_eq(websocket_receive(&client, &message), -EPIPE);
	ck_assert_int_eq(client.code, bad_frames[_i].code);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, the_proof_is_that_of_the_rfc);
	tcase_add_loop_test(tests, a_bad_handshake_is_refused, 0, COUNT(bad_requests));
	tcase_add_test(tests, a_client_takes_only_the_answer_to_its_own_key);
	tcase_add_test(tests, messages_come_in_order_and_before_the_close);
	tcase_add_test(tests, fragments_are_joined_around_a_ping);
	tcase_add_loop_test(tests, a_bad_frame_closes_with_its_code, 0, COUNT(bad_frames));
}
