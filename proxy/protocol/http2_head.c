#include "conf/http/http1_internal.h"
#include "proxy/protocol/grpc.h"
#include "proxy/protocol/http2.h"

#define BIT(pseudo) (1U << (pseudo))
#define OF_A_RESPONSE (BIT(PSEUDO_STATUS) | BIT(PSEUDO_PHRASE))
#define LINE_OVERHEAD 4 /* a colon, a space and CRLF */

static const char *const pseudo_names[] = { ":method", ":scheme", ":authority", ":path",
	":status" };
static const char *const connection_names[] = { "connection", "keep-alive", "proxy-connection",
	"transfer-encoding", "upgrade" };

static void
note_fault(struct http2_block *block, uint16_t status, const char *reason)
{
	if (block->fault.reason == NULL)
		block->fault = (struct http1_fault){ status, reason };
}

static enum http2_pseudo
find_pseudo(struct slice name)
{
	for (size_t i = 0; i < COUNT(pseudo_names); i++) {
		if (slice_equal(name, slice_of(pseudo_names[i])))
			return (enum http2_pseudo)i;
	}
	return PSEUDO_COUNT;
}

static void
add_pseudo(struct http2_block *block, enum http2_pseudo i, struct slice value)
{
	if (i == PSEUDO_COUNT || (block->present & BIT(i)) != 0 || block->regular) {
		note_fault(block, 400, "a pseudo-header is unknown, repeated or out of place");
		return;
	}
	block->present |= BIT(i);
	block->pseudo[i].start = block->lines;
	block->pseudo[i].length = (uint32_t)value.length;
	buffer_append_slice(&block->text, value);
	block->lines = (uint32_t)buffer_length(&block->text);
}

static bool
is_lower_token(struct slice name)
{
	for (size_t i = 0; i < name.length; i++) {
		if (!syntax_is(name.data[i], SYNTAX_TOKEN) ||
		    slice_fold(name.data[i]) != name.data[i])
			return false;
	}
	return name.length > 0;
}

static bool
is_for_connection(struct slice name, struct slice value)
{
	for (size_t i = 0; i < COUNT(connection_names); i++) {
		if (slice_equal(name, slice_of(connection_names[i])))
			return true;
	}
	return slice_equal(name, SLICE("te")) && !slice_equal_folded(value, SLICE("trailers"));
}

static void
add_line(struct http2_block *block, struct slice name, struct slice value)
{
	buffer_append_slice(&block->text, name);
	buffer_append_slice(&block->text, SLICE(": "));
	buffer_append_slice(&block->text, value);
	buffer_append_slice(&block->text, CRLF);
}

/* HTTP/2 may split Cookie into many fields, where HTTP/1 allows only one. */
static void
add_cookie(struct http2_block *block, struct slice value)
{
	if (buffer_length(&block->cookies) > 0 && value.length > 0)
		buffer_append_slice(&block->cookies, SLICE("; "));
	buffer_append_slice(&block->cookies, value);
}

/* Counts a field of this size, and returns whether the block is still sound with it. */
static bool
admit(struct http2_block *block, size_t size, struct slice value)
{
	block->size += size;
	if (block->size > HTTP_HEAD_MAX)
		note_fault(block, 431, "the head or trailers exceed 64 KiB");
	else if (!syntax_all(value, SYNTAX_TEXT))
		note_fault(block, 400, "a field's value holds a control character");
	return block->fault.reason == NULL;
}

void
http2_block_add(struct http2_block *block, struct slice name, struct slice value)
{
	const bool pseudo = syntax_starts_with(name, SLICE(":"));

	if (slice_equal(name, SLICE("content-type")))
		block->grpc = grpc_is_content_type(syntax_trim(value));
	if (!admit(block, name.length + value.length + LINE_OVERHEAD, value))
		return;
	if (pseudo)
		add_pseudo(block, find_pseudo(name), value);
	else if (!is_lower_token(name))
		note_fault(block, 400, "a field's name is not a token in lower case");
	else if (is_for_connection(name, value))
		note_fault(block, 400, "HTTP/2 has no connection-specific fields");
	else if (slice_equal(name, SLICE("cookie")))
		add_cookie(block, syntax_trim(value));
	else
		add_line(block, name, value);
	block->regular |= !pseudo;
}

