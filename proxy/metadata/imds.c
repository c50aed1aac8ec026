#include "proxy/metadata/imds.h"
#include "conf/http/fields.h"
#include "conf/http/http1.h"
#include "conf/http/syntax.h"
#include "proxy/metadata/token.h"
#include "proxy/metadata/tree.h"

#define TOKEN_PATH "/latest/api/token"
#define TOKEN_FIELD "X-aws-ec2-metadata-token"
#define SECONDS_FIELD TOKEN_FIELD "-ttl-seconds"

struct answer {
	uint16_t status;
	const char *allowed; /* the methods, with a 405 */
	uint64_t seconds;    /* that the token has left, or 0 */
	bool is_bytes, head_only;
	struct buffer body;
};

static void
refuse(struct answer *answer, uint16_t status, const char *why)
{
	answer->status = status;
	buffer_free(&answer->body);
	buffer_printf(&answer->body, "%s\n", why);
}

static void
issue_token(const struct imds_call *call, const struct http_head *head, struct answer *answer)
{
	const struct http_field *field = fields_find(head, SLICE(SECONDS_FIELD));
	uint64_t seconds = 0;

	if (!slice_equal(head->method, SLICE("PUT"))) {
		answer->allowed = "PUT";
		refuse(answer, 405, "ask for a token with PUT");
	} else if (fields_find(head, SLICE("X-Forwarded-For")) != NULL ||
	    fields_find(head, SLICE("Forwarded")) != NULL) {
		/* A proxy in the guest would be fetching it for a stranger. */
		refuse(answer, 403, "a token is not given through a proxy");
	} else if (field == NULL ||
	    syntax_number(field->value, IMDS_TOKEN_SECONDS_MAX, &seconds) != 0 || seconds == 0) {
		refuse(answer, 400, SECONDS_FIELD " must be from 1 to 21600");
	} else if (token_issue(call->instance, call->now + seconds * 1000, &answer->body) != 0) {
		refuse(answer, 503, "out of memory");
	} else {
		answer->seconds = seconds;
	}
}

static void
read_tree(const struct imds_call *call, const struct http_head *head, struct answer *answer)
{
	const struct http_field *field = fields_find(head, SLICE(TOKEN_FIELD));
	const uint64_t expiry = field != NULL ? token_expiry(call->instance, field->value) : 0;

	if (expiry <= call->now) {
		refuse(answer, 401, TOKEN_FIELD " needs a live token, from PUT " TOKEN_PATH);
		return;
	}
	answer->seconds = (expiry - call->now + 999) / 1000;
	if (!answer->head_only && !slice_equal(head->method, SLICE("GET"))) {
		answer->allowed = "GET, HEAD";
		refuse(answer, 405, "metadata can only be read");
		return;
	}
	const enum tree_kind kind =
	    tree_read(call->network, call->instance, head->path, &answer->body);
	answer->is_bytes = kind == TREE_BYTES;
	if (kind == TREE_MISSING)
		refuse(answer, 404, "no such metadata");
}

static void
route(const struct imds_call *call, struct slice bytes, struct answer *answer)
{
	static struct http_field fields[HTTP_FIELDS_MAX];
	struct http_head head = { .fields = fields };
	struct http1_fault fault = { 0 };

	if (http1_parse_request(bytes, &head, &fault) != 0) {
		refuse(answer, fault.status, fault.reason);
		return;
	}
	answer->head_only = slice_equal(head.method, SLICE("HEAD"));
	if (call->throttled)
		refuse(answer, 429, "too many requests from this port");
	else if (slice_equal(head.path, SLICE(TOKEN_PATH)))
		issue_token(call, &head, answer);
	else
		read_tree(call, &head, answer);
}

static void
write_answer(const struct answer *answer, struct buffer *response)
{
	buffer_printf(response,
	    "HTTP/1.1 %u %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
	    "Cache-Control: no-store\r\nConnection: close\r\n",
	    answer->status, http_phrase(answer->status),
	    answer->is_bytes ? "application/octet-stream" : "text/plain",
	    buffer_length(&answer->body));
	if (answer->allowed != NULL)
		buffer_printf(response, "Allow: %s\r\n", answer->allowed);
	if (answer->seconds != 0)
		buffer_printf(response, SECONDS_FIELD ": %ju\r\n", (uintmax_t)answer->seconds);
	if (answer->status == 429)
		buffer_printf(response, "Retry-After: 1\r\n");
	buffer_printf(response, "\r\n");
	if (!answer->head_only)
		buffer_append_slice(response, buffer_slice(&answer->body));
}

uint16_t
imds_answer(struct imds_call *call, struct slice input, struct buffer *response)
{
	struct answer answer = { .status = 200 };
	struct http1_fault fault = { 0 };

	if (input.length > IMDS_HEAD_MAX)
		input.length = IMDS_HEAD_MAX;
	const int32_t length = http1_head_length(input, &call->scanned, &fault);
	if (length > 0)
		route(call, (struct slice){ input.data, (size_t)length }, &answer);
	else if (length < 0)
		refuse(&answer, fault.status, fault.reason);
	else if (input.length == IMDS_HEAD_MAX)
		refuse(&answer, 431, "the request's head is over 8 KiB");
	else
		return 0;
	if (answer.body.failed)
		refuse(&answer, 503, "out of memory");
	write_answer(&answer, response);
	buffer_free(&answer.body);
	return answer.status;
}
