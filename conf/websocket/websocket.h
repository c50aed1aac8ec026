/* WebSocket (RFC 6455) for either end, between two buffers. It does no I/O. */
#ifndef CONF_WEBSOCKET_WEBSOCKET_H
#define CONF_WEBSOCKET_WEBSOCKET_H

#include "conf/http/http1.h"
#include "privsep/buffer.h"

#define WEBSOCKET_KEY_SIZE 25
#define WEBSOCKET_PROOF_SIZE 29

enum websocket_code {
	CLOSE_NORMAL = 1000,
	CLOSE_GOING_AWAY = 1001,
	CLOSE_UNSUPPORTED = 1003,
	CLOSE_POLICY = 1008,
	CLOSE_TOO_BIG = 1009,
	CLOSE_INTERNAL = 1011,
	CLOSE_TRY_LATER = 1013,
};

struct websocket {
	size_t message_max;  /* the owner may change it */
	uint64_t frames_max; /* and this: in all, or 0 for any number */
	uint16_t code;       /* once it has ended: the other end's, or 0 */
	char reason[124];

	struct wslay_event_context *context;
	struct buffer *input, *output;
	struct buffer partial; /* the message that is arriving */
	struct buffer whole;   /* those that have, each after a struct of its kind and length */
	size_t given;          /* of "whole", to the owner */
	uint64_t frames;
	bool may_read, in_control, too_big, ended;
};

struct websocket_message {
	bool is_text;
	struct slice bytes; /* until the next websocket_receive() */
};

/* socket.c */

/* It borrows the buffers, and must not be moved afterwards. */
int websocket_open(struct websocket *socket, bool is_server, struct buffer *input,
    struct buffer *output, size_t message_max);
/*
 * Gives the next message, -EAGAIN, or -EPIPE once either end has closed. It answers pings, and
 * closes on a message that is malformed or too large.
 */
int websocket_receive(struct websocket *socket, struct websocket_message *message);
void websocket_send(struct websocket *socket, bool is_text, struct slice bytes);
void websocket_ping(struct websocket *socket);
/* The reason is ASCII, and is cut to fit. Nothing is sent or received afterwards. */
void websocket_close(struct websocket *socket, uint16_t code, const char *reason);
size_t websocket_held(const struct websocket *socket);
void websocket_free(struct websocket *socket);

/* handshake.c */

bool websocket_is_asked(const struct http_head *request);
bool websocket_is_offered(const struct http_head *request, const char *protocol);
/* Returns 0, or -1 with a fault. */
int websocket_check(const struct http_head *request, struct http1_fault *fault);
/* Appends the answer to a request that has been checked. It names the protocol if offered. */
void websocket_agree(const struct http_head *request, const char *protocol, struct buffer *output);
/* The client's side. The first fills the key, which the second takes. */
int websocket_ask(const char *authority, const char *target, const char *protocol,
    char key[WEBSOCKET_KEY_SIZE], struct buffer *output);
bool websocket_is_agreed(const struct http_head *response, const char *key);

#endif