/* A line is left for the HTTP/1 parser to judge, as if it had come that way. */
void
http2_block_add_from_trunk(struct http2_block *block, struct slice name, struct slice value)
{
	const bool line = slice_equal(name, HTTP2_TRUNK_LINE);

	block->trunk = true;
	if (!line && !slice_equal(name, HTTP2_TRUNK_PHRASE)) {
		http2_block_add(block, name, value);
		return;
	}
	if (!admit(block, value.length + CRLF.length, value))
		return;
	if (!line) {
		add_pseudo(block, PSEUDO_PHRASE, value);
	} else if (value.length == 0) {
		note_fault(block, 400, "a field's line is empty");
	} else {
		buffer_append_slice(&block->text, value);
		buffer_append_slice(&block->text, CRLF);
		block->regular = true;
	}
}

void
http2_block_free(struct http2_block *block)
{
	buffer_free(&block->text);
	buffer_free(&block->cookies);
	*block = (struct http2_block){ 0 };
}

/* "allowed" has a bit for each pseudo-header that this kind of block may hold. */
static int
finish(struct http2_block *block, uint32_t allowed, struct http1_fault *fault)
{
	if (buffer_length(&block->cookies) > 0)
		add_line(block, SLICE("cookie"), buffer_slice(&block->cookies));
	if (buffer_append_slice(&block->text, CRLF) != 0 || block->cookies.failed)
		note_fault(block, 503, "out of memory");
	if ((block->present & ~allowed) != 0)
		note_fault(block, 400, "a pseudo-header is unknown, repeated or out of place");
	*fault = block->fault;
	return fault->reason == NULL ? 0 : -1;
}

static int
read_fields(struct http2_block *block, uint32_t allowed, struct http_head *head,
    struct http1_summary *summary, struct http1_fault *fault)
{
	http1_clear(head);
	head->minor = 1;
	head->keep_alive = true;
	head->http2 = true;
	head->grpc = block->grpc;
	if (finish(block, allowed, fault) != 0)
		return -1;
	const struct slice lines = slice_after(buffer_slice(&block->text), block->lines);
	if (http1_fields(lines, head, summary, fault) != 0)
		return -1;
	if (summary->length_count > 1)
		return http1_refuse(fault, 400, "Content-Length is repeated");
	return 0;
}

static struct slice
pseudo_value(const struct http2_block *block, enum http2_pseudo which)
{
	return (struct slice){ buffer_slice(&block->text).data + block->pseudo[which].start,
		block->pseudo[which].length };
}

static int
read_target(const struct http2_block *block, struct http_head *head, struct http1_fault *fault)
{
	const struct slice scheme = pseudo_value(block, PSEUDO_SCHEME);
	const struct slice target = pseudo_value(block, PSEUDO_PATH);
	const bool asterisk =
	    slice_equal(target, SLICE("*")) && slice_equal(head->method, SLICE("OPTIONS"));
	struct slice rest = target;

	if (slice_equal_folded(scheme, SLICE("http")))
		head->scheme = SCHEME_HTTP;
	else if (slice_equal_folded(scheme, SLICE("https")))
		head->scheme = SCHEME_HTTPS;
	else
		return http1_refuse(fault, 400, ":scheme is not http or https");
	if (!asterisk &&
	    (!syntax_starts_with(target, SLICE("/")) || !syntax_all(target, SYNTAX_TARGET)))
		return http1_refuse(
		    fault, 400, ":path is not a path, or holds a blank or fragment");
	syntax_cut(&rest, '?', &head->path);
	head->query = slice_after(target, head->path.length);
	return 0;
}

