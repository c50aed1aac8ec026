/*
 * A field block that is accepted means the same once it is written as HTTP/1.1. The input is a
 * byte of flags, and then names and values with "|" after each.
 */
#include "conf/http/syntax.h"
#include "proxy/protocol/http2.h"
#include "regress/fuzz/fuzz.h"

enum {
	FLAG_ENDED = 1,
	FLAG_RESPONSE = 2,
	FLAG_TO_HEAD = 4,
	FLAG_TRAILERS = 8,
	FLAG_TRUNK = 16,
};

static struct http_field fields[HTTP_FIELDS_MAX], again_fields[HTTP_FIELDS_MAX];

static void
write_line(struct buffer *text, struct slice first, const char *between, struct slice second)
{
	buffer_append_slice(text, first);
	buffer_append_slice(text, slice_of(between));
	buffer_append_slice(text, second);
	buffer_append_slice(text, SLICE("\r\n"));
}

static void
check_as_http1(const struct http_head *head, bool request)
{
	struct http_head again = { .fields = again_fields };
	struct buffer text = { 0 };
	struct http1_fault fault;
	size_t count = request;

	if (request) {
		buffer_append_slice(&text, head->method);
		buffer_append_slice(&text, SLICE(" "));
		buffer_append_slice(&text, head->path);
		write_line(&text, head->query, " ", SLICE("HTTP/1.1"));
		write_line(&text, SLICE("Host"), ": ", head->authority);
	} else {
		buffer_printf(&text, "HTTP/1.1 %u", head->status);
		write_line(&text, SLICE(""), " ", head->phrase);
	}
	for (size_t i = 0; i < head->field_count; i++) {
		if (http_field_passes(&head->fields[i], request)) {
			write_line(&text, head->fields[i].name, ": ", head->fields[i].value);
			count++;
		}
	}
	buffer_append_slice(&text, SLICE("\r\n"));
	const int result = request
	    ? http1_parse_request(buffer_slice(&text), &again, &fault)
	    : http1_parse_response(buffer_slice(&text), true, &again, &fault);
	REQUIRE(result == 0 || count > HTTP_FIELDS_MAX);
	if (result == 0) {
		REQUIRE(again.field_count == count && again.status == head->status);
		REQUIRE(slice_equal(again.method, head->method));
		REQUIRE(slice_equal(again.authority, head->authority));
		REQUIRE(
		    slice_equal(again.path, head->path) && slice_equal(again.query, head->query));
		REQUIRE(again.framing == FRAMING_NONE && !again.has_length &&
		    again.upgrade.length == 0);
	}
	buffer_free(&text);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct http_head head = { .fields = fields };
	struct http2_block block = { 0 };
	struct http1_fault fault;

	if (size == 0)
		return 0;
	const bool ended = (data[0] & FLAG_ENDED) != 0;
	for (struct slice rest = { (const char *)data + 1, size - 1 }, name, value;
	     rest.length > 0;) {
		syntax_cut(&rest, '|', &name);
		syntax_cut(&rest, '|', &value);
		if ((data[0] & FLAG_TRUNK) != 0)
			http2_block_add_from_trunk(&block, name, value);
		else
			http2_block_add(&block, name, value);
	}
	REQUIRE(buffer_length(&block.text) + buffer_length(&block.cookies) <= HTTP_HEAD_MAX);
	if ((data[0] & FLAG_TRAILERS) != 0) {
		if (http2_finish_trailers(&block, &fault) == 0)
			REQUIRE(
			    http1_parse_trailers(buffer_slice(&block.text), &head, &fault) == 0 ||
			    fault.status == 431 || block.trunk);
	} else if ((data[0] & FLAG_RESPONSE) != 0) {
		if (http2_parse_response(&block, ended, data[0] & FLAG_TO_HEAD, &head, &fault) == 0)
			check_as_http1(&head, false);
	} else if (http2_parse_request(&block, ended, &head, &fault) == 0) {
		check_as_http1(&head, true);
	}
	http2_block_free(&block);
	return 0;
}
