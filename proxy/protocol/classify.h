/* A flow's protocol, and the name in a DNS question, exactly as the kernel's programs read them. */
#ifndef PROXY_PROTOCOL_CLASSIFY_H
#define PROXY_PROTOCOL_CLASSIFY_H

#include "bpfprog/classifier.h"
#include "privsep/base.h"

struct classification {
	enum flow_class flow_class;
	char alpn[CLASSIFIER_ALPN_MAX + 1]; /* the first name that a TLS hello offers, or "" */
};

/*
 * Takes all that a client has sent so far. Returns false if more bytes could change the result,
 * which then holds if none come: never with CLASSIFIER_BYTES_MAX, and after 25 only for TLS.
 */
bool classify_stream(struct slice input, struct classification *result);
/* The same for bytes that are not kept: each call takes the next ones. The state starts zeroed. */
bool classify_more(struct classifier *state, struct slice input, struct classification *result);

/* "earlier" is the class of the flow's last datagram, or FLOW_UNCLASSIFIED: only QUIC lasts. */
enum flow_class classify_datagram(struct slice datagram, enum flow_class earlier);
/*
 * Is the message a DNS query? If so, the name is in lower case with no final dot; the root's is "".
 */
bool classify_question(struct slice message, char name[HOST_SIZE]);

#endif
