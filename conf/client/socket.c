/* libcurl makes the connection, so that it is verified and proxied as every other call is. */
#include <poll.h>

#include "conf/client/client.h"
#include "conf/client/socket.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define READ_SIZE 16384
#define ANSWER_MS 60000
#define REFUSAL_MAX 65536

bool
socket_read(struct client_socket *socket)
{
	char bytes[READ_SIZE];
	size_t count = 0;
	const CURLcode result = socket->ended
	    ? CURLE_AGAIN
	    : curl_easy_recv(socket->transfer, bytes, sizeof(bytes), &count);

	if (result == CURLE_AGAIN)
		return false;
	socket->ended =
	    result != CURLE_OK || count == 0 || buffer_append(&socket->input, bytes, count) != 0;
	socket->heard_ms = clock_ms();
	return true;
}

/* After a failure, reading shows what became of the connection. */
void
socket_write(struct client_socket *socket)
{
	while (buffer_length(&socket->output) > 0) {
		const struct slice bytes = buffer_slice(&socket->output);
		size_t count = 0;
		const CURLcode result =
		    curl_easy_send(socket->transfer, bytes.data, bytes.length, &count);

		if (result == CURLE_AGAIN)
			return;
		buffer_consume(&socket->output, result == CURLE_OK ? count : bytes.length);
	}
}

static void
await_more(struct client_socket *socket)
{
	socket_write(socket);
	struct pollfd entry = { socket->fd,
		buffer_length(&socket->output) > 0 ? POLLIN | POLLOUT : POLLIN, 0 };

	if (socket->ended || (!socket_read(socket) && poll(&entry, 1, ANSWER_MS) == 0))
		log_fatal("no answer from %s", connection_url());
}

static _Noreturn void
explain_refusal(struct client_socket *socket, const struct http_head *head, size_t head_length)
{
	const uint16_t status = head->status;
	const size_t length = head->content_length < REFUSAL_MAX ? (size_t)head->content_length : 0;

	buffer_consume(&socket->input, head_length);
	while (buffer_length(&socket->input) < length)
		await_more(socket);
	const json_t *answer = json_loadb(buffer_slice(&socket->input).data, length, 0, NULL);
	const char *why =
	    document_text(json_array_get(json_object_get(answer, "errors"), 0), "message");

	if (why[0] != '\0')
		log_fatal("%s", why);
	log_fatal("%s gives HTTP status %u, and no WebSocket", connection_url(), status);
}

static void
connect_socket(struct client_socket *socket)
{
	CURLcode result = CURLE_COULDNT_CONNECT;
	curl_socket_t fd = -1;

	for (size_t i = 0; i < connection_count() && result != CURLE_OK; i++) {
		if (i > 0)
			connection_rotate();
		curl_easy_cleanup(socket->transfer);
		socket->transfer = connection_open("/");
		curl_easy_setopt(socket->transfer, CURLOPT_CONNECT_ONLY, 1L);
		result = curl_easy_perform(socket->transfer);
	}
	if (result != CURLE_OK ||
	    (result = curl_easy_getinfo(socket->transfer, CURLINFO_ACTIVESOCKET, &fd)) != CURLE_OK)
		log_fatal("no answer from %s: %s", connection_url(), curl_easy_strerror(result));
	socket->fd = fd;
}

static void
ask(struct client_socket *socket, const char *target, const char *protocol, char *key)
{
	const char *host = connection_url() + strlen("https://");
	const int length = (int)strcspn(host, "/");
	struct buffer authority = { 0 }, path = { 0 };

	if (buffer_printf(&authority, "%.*s", length, host) != 0 ||
	    buffer_printf(&path, "%s%s", host + length, target) != 0 ||
	    websocket_ask(buffer_slice(&authority).data, buffer_slice(&path).data, protocol, key,
	        &socket->output) != 0)
		log_fatal("cannot ask %s for a WebSocket", connection_url());
	buffer_free(&authority);
	buffer_free(&path);
}

void
socket_open(
    struct client_socket *socket, const char *target, const char *protocol, size_t message_max)
{
	static struct http_field fields[HTTP_FIELDS_MAX];
	struct http_head head = { .fields = fields };
	char key[WEBSOCKET_KEY_SIZE];
	struct http1_fault fault;
	uint32_t scanned = 0;
	int32_t length;

	*socket = (struct client_socket){ .fd = -1 };
	connect_socket(socket);
	ask(socket, target, protocol, key);
	while ((length = http1_head_length(buffer_slice(&socket->input), &scanned, &fault)) == 0)
		await_more(socket);
	if (length < 0 ||
	    http1_parse_response(
	        (struct slice){ buffer_slice(&socket->input).data, (size_t)length }, false, &head,
	        &fault) != 0)
		log_fatal("%s is not a director: %s", connection_url(), fault.reason);
	if (!websocket_is_agreed(&head, key))
		explain_refusal(socket, &head, (size_t)length);
	buffer_consume(&socket->input, (size_t)length);
	if (websocket_open(
	        &socket->messages, false, &socket->input, &socket->output, message_max) != 0)
		log_fatal("out of memory");
}

void
socket_free(struct client_socket *socket)
{
	socket_write(socket);
	websocket_free(&socket->messages);
	buffer_free(&socket->input);
	buffer_free(&socket->output);
	curl_easy_cleanup(socket->transfer);
}
