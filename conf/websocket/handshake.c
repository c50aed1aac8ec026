/* The opening handshake (RFC 6455, 4). */
#include <sys/random.h>

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "conf/http/fields.h"
#include "conf/http/http1_internal.h"
#include "conf/websocket/websocket.h"

#define GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define KEY_LENGTH (WEBSOCKET_KEY_SIZE - 1)
#define UPGRADE "Upgrade: websocket\r\nConnection: Upgrade\r\n"

static struct slice
value_of(const struct http_head *head, struct slice name)
{
	const struct http_field *field = fields_find(head, name);

	return field != NULL ? field->value : SLICE("");
}

static bool
lists(struct slice list, struct slice wanted, bool (*equal)(struct slice, struct slice))
{
	struct slice item;

	for (bool more = true; more;) {
		more = syntax_cut(&list, ',', &item);
		if (equal(syntax_trim(item), wanted))
			return true;
	}
	return false;
}

static void
prove(const char *key, char proof[WEBSOCKET_PROOF_SIZE])
{
	uint8_t text[KEY_LENGTH + sizeof(GUID) - 1], digest[SHA_DIGEST_LENGTH] = { 0 };

	memcpy(text, key, KEY_LENGTH);
	memcpy(text + KEY_LENGTH, GUID, sizeof(text) - KEY_LENGTH);
	SHA1(text, sizeof(text), digest);
	EVP_EncodeBlock((uint8_t *)proof, digest, sizeof(digest));
}

bool
websocket_is_asked(const struct http_head *request)
{
	return lists(request->upgrade, SLICE("websocket"), slice_equal_folded);
}

bool
websocket_is_offered(const struct http_head *request, const char *protocol)
{
	for (size_t i = 0; i < request->field_count; i++) {
		if (slice_equal_folded(request->fields[i].name, SLICE("Sec-WebSocket-Protocol")) &&
		    lists(request->fields[i].value, slice_of(protocol), slice_equal))
			return true;
	}
	return false;
}

int
websocket_check(const struct http_head *request, struct http1_fault *fault)
{
	const struct slice key = value_of(request, SLICE("Sec-WebSocket-Key"));

	if (!websocket_is_asked(request))
		return http1_refuse(fault, 426, "this path takes a WebSocket");
	if (!slice_equal(request->method, SLICE("GET")) || request->minor == 0 ||
	    request->framing == FRAMING_CHUNKED || request->content_length > 0)
		return http1_refuse(
		    fault, 400, "a WebSocket opens with an HTTP/1.1 GET and no body");
	if (!slice_equal(value_of(request, SLICE("Sec-WebSocket-Version")), SLICE("13")))
		return http1_refuse(fault, 426, "Sec-WebSocket-Version must be 13");
	if (key.length != KEY_LENGTH || !slice_equal(slice_after(key, KEY_LENGTH - 2), SLICE("==")))
		return http1_refuse(fault, 400, "Sec-WebSocket-Key must be 16 bytes in base64");
	return 0;
}

void
websocket_agree(const struct http_head *request, const char *protocol, struct buffer *output)
{
	char proof[WEBSOCKET_PROOF_SIZE];

	prove(value_of(request, SLICE("Sec-WebSocket-Key")).data, proof);
	buffer_printf(output,
	    "HTTP/1.1 101 Switching Protocols\r\n" UPGRADE "Sec-WebSocket-Accept: %s\r\n", proof);
	if (websocket_is_offered(request, protocol))
		buffer_printf(output, "Sec-WebSocket-Protocol: %s\r\n", protocol);
	buffer_append_slice(output, CRLF);
}

int
websocket_ask(const char *authority, const char *target, const char *protocol,
    char key[WEBSOCKET_KEY_SIZE], struct buffer *output)
{
	uint8_t nonce[16];

	if (!syntax_all(slice_of(authority), SYNTAX_TARGET) ||
	    !syntax_all(slice_of(target), SYNTAX_TARGET))
		return -EINVAL;
	if (getrandom(nonce, sizeof(nonce), 0) != sizeof(nonce))
		return -EIO;
	EVP_EncodeBlock((uint8_t *)key, nonce, sizeof(nonce));
	return buffer_printf(output,
	    "GET %s HTTP/1.1\r\nHost: %s\r\n" UPGRADE "Sec-WebSocket-Version: 13\r\n"
	    "Sec-WebSocket-Key: %s\r\nSec-WebSocket-Protocol: %s\r\n\r\n",
	    target, authority, key, protocol);
}

bool
websocket_is_agreed(const struct http_head *response, const char *key)
{
	char proof[WEBSOCKET_PROOF_SIZE];

	prove(key, proof);
	return response->status == 101 && websocket_is_asked(response) &&
	    slice_equal(value_of(response, SLICE("Sec-WebSocket-Accept")), slice_of(proof));
}
