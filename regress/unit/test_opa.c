#include "proxy/protocol/opa.h"
#include "regress/unit/unit.h"

#define OK "HTTP/1.1 200 OK\r\n"

static const struct {
	const char *text;
	enum opa_outcome outcome;
	bool reusable;
} replies[] = {
	{ OK "Content-Length: 15\r\n\r\n{\"result\":true}", OPA_ALLOWED, true },
	{ OK "Content-Length: 16\r\nConnection: close\r\n\r\n{\"result\":false}", OPA_DENIED,
	    false },
	{ OK "Transfer-Encoding: chunked\r\n\r\n5\r\n{\"res\r\na\r\nult\":true}\r\n0\r\n\r\n",
	    OPA_ALLOWED, true },
	{ OK "Content-Length: 30\r\n\r\n{\"result\":false,\"result\":true}", OPA_FAILED, true },
	{ OK "Content-Length: 12\r\n\r\n{\"result\":1}", OPA_FAILED, true },
	{ "HTTP/1.1 100 Continue\r\n\r\n", OPA_FAILED, false },
};

START_TEST(a_reply_counts_only_when_it_is_whole)
{
	const struct slice text = slice_of(replies[_i].text);
	struct opa_reply reply;

	for (size_t length = 0; length < text.length; length++) {
		const struct slice part = { text.data, length };

		ck_assert_int_eq(opa_read_reply(part, false, &reply), OPA_MORE);
		ck_assert_int_eq(opa_read_reply(part, true, &reply), OPA_FAILED);
	}
	ck_assert_int_eq(opa_read_reply(text, false, &reply), replies[_i].outcome);
	ck_assert_int_eq(reply.reusable, replies[_i].reusable);
}
END_TEST

/* The next question would take those bytes for its answer. */
START_TEST(bytes_after_a_reply_spoil_the_connection)
{
	struct opa_reply reply;

	ck_assert_int_eq(opa_read_reply(SLICE(OK "Content-Length: 16\r\n\r\n{\"result\":false}" OK),
	                     false, &reply),
	    OPA_DENIED);
	ck_assert(!reply.reusable);
}
END_TEST

void
unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_reply_counts_only_when_it_is_whole, 0, COUNT(replies));
	tcase_add_test(tests, bytes_after_a_reply_spoil_the_connection);
}
