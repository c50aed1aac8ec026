/* A WebSocket to the director whose turn it is. Whatever fails here ends the command. */
#ifndef CONF_CLIENT_SOCKET_H
#define CONF_CLIENT_SOCKET_H

#include <curl/curl.h>

#include "conf/websocket/websocket.h"

struct client_socket {
	struct websocket messages;
	struct buffer input, output;
	CURL *transfer;
	int fd;
	uint64_t heard_ms;
	bool ended; /* after what "input" holds */
};

void socket_open(
    struct client_socket *socket, const char *target, const char *protocol, size_t message_max);
/* These do what they can without waiting. The first returns whether it read anything. */
bool socket_read(struct client_socket *socket);
void socket_write(struct client_socket *socket);
void socket_free(struct client_socket *socket);

#endif
