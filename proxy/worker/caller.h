/*
 * A connection that a caller opened: from a pod (egress) or to one (ingress). It is the front leg
 * of one exchange after another, unless it turns to HTTP/2. egress.c and ingress.c say how each
 * begins and who may do what.
 */
#ifndef PROXY_WORKER_CALLER_H
#define PROXY_WORKER_CALLER_H

#include "proxy/worker/conduit.h"
#include "proxy/worker/dial.h"
#include "proxy/worker/trust.h"

#define CALLER_CAPPED "the pod is at its cap; see limits.connections"

enum caller_state {
	CALLER_OPENING,      /* with its kind: being identified, or in a TLS or SOCKS5 handshake */
	CALLER_SERVED,       /* with its kind for good: "open" hears of the wire, "tick" of time */
	CALLER_WAITING,      /* for a request */
	CALLER_EXCHANGING,   /* its leg is attached */
	CALLER_MULTIPLEXING, /* with http2_caller.c */
	CALLER_DISCARDING,   /* the rest of a request that has had its answer */
	CALLER_FLUSHING,     /* its last output */
	CALLER_CLOSED,
};

/* How the caller is told whether its tunnel stands. */
enum caller_speech {
	SPEAKS_HTTP,
	SPEAKS_SOCKS,
	SPEAKS_NOTHING,
};

struct caller;

struct caller_kind {
	/* The wire is ready, or the handshake timeout has passed, while CALLER_OPENING. */
	void (*open)(struct caller *caller, bool timed_out);
	/* Decides a new exchange, and forwards or ends it. */
	void (*start)(struct exchange *exchange);
	/*
	 * The policy has changed: these end what it now forbids. The first is for the connection,
	 * and turns it away only while it is CALLER_WAITING; the second follows for each exchange.
	 */
	void (*review)(struct caller *caller);
	void (*review_exchange)(struct exchange *exchange);
	/* These may be NULL. */
	void (*tick)(struct caller *caller);   /* while CALLER_SERVED */
	void (*closed)(struct caller *caller); /* once, while its pod is still there */
};

/* What ingress knows of its caller. */
struct arrival {
	uint16_t port, source_port;
	enum port_mode mode;
	struct address source;
	char source_text[ADDRESS_TEXT_SIZE];
	struct peer peer;
	struct dial identify;
};

/* An idle connection costs this and little else, so it is kept small. */
struct caller {
	struct conduit conduit;
	const struct caller_kind *kind;
	struct pod *pod;
	struct http2_caller *http2; /* or NULL */
	void *context;              /* its kind's */
	LIST_ENTRY(caller) entry;
	uint64_t since; /* when the state, or the head being read, began */
	enum direction direction;
	enum caller_state state;
	enum caller_speech speaks;
	bool head_begun;
	bool review_due; /* it had streams at the last reload */
	bool counted_handshake;

	/* Egress. */
	bool greeted;             /* by SOCKS5 */
	struct authority *within; /* the tunnel whose requests are being read, or NULL */
	char *alpn;               /* the first that its ClientHello offered, or NULL */

	struct arrival arrival[]; /* one for ingress, none for egress */
};

/* Takes fd, even on failure. */
struct caller *caller_new(
    struct pod *pod, enum direction direction, const struct caller_kind *kind, int fd);
/* Counts a new caller against its pod's cap. Returns false, having refused it, if it is over. */
bool caller_fits(struct caller *caller);
/* Its handshakes are done: read requests from it. */
void caller_await_requests(struct caller *caller);
/* Attaches an exchange that no HTTP head asked for. Returns NULL, with the caller closed. */
struct exchange *caller_begin_tunnel(struct caller *caller, enum caller_speech speaks);
/* Audits a denial of the connection itself, and closes it. */
void caller_turn_away(struct caller *caller, const char *rule, const char *reason);
/* Closes it once its output has gone. It must have no exchange. */
void caller_finish(struct caller *caller);
void caller_abort(struct caller *caller, const char *cause);
/* Tracks its TLS handshake in the metrics. */
void caller_count_handshake(struct caller *caller, bool open);

void caller_review(struct caller *caller);
void caller_visit_exchanges(const struct caller *caller, void (*visit)(struct exchange *exchange));
void caller_tick(struct caller *caller);
bool caller_is_busy(const struct caller *caller);

static inline struct tally *
caller_tally(const struct caller *caller)
{
	return &caller->pod->counters->tallies[caller->direction];
}

#endif
