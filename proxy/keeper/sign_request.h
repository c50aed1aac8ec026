/* PEER_SIGN and its answer, which are the same for a worker and for an uplink. */
#ifndef PROXY_KEEPER_SIGN_REQUEST_H
#define PROXY_KEEPER_SIGN_REQUEST_H

#include "privsep/message.h"

struct sign_request {
	uint64_t tag, serial;
	uint32_t id;
	struct slice digest; /* lives as long as the message */
};

int sign_request_get(struct message *message, struct sign_request *request);
/* Starts the reply, for the caller to send. A length of 0 is a refusal. */
void sign_request_answer(const struct sign_request *request, const uint8_t *signature,
    size_t length, struct message *reply);

#endif
