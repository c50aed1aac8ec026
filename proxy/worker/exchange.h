/*
 * An exchange is one decision and all that follows from it: a request and its response, or a
 * tunnel, which is the same with two bodies of raw bytes. It joins two legs, the front towards the
 * caller and the back towards the server, and knows nothing of how either frames its bytes.
 *
 * An exchange that is over has detached its legs and written its audit line. It is freed at the
 * end of the loop turn, so a leg checks that it is still attached after each call into it.
 */
#ifndef PROXY_WORKER_EXCHANGE_H
#define PROXY_WORKER_EXCHANGE_H

#include "conf/http/http.h"
#include "proxy/protocol/spiffe.h"
#include "proxy/worker/conduct.h"
#include "proxy/worker/task.h"

#define EXCHANGE_TEXT_SIZE 256

struct exchange;
struct leg;

struct leg_ops {
	void (*send_head)(struct leg *leg, const struct http_head *head);
	void (*send_data)(struct leg *leg, struct slice data);
	void (*send_end)(struct leg *leg, const struct http_head *trailers); /* or NULL */
	/* If so, the leg calls exchange_resume() when it no longer is. */
	bool (*congested)(struct leg *leg);
	/* The leg may deliver again. It does so later, from the loop. */
	void (*resume)(struct leg *leg);
	uint64_t (*last_active)(const struct leg *leg);
	/* The leg's part is over. If not "whole", its other end must be able to tell. */
	void (*detach)(struct leg *leg, const struct exchange *exchange, bool whole);
};

struct leg {
	const struct leg_ops *ops;
	struct exchange *exchange; /* NULL unless attached */
};

/* Sees the messages on their way. What it returns is good until its next call. */
struct filter_ops {
	/* Each response head. Returns NULL if it has ended the exchange. */
	const struct http_head *(*head)(
	    struct exchange *exchange, const struct http_head *response);
	/* Returns what may pass now, perhaps nothing. It may end the exchange. */
	struct slice (*data)(struct exchange *exchange, const struct leg *from, struct slice data);
	/*
	 * Sends on what it held back, and returns the trailers, or NULL. It may end the exchange.
	 */
	const struct http_head *(*end)(
	    struct exchange *exchange, const struct leg *from, const struct http_head *trailers);
};

enum route_kind {
	ROUTE_POD,      /* ingress: the app itself */
	ROUTE_WORKLOAD, /* egress: one replica */
	ROUTE_OUTSIDE,
};

/*
 * Where the back leg goes. Two exchanges share a connection only if all of this is equal, so it has
 * no padding.
 */
struct route {
	uint32_t replica; /* the endpoint's id, if it is on this node */
	struct address address;
	uint16_t port, kind;
	uint16_t tls;
	uint8_t http2; /* the policy says that the server speaks nothing else */
	uint8_t trunk; /* see pool.h */
};

struct exchange {
	struct caller *caller;
	struct leg *front, *back;
	struct http_head request; /* with its secrets, once it is allowed */
	bool raw;                 /* a tunnel: from the start, or after a 101 */
	bool tunnel;              /* from the start */

	/* The decision. */
	enum verdict verdict;
	char rule[EXCHANGE_TEXT_SIZE], reason[EXCHANGE_TEXT_SIZE];
	struct authority destination; /* egress: as the caller named it */
	uint16_t dialled_port;
	char callee[SPIFFE_OWN_SIZE]; /* egress to a workload: the identity to expect */
	char callee_host[HOST_SIZE];
	bool check_hello; /* the caller's first bytes are yet to be checked for a server name */
	bool unheard;     /* or for their protocol */
	struct conduct conduct;

	struct route route;
	struct address reached;  /* once connected */
	uint32_t turn, replicas; /* the replica being tried, and how many more may be */

	bool request_ended, response_started, response_ended;
	bool attached;    /* its present back leg has been given the request */
	bool multiplexed; /* that leg is a stream of an HTTP/2 connection */
	bool http1_only;  /* its server has said so */
	bool counted;     /* among its pod's streams */
	bool retried;
	bool repeatable; /* it may be sent again, even if the server might have acted on it */
	bool replayable; /* "replay" has all of the body so far */
	bool salvaging;  /* its pod is going: what that sent is taken, whatever the congestion */
	bool undecided;  /* its verdict may yet change, and is not logged while it is open */
	bool consented;  /* the OPA agent allows it */
	bool logged_open, over;
	uint8_t refusals; /* by HTTP/2 servers that did not act on it */
	uint32_t reset;   /* the server's HTTP/2 error code, if the caller is to have it */
	uint16_t status;
	const char *error; /* for the audit line; valid until it is written */
	uint64_t started, hello_started;
	uint64_t request_bytes, response_bytes;
	struct buffer host;              /* for a request that had none */
	struct grant *grant;             /* the credentials that it was given, or NULL */
	const struct filter_ops *filter; /* or NULL */
	struct agent_question *question; /* or NULL */
	char *bearer;           /* ingress: who its token says the caller is, or NULL; owned */
	struct buffer preamble; /* to begin a new connection with; it is part of the pool's key */
	struct buffer replay;   /* body that a new back leg is given after the head */
	struct task disposal;
};

/* Copies the head, and the bytes that it was parsed from. With no head, it is a tunnel. */
struct exchange *exchange_new(
    struct caller *caller, struct leg *front, const struct http_head *head, struct slice bytes);
/* Ingress: the caller's name, for X-Nova-Peer and the audit log, or NULL. */
const char *exchange_peer(const struct exchange *exchange);
void exchange_set_verdict(
    struct exchange *exchange, enum verdict verdict, const char *rule, const char *reason);
/* It is allowed and has its route: finds it a back leg. */
void exchange_forward(struct exchange *exchange);
/* Returns false, with the exchange failed, if its route needs a certificate that its pod lacks. */
bool exchange_has_identity(struct exchange *exchange);
/* Tells the caller that its tunnel stands, and ends with no audit line: the requests get those. */
void exchange_admit(struct exchange *exchange);

/* The back leg is ready. "reused" says that it has carried a request before. */
void exchange_attach(struct exchange *exchange, struct leg *back, bool reused);
/* A final or an interim head from the server. */
void exchange_respond(struct exchange *exchange, const struct http_head *response);
/* May this leg deliver now? If not, it is resumed when it may. */
bool exchange_wants(const struct exchange *exchange, const struct leg *from);
void exchange_deliver(struct exchange *exchange, const struct leg *from, struct slice data);
void exchange_end(
    struct exchange *exchange, const struct leg *from, const struct http_head *trailers);
/* This leg can take more. */
void exchange_resume(const struct exchange *exchange, const struct leg *leg);
/* The back leg broke before the first byte of a response: tries a new one, if that is safe. */
void exchange_retry(struct exchange *exchange, const char *cause);
/* The server says that it did not act on the request: sends it again, whatever its method. */
void exchange_resend(struct exchange *exchange);

/*
 * These end it. While the caller has had no response, the first three give it one; after that,
 * all four break the connection so that the caller cannot take what it has for the whole.
 */
void exchange_deny(struct exchange *exchange, const char *hint); /* the verdict is set */
void exchange_refuse(struct exchange *exchange, uint16_t status, const char *reason);
void exchange_fail(struct exchange *exchange, uint16_t status, const char *format, ...)
    PRINTF_LIKE(3, 4);
void exchange_abort(struct exchange *exchange, const char *cause);

void exchange_tick(struct exchange *exchange);

#endif
