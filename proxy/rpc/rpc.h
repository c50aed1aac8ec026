/*
 * A gRPC client on a connected descriptor: HTTP/2, with many calls at once, each a stream of
 * protobuf messages in both directions. It neither connects nor retries; its owner does.
 *
 * Owners embed a connection and their calls, and find themselves with CONTAINER_OF. Zeroed, both
 * are closed. No function here calls back before it returns. A callback may start, cancel and free
 * any call, and may close and reopen the connection, but must not free it.
 */
#ifndef PROXY_RPC_RPC_H
#define PROXY_RPC_RPC_H

#include <sys/queue.h>

#include <event2/event.h>
#include <protobuf-c/protobuf-c.h>

#include "privsep/buffer.h"
#include "privsep/hash.h"

#define RPC_GREETING_S 10                /* for the server to show that it speaks HTTP/2 */
#define RPC_QUEUE_MAX ((size_t)16 << 20) /* bytes of one call that the server has not taken */
#define RPC_REASON_SIZE 160

struct rpc_call;

struct rpc_method {
	const char *path; /* "/package.Service/Method" */
	const ProtobufCMessageDescriptor *reply;
	size_t reply_max; /* a longer message ends the call, as does one that cannot be decoded */
	/* The message is wiped and freed on return. */
	void (*received)(struct rpc_call *call, const ProtobufCMessage *reply);
	/*
	 * The call is closed by now. The reason is in words: "PERMISSION_DENIED: no such caller".
	 */
	void (*ended)(struct rpc_call *call, const char *reason);
};

struct rpc_call {
	struct rpc_connection *connection; /* NULL while closed */
	const struct rpc_method *method;
	TAILQ_ENTRY(rpc_call) entry;
	struct buffer input, output;
	int32_t stream;
	bool has_news;  /* it is on the connection's list */
	bool finishing; /* nothing follows "output" */
	bool is_grpc;   /* by the reply's Content-Type */
	bool over;      /* nothing follows "input" */
	int32_t http_status, status;
	char detail[RPC_REASON_SIZE];
};

/* The owner's TLS. These answer as send(2) and recv(2) do. */
struct rpc_cipher {
	ssize_t (*send)(const void *data, size_t length);
	ssize_t (*receive)(void *data, size_t room);
};

struct rpc_connection {
	struct nghttp2_session *session; /* NULL while closed */
	int fd;
	const struct rpc_cipher *cipher; /* NULL for cleartext */
	const char *authority;
	struct event *readable, *writable, *deadline;
	struct hash calls; /* by stream */
	TAILQ_HEAD(, rpc_call) news;
	/*
	 * The connection failed. It and all its calls are closed, and their "ended" is not called.
	 */
	void (*lost)(struct rpc_connection *connection, const char *reason);
};

/* Takes fd, a stream socket, even on failure, and first closes the connection if it was open. */
int rpc_open(struct rpc_connection *connection, struct event_base *base, int fd,
    void (*lost)(struct rpc_connection *connection, const char *reason));
/* Straight after rpc_open(), if the descriptor carries TLS. It borrows both. */
void rpc_secure(
    struct rpc_connection *connection, const struct rpc_cipher *cipher, const char *authority);
/* Closes every call too, and calls nothing back. */
void rpc_close(struct rpc_connection *connection);

/* First cancels the call if it was open. Gives -EPIPE on a closed connection. */
int rpc_start(
    struct rpc_connection *connection, struct rpc_call *call, const struct rpc_method *method);
/* Gives -EPIPE on a closed or finished call, and -ENOBUFS past RPC_QUEUE_MAX. */
int rpc_send(struct rpc_call *call, const ProtobufCMessage *message);
/* Tells the server that no more messages follow. Replies still arrive. */
void rpc_finish(struct rpc_call *call);
/* Closes the call, if it is open, and calls nothing back. */
void rpc_cancel(struct rpc_call *call);

static inline bool
rpc_is_open(const struct rpc_connection *connection)
{
	return connection->session != NULL;
}

static inline bool
rpc_call_is_open(const struct rpc_call *call)
{
	return call->connection != NULL;
}

#endif