static int
read_authority(const struct http2_block *block, const struct http1_summary *summary,
    struct http_head *head, struct http1_fault *fault)
{
	struct authority authority;

	head->authority = (block->present & BIT(PSEUDO_AUTHORITY)) != 0
	    ? pseudo_value(block, PSEUDO_AUTHORITY)
	    : summary->host;
	if (summary->host_count > 1)
		return http1_refuse(fault, 400, "Host is repeated");
	if (summary->host_count == 1 && !slice_equal_folded(summary->host, head->authority))
		return http1_refuse(fault, 400, "Host differs from :authority");
	if (authority_parse(head->authority, &authority) != 0)
		return http1_refuse(fault, 400, ":authority is not HOST or HOST:PORT");
	return 0;
}

static int
read_framing(bool ended, struct http_head *head, struct http1_fault *fault)
{
	if (ended && head->content_length > 0)
		return http1_refuse(fault, 400, "the body is shorter than its Content-Length");
	head->framing = ended || head->has_length ? FRAMING_LENGTH : FRAMING_CHUNKED;
	return 0;
}

/* HTTP/1 servers may insist on a length with these, even if it is 0. */
static bool
expects_body(struct slice method)
{
	return slice_equal(method, SLICE("POST")) || slice_equal(method, SLICE("PUT")) ||
	    slice_equal(method, SLICE("PATCH"));
}

int
http2_parse_request(
    struct http2_block *block, bool ended, struct http_head *head, struct http1_fault *fault)
{
	struct http1_summary summary;

	if (read_fields(block, ~OF_A_RESPONSE, head, &summary, fault) != 0)
		return -1;
	head->method = pseudo_value(block, PSEUDO_METHOD);
	if (head->method.length == 0 || !syntax_all(head->method, SYNTAX_TOKEN))
		return http1_refuse(fault, 400, ":method is not a token");
	if (slice_equal(head->method, SLICE("CONNECT")))
		return http1_refuse(fault, 501, "CONNECT is served only over HTTP/1.1");
	if (read_target(block, head, fault) != 0 ||
	    read_authority(block, &summary, head, fault) != 0 ||
	    read_framing(ended, head, fault) != 0)
		return -1;
	if (ended && !head->has_length && (block->trunk || !expects_body(head->method)))
		head->framing = FRAMING_NONE;
	return 0;
}

int
http2_parse_response(struct http2_block *block, bool ended, bool to_head_request,
    struct http_head *head, struct http1_fault *fault)
{
	struct http1_summary summary;
	uint64_t status;

	if (read_fields(block, OF_A_RESPONSE, head, &summary, fault) != 0)
		return -1;
	const struct slice code = pseudo_value(block, PSEUDO_STATUS);
	if (code.length != 3 || syntax_number(code, 999, &status) != 0 || status < 100)
		return http1_refuse(fault, 400, "the status is not a number from 100 to 999");
	if (status == 101 || (status < 200 && ended))
		return http1_refuse(fault, 400, "an interim response is out of place");
	head->status = (uint16_t)status;
	head->phrase = (block->present & BIT(PSEUDO_PHRASE)) != 0
	    ? pseudo_value(block, PSEUDO_PHRASE)
	    : slice_of(http_phrase(head->status));
	/* Only a trunk can carry an offer to upgrade, such as a 426 has. */
	if (summary.upgrading)
		head->upgrade = summary.upgrade;
	if (status < 200 || status == 204)
		http1_drop_length(head);
	if (status < 200 || status == 204 || status == 304 || to_head_request)
		return 0;
	if (read_framing(ended, head, fault) != 0)
		return -1;
	/* An empty body that has not ended may yet be followed by trailers. */
	if (!ended && head->content_length == 0)
		head->framing = FRAMING_CHUNKED;
	return 0;
}

int
http2_finish_trailers(struct http2_block *block, struct http1_fault *fault)
{
	return finish(block, 0, fault);
}
