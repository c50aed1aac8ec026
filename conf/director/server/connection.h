/*
 * A client's TLS connection, between two buffers. A protocol consumes one and fills the other.
 * Only the loop calls a protocol, and no call here but connection_drop() frees a connection.
 */
#ifndef CONF_DIRECTOR_SERVER_CONNECTION_H
#define CONF_DIRECTOR_SERVER_CONNECTION_H

#include <sys/queue.h>

#include <event2/event.h>
#include <openssl/ssl.h>

#include "conf/websocket/websocket.h"

struct connection;

struct protocol {
	/* There may be input. Not called while much output waits. With more, it wakes itself. */
	void (*advance)(struct connection *connection);
	/* The time given to connection_expect() has come. */
	void (*expire)(struct connection *connection);
	/* Frees the state. */
	void (*release)(struct connection *connection);
};

enum connection_phase {
	PHASE_HANDSHAKE,
	PHASE_OPEN,
	PHASE_FINISHING, /* the last output is being written */
	PHASE_LINGERING, /* input is thrown away, so that the client gets no reset */
};

struct connection {
	const struct protocol *protocol;
	void *state;
	struct buffer input, output;
	struct buffer body;      /* of a request, as it arrives */
	struct websocket socket; /* after an upgrade */
	uint32_t subscriptions;
	struct address peer;
	uint64_t heard_ms, wrote_ms, pinged_ms;

	/* account.c's */
	struct account *account;
	TAILQ_ENTRY(connection) in_account, in_line;
	bool waits, has_turn;

	TAILQ_ENTRY(connection) entry;
	enum connection_phase phase;
	int fd;
	SSL *tls;
	struct event *reader, *writer, *waker, *deadline;
	bool ended, wants_room;
};

/* Takes both, even on failure. */
void connection_accept(int fd, SSL *tls, const struct address *peer);
/* Releases the protocol that it had. */
void connection_speak(struct connection *connection, const struct protocol *protocol, void *state);
/* Has the loop advance the protocol and write the output, in its next turn. */
void connection_wake(struct connection *connection);
void connection_expect(struct connection *connection, uint64_t wait_ms);
bool connection_is_congested(const struct connection *connection);
/* Closes once the output is written. The protocol is only released after this. */
void connection_finish(struct connection *connection);
/* Not from within its own protocol. */
void connection_drop(struct connection *connection);
void connections_stop(void);

/* upgrade.c */

/* Answers a request that websocket_check() has passed. On failure the connection is finishing. */
bool connection_upgrade(struct connection *connection, const struct http_head *request,
    const char *subprotocol, size_t message_max);
/* As websocket_receive(), but it finishes the connection at the end. */
bool connection_receive(struct connection *connection, struct websocket_message *message);
/* Pings when it is time. Returns false, having finished it, if the client has long been silent. */
bool connection_keep_alive(struct connection *connection);
void connection_goodbye(struct connection *connection, uint16_t code, const char *reason);

#endif
