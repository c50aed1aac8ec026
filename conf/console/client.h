/* The WebSocket between a client and a director: see nova-console(7). */
#ifndef CONF_CONSOLE_CLIENT_H
#define CONF_CONSOLE_CLIENT_H

#define CONSOLE_PATH "/console"
#define CONSOLE_SUBPROTOCOL "nova-console.v1"
#define CONSOLE_MESSAGE_MAX 65537

/* The first byte of a binary message. */
enum console_stream {
	STREAM_INPUT,
	STREAM_OUTPUT,
	STREAM_ERRORS,
};

#endif
