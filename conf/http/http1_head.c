/* Whole heads: how a request's or a response's fields decide its framing (RFC 9112, 6.3). */
#include "conf/http/http1_internal.h"

void
http1_clear(struct http_head *head)
{
	const struct slice empty = SLICE("");

	*head = (struct http_head){ .method = empty,
		.authority = empty,
		.path = empty,
		.query = empty,
		.phrase = empty,
		.upgrade = empty,
		.fields = head->fields };
}

static int
take_line(struct slice *bytes, struct slice *line, struct http1_fault *fault)
{
	if (!syntax_cut(bytes, '\r', line) || !syntax_starts_with(*bytes, SLICE("\n")))
		return http1_refuse(fault, 400, "the first line does not end in CRLF");
	*bytes = slice_after(*bytes, 1);
	return 0;
}

static int
read_framing(const struct http1_summary *summary, struct http_head *head, struct http1_fault *fault)
{
	head->keep_alive = !summary->close && (head->minor > 0 || summary->keep_alive);
	if (summary->coding_count == 0) {
		head->framing = head->has_length ? FRAMING_LENGTH : FRAMING_NONE;
		return 0;
	}
	if (head->has_length)
		return http1_refuse(fault, 400, "Content-Length stands with Transfer-Encoding");
	if (head->minor == 0)
		return http1_refuse(fault, 400, "HTTP/1.0 has no Transfer-Encoding");
	if (!summary->chunked_last || summary->chunked_count > 1)
		return http1_refuse(fault, 400, "Transfer-Encoding must end in chunked, once");
	if (summary->coding_count > 1)
		return http1_refuse(fault, 501, "no transfer coding but chunked is supported");
	head->framing = FRAMING_CHUNKED;
	return 0;
}

static int
read_authority(
    const struct http1_summary *summary, struct http_head *head, struct http1_fault *fault)
{
	struct authority authority;

	if (summary->host_count > 1)
		return http1_refuse(fault, 400, "Host is repeated");
	if (summary->host_count == 0 && head->minor > 0)
		return http1_refuse(fault, 400, "an HTTP/1.1 request needs Host");
	if (summary->host.length > 0 && !slice_equal(summary->host, head->authority) &&
	    authority_parse(summary->host, &authority) != 0)
		return http1_refuse(fault, 400, "Host is not HOST or HOST:PORT");
	if (head->authority.length == 0)
		head->authority = summary->host;
	return 0;
}

int
http1_parse_request(struct slice bytes, struct http_head *head, struct http1_fault *fault)
{
	struct http1_summary summary;
	struct slice line;

	http1_clear(head);
	bytes = slice_after(bytes, http1_empty_lines(bytes));
	if (take_line(&bytes, &line, fault) != 0 || http1_request_line(line, head, fault) != 0 ||
	    http1_fields(bytes, head, &summary, fault) != 0 ||
	    read_authority(&summary, head, fault) != 0 || read_framing(&summary, head, fault) != 0)
		return -1;
	if (summary.length_count > 1)
		return http1_refuse(fault, 400, "Content-Length is repeated");
	if (slice_equal(head->method, SLICE("CONNECT"))) {
		if (head->framing == FRAMING_CHUNKED || head->content_length > 0)
			return http1_refuse(fault, 400, "CONNECT cannot have a body");
		head->framing = FRAMING_NONE;
	}
	/* An HTTP/1.0 client cannot take the interim response that either would bring. */
	if (head->minor == 0)
		head->expects_continue = false;
	else if (summary.upgrading)
		head->upgrade = summary.upgrade;
	return 0;
}

/* 1xx and 204 may not carry Content-Length. Passed on, it could make a client wait for a body. */
void
http1_drop_length(struct http_head *head)
{
	for (size_t i = 0; i < head->field_count; i++) {
		if (head->fields[i].kind == FIELD_CONTENT_LENGTH)
			head->fields[i].kind = FIELD_HOP;
	}
	head->has_length = false;
	head->content_length = 0;
}

int
http1_parse_response(
    struct slice bytes, bool to_head_request, struct http_head *head, struct http1_fault *fault)
{
	struct http1_summary summary;
	struct slice line;

	http1_clear(head);
	if (take_line(&bytes, &line, fault) != 0 || http1_status_line(line, head, fault) != 0 ||
	    http1_fields(bytes, head, &summary, fault) != 0 ||
	    read_framing(&summary, head, fault) != 0)
		return -1;
	if (summary.upgrading || head->status == 101)
		head->upgrade = summary.upgrade;
	if (head->status < 200 || head->status == 204) {
		http1_drop_length(head);
		head->framing = FRAMING_NONE;
	} else if (head->status == 304 || to_head_request) {
		head->framing = FRAMING_NONE;
	} else if (head->framing == FRAMING_NONE) {
		head->framing = FRAMING_CLOSE;
		head->keep_alive = false;
	}
	return 0;
}
