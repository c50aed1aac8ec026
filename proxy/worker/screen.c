#include "proxy/worker/screen.h"
#include "conf/http/fields.h"
#include "conf/http/syntax.h"
#include "proxy/child/child.h"
#include "proxy/protocol/grpc.h"

#define SILENCE_MS 50 /* after which a short tail is let go */

/* The legs copy what they are sent, so all screens share these. */
static struct buffer output;
static struct http_field masked_fields[HTTP_FIELDS_MAX];
static struct http_head masked_head;

static bool
is_idle(const struct screen *screen)
{
	return screen->body.mask.count == 0;
}

int
screen_add(struct screen *screen, struct secret *secret, const struct policy_credential *credential,
    const char *name)
{
	if (is_idle(screen))
		screen->credential = name;
	/* AWS is sent no secret but a session token, which is of no use alone. */
	screen->whole_only |= credential->kind != CREDENTIAL_AWS;
	return secret_add_to_mask(secret, credential, &screen->body.mask);
}

static bool
begins_with(struct slice text, struct slice prefix)
{
	return text.length >= prefix.length &&
	    slice_equal_folded((struct slice){ text.data, prefix.length }, prefix);
}

static bool
has_field(const struct http_head *head, struct slice name, struct slice prefix)
{
	for (size_t i = 0; i < head->field_count; i++) {
		if (slice_equal_folded(head->fields[i].name, name) &&
		    begins_with(head->fields[i].value, prefix))
			return true;
	}
	return false;
}

static bool
is_grpc(const struct http_head *head)
{
	const struct http_field *type = fields_find(head, SLICE("Content-Type"));

	return type != NULL && grpc_is_content_type(type->value);
}

void
screen_begin(struct screen *screen, struct exchange *exchange)
{
	struct http_head *request = &exchange->request;

	screen->exchange = exchange;
	if (is_idle(screen))
		return;
	fields_set(request, SLICE("Accept-Encoding"), SLICE("identity"));
	if (is_grpc(request))
		fields_set(request, SLICE("grpc-accept-encoding"), SLICE("identity"));
	fields_drop(request, SLICE("Sec-WebSocket-Extensions"));
	/* Other units are left alone: some APIs count rows with them. */
	if (screen->whole_only && has_field(request, SLICE("Range"), SLICE("bytes"))) {
		fields_drop(request, SLICE("Range"));
		fields_drop(request, SLICE("If-Range"));
	}
}

static bool
is_compressed(const struct http_head *response)
{
	struct slice coding;

	for (size_t i = 0; i < response->field_count; i++) {
		struct slice list = response->fields[i].value;

		if (!slice_equal_folded(response->fields[i].name, SLICE("Content-Encoding")))
			continue;
		while (list.length > 0) {
			syntax_cut(&list, ',', &coding);
			coding = syntax_trim(coding);
			/* S3 keeps the second with an object that was uploaded in chunks. */
			if (coding.length > 0 && !slice_equal_folded(coding, SLICE("identity")) &&
			    !slice_equal_folded(coding, SLICE("aws-chunked")))
				return true;
		}
	}
	return false;
}

static const char *
find_fault(const struct screen *screen, const struct http_head *response)
{
	if (response->status == 101 &&
	    fields_find(response, SLICE("Sec-WebSocket-Extensions")) != NULL)
		return "the server chose a WebSocket extension";
	if (response->framing == FRAMING_NONE ||
	    (response->has_length && response->content_length == 0))
		return NULL;
	if (is_compressed(response))
		return "the server compressed it";
	if (screen->whole_only && response->status == 206 &&
	    (has_field(response, SLICE("Content-Range"), SLICE("bytes")) ||
	        has_field(response, SLICE("Content-Type"), SLICE("multipart/byteranges"))))
		return "it is a range of bytes";
	return NULL;
}

/* Returns whether the exchange goes on. */
static bool
check(const struct screen *screen, const char *fault)
{
	if (fault != NULL)
		exchange_fail(screen->exchange, 502,
		    "the response cannot be searched for the secret of credential \"%s\": %s; "
		    "\"mask: false\" lets it pass",
		    screen->credential, fault);
	else if (output.failed)
		exchange_fail(screen->exchange, 503, "out of memory");
	return !screen->exchange->over;
}

static void
mask_slice(const struct screen *screen, struct slice *text, char **room)
{
	mask_text(&screen->body.mask, *text, *room);
	text->data = *room;
	*room += text->length;
}

/* Returns NULL if it has ended the exchange. */
static struct http_head *
mask_fields(const struct screen *screen, const struct http_head *head)
{
	size_t length = head->phrase.length + head->upgrade.length;

	for (size_t i = 0; i < head->field_count; i++)
		length += head->fields[i].name.length + head->fields[i].value.length;
	buffer_free(&output);
	char *room = buffer_reserve(&output, length + 1);
	if (!check(screen, head->field_count > HTTP_FIELDS_MAX ? "it has too many fields" : NULL))
		return NULL;
	masked_head = *head;
	masked_head.fields = masked_fields;
	mask_slice(screen, &masked_head.phrase, &room);
	mask_slice(screen, &masked_head.upgrade, &room);
	for (size_t i = 0; i < head->field_count; i++) {
		masked_fields[i] = head->fields[i];
		mask_slice(screen, &masked_fields[i].name, &room);
		mask_slice(screen, &masked_fields[i].value, &room);
	}
	return &masked_head;
}

const struct http_head *
screen_head(struct screen *screen, const struct http_head *response)
{
	if (is_idle(screen))
		return response;
	struct http_head *head = mask_fields(screen, response);
	if (head == NULL || !check(screen, find_fault(screen, response)))
		return NULL;
	if (response->status == 101 && slice_equal_folded(response->upgrade, SLICE("websocket")))
		screen->body.framing = MASK_WEBSOCKET;
	else if (response->status == 200 && is_grpc(response))
		screen->body.framing = MASK_GRPC;
	if (screen->whole_only && has_field(head, SLICE("Accept-Ranges"), SLICE("bytes")))
		fields_drop(head, SLICE("Accept-Ranges"));
	return head;
}

/* Sends what a function of mask_body gives up. */
static void
flush(struct screen *screen, void (*give_up)(struct mask_body *body, struct buffer *out))
{
	struct leg *front = screen->exchange->front;

	buffer_free(&output);
	give_up(&screen->body, &output);
	if (check(screen, NULL) && buffer_length(&output) > 0)
		front->ops->send_data(front, buffer_slice(&output));
}

static void
on_silence(evutil_socket_t fd, short events, void *argument)
{
	struct screen *screen = argument;

	task_update_clock();
	if (!screen->exchange->over && !screen->exchange->response_ended)
		flush(screen, mask_body_release);
}

struct slice
screen_data(struct screen *screen, struct slice data)
{
	if (is_idle(screen))
		return data;
	buffer_free(&output);
	if (!check(screen, mask_body_feed(&screen->body, data, &output)))
		return SLICE("");
	if (mask_can_release(&screen->body.mask)) {
		if (screen->silence == NULL)
			screen->silence = child_timer(on_silence, screen);
		child_timer_set(screen->silence, SILENCE_MS);
	}
	return buffer_slice(&output);
}

const struct http_head *
screen_end(struct screen *screen, const struct http_head *trailers)
{
	if (is_idle(screen))
		return trailers;
	flush(screen, mask_body_end);
	return trailers != NULL && !screen->exchange->over ? mask_fields(screen, trailers) : NULL;
}

void
screen_free(struct screen *screen)
{
	if (screen->silence != NULL)
		event_free(screen->silence);
	mask_body_free(&screen->body);
}
