#include <stdio.h>
#include <stdlib.h>

#include "conf/http/http1.h"
#include "privsep/slice.h"
#include "proxy/protocol/opa.h"

#define NOT_HTTP "its reply is not HTTP"

int
opa_append_request(struct buffer *out, const char *host, const char *path, const json_t *input)
{
	char *text = json_dumps(input, JSON_COMPACT);

	if (text == NULL)
		return -ENOMEM;
	const int error = buffer_printf(out,
	    "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n"
	    "Content-Length: %zu\r\n\r\n{\"input\":%s}",
	    path, host, strlen(text) + strlen("{\"input\":}"), text);

	free(text);
	return error;
}

static enum opa_outcome
fail(struct opa_reply *reply, const char *fault)
{
	snprintf(reply->fault, sizeof(reply->fault), "%s", fault);
	return OPA_FAILED;
}

static enum opa_outcome
read_result(uint16_t status, struct slice body, struct opa_reply *reply)
{
	json_t *root = json_loadb(body.data, body.length, JSON_REJECT_DUPLICATES, NULL);
	const json_t *result = json_object_get(root, "result");
	enum opa_outcome outcome = OPA_FAILED;

	if (status != 200)
		snprintf(reply->fault, sizeof(reply->fault), "it answered %u", status);
	else if (json_is_boolean(result))
		outcome = json_is_true(result) ? OPA_ALLOWED : OPA_DENIED;
	else if (json_is_object(root) && result == NULL)
		fail(reply, "its decision is undefined; has it loaded the bundle?");
	else
		fail(reply, "its result is neither true nor false");
	json_decref(root);
	return outcome;
}

/* Leaves in "input" what follows the body. */
static enum http1_step
read_body(const struct http_head *head, struct slice *input, struct buffer *body)
{
	struct http1_body reader;
	struct http1_fault fault;
	enum http1_step step;
	size_t used;

	http1_body_start(&reader, head);
	do {
		struct slice piece;

		step = http1_body_next(&reader, *input, &used, &piece, &fault);
		if (step == HTTP1_DATA)
			buffer_append_slice(body, piece);
		*input = slice_after(*input, step == HTTP1_FAULT ? 0 : used);
	} while (step == HTTP1_DATA || (step == HTTP1_MORE && used > 0));
	return body->failed ? HTTP1_FAULT : step;
}

static enum opa_outcome
read_reply(struct slice input, bool ended, struct opa_reply *reply)
{
	static struct http_field fields[HTTP_FIELDS_MAX];
	struct http_head head = { .fields = fields };
	struct buffer body = { 0 };
	struct http1_fault fault;
	uint32_t scanned = 0;
	const int32_t length = http1_head_length(input, &scanned, &fault);
	enum opa_outcome outcome = OPA_MORE;

	if (length == 0)
		return OPA_MORE;
	if (length < 0 ||
	    http1_parse_response(
	        (struct slice){ input.data, (size_t)length }, false, &head, &fault))
		return fail(reply, NOT_HTTP);
	input = slice_after(input, (size_t)length);
	const enum http1_step step = read_body(&head, &input, &body);

	reply->reusable = step == HTTP1_END && head.keep_alive && head.status >= 200 &&
	    input.length == 0 && !ended;
	if (step == HTTP1_FAULT)
		outcome = fail(reply, NOT_HTTP);
	else if (step == HTTP1_END || (ended && head.framing == FRAMING_CLOSE))
		outcome = read_result(head.status, buffer_slice(&body), reply);
	buffer_free(&body);
	return outcome;
}

enum opa_outcome
opa_read_reply(struct slice input, bool ended, struct opa_reply *reply)
{
	*reply = (struct opa_reply){ 0 };
	if (input.length > OPA_REPLY_MAX)
		return fail(reply, "its reply is larger than 16 KiB");
	const enum opa_outcome outcome = read_reply(input, ended, reply);

	return outcome == OPA_MORE && ended ? fail(reply, "it closed the connection") : outcome;
}
