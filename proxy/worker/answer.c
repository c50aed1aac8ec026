#include "proxy/worker/answer.h"
#include "privsep/slice.h"
#include "privsep/text.h"
#include "proxy/protocol/grpc.h"

void
answer_add_member(struct buffer *body, const char *key, const char *value)
{
	if (value == NULL || value[0] == '\0')
		return;
	buffer_printf(body, "%c\"%s\":", buffer_length(body) == 0 ? '{' : ',', key);
	text_append_json(body, slice_of(value));
}

static void
send_json(const struct exchange *exchange, uint16_t status, struct slice body)
{
	struct http_field type = { SLICE("Content-Type"), SLICE("application/json"), FIELD_OTHER };
	const struct http_head head = { .status = status,
		.phrase = slice_of(http_phrase(status)),
		.keep_alive = true,
		.framing = FRAMING_LENGTH,
		.has_length = true,
		.content_length = body.length,
		.fields = &type,
		.field_count = 1 };
	struct leg *front = exchange->front;

	front->ops->send_head(front, &head);
	if (!slice_equal(exchange->request.method, SLICE("HEAD")))
		front->ops->send_data(front, body);
}

/* A gRPC client shows only this: one head, which ends the stream and stands for the trailers. */
static void
send_grpc_status(const struct exchange *exchange, uint16_t status, const char *message)
{
	struct http_field fields[1 + GRPC_STATUS_FIELDS] = {
		{ SLICE("Content-Type"), SLICE("application/grpc"), FIELD_OTHER },
	};
	const struct http_head head = {
		.status = 200, .fields = fields, .field_count = COUNT(fields)
	};
	struct buffer storage = { 0 };

	grpc_status_fields(status, message, fields + 1, &storage);
	exchange->front->ops->send_head(exchange->front, &head);
	buffer_free(&storage);
}

void
answer_send(
    const struct exchange *exchange, uint16_t status, struct slice body, const char *message)
{
	if (exchange->request.grpc)
		send_grpc_status(exchange, status, message);
	else
		send_json(exchange, status, body);
}
