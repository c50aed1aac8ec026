/*
 * A non-blocking socket, with or without TLS, between two buffers.
 *
 * The wire reads into "in" while that has room, then calls its owner, who consumes what it can.
 * Bytes left there stop the reading: that is the backpressure. Writing never fails or blocks, so
 * a producer asks wire_congested() first. Only wire_read_now() calls the owner directly.
 */
#ifndef PROXY_WORKER_WIRE_H
#define PROXY_WORKER_WIRE_H

#include <event2/event.h>
#include <event2/event_struct.h>
#include <openssl/ssl.h>

#include "privsep/buffer.h"
#include "proxy/worker/share.h"
#include "proxy/worker/task.h"

struct wire;

struct wire_ops {
	/* There may be input, an end, an error, a finished handshake or room to write. */
	void (*ready)(struct wire *wire);
	/* Some time after closing: the owner frees itself. */
	void (*release)(struct wire *wire);
};

/* What only a wire under TLS needs. */
struct wire_records {
	struct buffer early;  /* read before TLS began, and yet to be opened */
	struct buffer staged; /* plaintext that is yet to be sealed */
};

struct wire {
	const struct wire_ops *ops;
	struct task task;
	struct meter meter; /* opened by the owner; the wire waits on it, and closes it */
	SSL *tls;
	struct wire_records *records; /* whenever there is "tls" */
	struct event readable;        /* while there is a socket */
	struct event *writable;       /* NULL until a write has had to wait */
	struct buffer in, out;
	uint64_t active;           /* when a byte last moved */
	const char *error;         /* the input ended badly, for this reason; "in" is still good */
	struct lingerer *lingerer; /* while it is closed, but its socket is not */
	int fd;

	bool ended : 1;        /* the input ended well, after what "in" holds */
	bool write_failed : 1; /* output is being thrown away */
	bool handshaking : 1;
	bool needs_notify : 1; /* set by the owner: only close_notify ends TLS input well */

	/* The wire's own. */
	bool to_pod : 1, held : 1, rationed : 1;
	bool reading : 1, blocked : 1;
	bool wake : 1, wake_when_flushed : 1;
	bool shutting : 1, shut : 1, closed : 1, breaking : 1;
	bool may_receive : 1, socket_ended : 1, tls_backlog : 1, tls_failed : 1;
};

/* Until wire_open() there is no socket, but the wire can be woken and closed. */
void wire_init(struct wire *wire, const struct wire_ops *ops);
/* Takes fd, even on failure. A socket to a pod keeps the abort convention of privsep/pod.h. */
int wire_open(struct wire *wire, int fd, bool to_pod);
/* Takes tls, even on failure, and begins its handshake. What "in" holds is the start of it. */
int wire_start_tls(struct wire *wire, SSL *tls);

/* Leaves the socket unread, for an owner that has yet to choose between TLS and none. */
void wire_hold(struct wire *wire, bool held);

/* The buffer to append output to. */
struct buffer *wire_output(struct wire *wire);
/* The same as appending, but saves a copy of large pieces. */
void wire_write(struct wire *wire, struct slice data);
/* When these two answer that output is waiting, the owner is called once it has gone. */
bool wire_congested(struct wire *wire);
bool wire_flushed(struct wire *wire);
/* Ends the output, after what is queued. */
void wire_shutdown(struct wire *wire);
void wire_wake(struct wire *wire);
/* Reads once, whatever the pod's bandwidth, and calls the owner at once. */
void wire_read_now(struct wire *wire);
/* For share_init(). */
void wire_take_turn(struct meter *meter);
/* Fails a server's handshake that keeps others waiting for a ClientHello that is not whole. */
void wire_hurry_hello(struct wire *wire);
/* Asks the kernel now: has nothing at all arrived, not even an end? */
bool wire_is_quiet(const struct wire *wire);
/* After the input has ended, only this can notice that the other end has gone altogether. */
void wire_probe(struct wire *wire);

/* Ends the output, and waits a little for the other end so that it gets no reset. */
void wire_close(struct wire *wire);
/* Closes at once, as a failure. Queued output gets one try if "deliver" is set. */
void wire_abort(struct wire *wire, bool deliver);
/* Closes as a failure, once the other end has all that was written before it. */
void wire_break(struct wire *wire);
/* Gives up on closed wires that have waited long enough. Returns whether any are left. */
bool wire_tick(void);

#endif
