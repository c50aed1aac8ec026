/* One question to OPA's Data API, and its answer, as HTTP/1.1. */
#ifndef PROXY_PROTOCOL_OPA_H
#define PROXY_PROTOCOL_OPA_H

#include <jansson.h>

#include "privsep/buffer.h"

#define OPA_REPLY_MAX 16384

enum opa_outcome {
	OPA_MORE, /* the reply is not whole yet */
	OPA_ALLOWED,
	OPA_DENIED,
	OPA_FAILED,
};

struct opa_reply {
	char fault[96]; /* with OPA_FAILED; it quotes nothing that the agent sent */
	bool reusable;  /* the connection may carry another question */
};

int opa_append_request(struct buffer *out, const char *host, const char *path, const json_t *input);
/* Takes all that has come since the request, and whether the connection has ended. */
enum opa_outcome opa_read_reply(struct slice input, bool ended, struct opa_reply *reply);

#endif
