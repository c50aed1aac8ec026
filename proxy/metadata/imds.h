/* The metadata service's answer to one HTTP request, by the rules of IMDSv2. It does no I/O. */
#ifndef PROXY_METADATA_IMDS_H
#define PROXY_METADATA_IMDS_H

#include "proxy/metadata/roster.h"

#define IMDS_PORT 80
#define IMDS_HEAD_MAX 8192
#define IMDS_TOKEN_SECONDS_MAX 21600

/* Who asks is settled by the port. Nothing in a request can change it. */
struct imds_call {
	const struct roster_network *network;
	const struct roster_instance *instance;
	uint64_t now;     /* in milliseconds, as tokens count them */
	bool throttled;   /* the port is over its rate */
	uint32_t scanned; /* starts at 0, and is kept as the input grows */
};

/* Appends a whole response and returns its status, or returns 0 if it needs more input. */
uint16_t imds_answer(struct imds_call *call, struct slice input, struct buffer *response);

#endif
