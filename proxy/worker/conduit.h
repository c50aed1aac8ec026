/*
 * A connection that carries one exchange at a time, framed as HTTP/1 or not at all. This is what
 * its two ends have in common; caller.h and upstream.h embed it.
 */
#ifndef PROXY_WORKER_CONDUIT_H
#define PROXY_WORKER_CONDUIT_H

#include "conf/http/http1.h"
#include "proxy/worker/exchange.h"
#include "proxy/worker/wire.h"

struct conduit {
	struct leg leg;
	struct wire wire;
	struct http1_body body; /* the one coming in */
	uint32_t scanned;       /* of the head coming in */
	uint8_t sending;        /* the framing of the body going out */
	bool keep_alive;
	bool starved; /* it reported congestion, and owes the other leg a resume */
};

static inline struct conduit *
conduit_of(const struct leg *leg)
{
	return CONTAINER_OF(leg, struct conduit, leg);
}

/* A head to parse into. Its fields are overwritten by the next one. */
struct http_head conduit_blank_head(void);

/* These serve as leg_ops. */
void conduit_send_data(struct leg *leg, struct slice data);
void conduit_send_end(struct leg *leg, const struct http_head *trailers);
bool conduit_congested(struct leg *leg);
void conduit_resume(struct leg *leg);
uint64_t conduit_last_active(const struct leg *leg);

/* "peer" is for X-Nova-Peer, or NULL. */
void conduit_write_request(struct conduit *conduit, const struct http_head *head, const char *peer);
/* Reads "keep_alive", and clears it if the framing needs the connection to close. */
void conduit_write_response(struct conduit *conduit, const struct http_head *head, uint8_t minor);

/* Call whenever the wire is ready: resumes the other leg if this one has room again. */
void conduit_check_room(struct conduit *conduit);
/*
 * Delivers the incoming body for as long as the exchange wants it; with no exchange, drops it.
 * Returns HTTP1_MORE, HTTP1_END, or HTTP1_FAULT for bad framing or an input that ended too soon.
 */
enum http1_step conduit_read_body(struct conduit *conduit, struct http1_fault *fault);
/* Delivers bytes as they come, then the end. Returns why the input broke, or NULL. */
const char *conduit_read_raw(struct conduit *conduit);

#endif
