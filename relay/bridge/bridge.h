/*
 * Carries a launch channel, and the descriptors passed on it, over one byte stream: the trunk.
 *
 * nova-vmm holds the host's end and the guest's init the other. A passed descriptor becomes a
 * stream with a window of its own, and the far end passes on a new one of the same kind. The host
 * believes nothing: it names every stream, and takes from the guest only the three answers of a
 * command, once each. Any breach ends the bridge.
 */
#ifndef RELAY_BRIDGE_BRIDGE_H
#define RELAY_BRIDGE_BRIDGE_H

#include <poll.h>
#include <sys/types.h>

#include "privsep/channel.h"

#define BRIDGE_STREAMS_MAX 2048
#define BRIDGE_SOCKETS_MAX 1024 /* the rest is kept for commands and their streams */
#define BRIDGE_POLL_MAX (1 + BRIDGE_STREAMS_MAX)
#define BRIDGE_WINDOW 131072 /* bytes of one stream that may be on their way */

enum frame_type {
	FRAME_MESSAGE = 1, /* on a channel; with a kind, "value" is the descriptor's stream */
	FRAME_SEALED,      /* more bytes of the sealed file that the next message passes */
	FRAME_DATA,
	FRAME_CREDIT, /* "value" more bytes have been delivered */
	FRAME_END,    /* no more data; with a "value", because of an abort */
	FRAME_STOP,   /* nobody is left to deliver to */
	FRAME_CLOCK,  /* the guest asks; the host's "value" is nanoseconds since 1970 */
};

enum stream_kind {
	KIND_NONE,
	KIND_CHANNEL,
	KIND_INPUT,  /* a pipe that the app reads */
	KIND_OUTPUT, /* a pipe that it writes */
	KIND_SOCKET,
	KIND_TERMINAL, /* a master in the guest, a socket on the host; its channel's id plus 1 */
	/* These need no stream. */
	KIND_NULL,
	KIND_SEALED,
	KIND_AGAIN, /* the output pipe of the message before */
};

/* Both ends run on one machine, so this is in its byte order. "length" bytes follow. */
struct frame {
	uint16_t type, kind;
	uint32_t length;
	uint64_t id, value;
};

struct bridge {
	/* The owner sets these, and zeroes the rest. */
	bool is_guest;
	/* Optional. Sees each message of the first channel, and returns true to keep it back. */
	bool (*intercept)(struct message *message);
	/* In the guest, optional. The same for each that arrives there from the host. */
	bool (*divert)(struct message *message);
	/* In the guest, the answer to bridge_ask_clock(). */
	void (*on_clock)(uint64_t nanoseconds);
	bool lingers; /* in the guest, at any time: the pod's own status is not to go yet */

	int trunk;
	int error; /* once not 0, the bridge has ended: -EPIPE if the trunk did */
	struct buffer received, unsent, sealed;
	LIST_HEAD(, stream) streams;
	uint32_t stream_count;
	uint64_t last_id;
	uint64_t moved_at;    /* when a stream last made progress */
	struct stream *first; /* the pod's own channel, or NULL once it has ended */
	bool started, exited; /* what the guest says of the pod's own command */
	int peephole[2];      /* a pipe through which the host looks at input and leaves it there */
};

/* Takes both descriptors. The trunk must not block. */
int bridge_open(struct bridge *bridge, int trunk, int channel);
void bridge_close(struct bridge *bridge);
/* Fills in up to BRIDGE_POLL_MAX entries and returns their count. May shorten the wait. */
size_t bridge_prepare(struct bridge *bridge, struct pollfd *entries, int *wait_ms);
void bridge_advance(struct bridge *bridge, const struct pollfd *entries);
/* Sends a message on the first channel, as if it had been read there. Frees it. */
void bridge_send(struct bridge *bridge, struct message *message);
/* On the host: ends the first channel with this status, in the guest's place. */
void bridge_give_up(struct bridge *bridge, uint32_t status);
void bridge_ask_clock(struct bridge *bridge);

#endif
