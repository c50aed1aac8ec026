/* AWS Signature Version 4, as the Authorization field carries it. */
#ifndef PROXY_PROTOCOL_SIGV4_H
#define PROXY_PROTOCOL_SIGV4_H

#include "conf/http/http.h"
#include "privsep/buffer.h"
#include "proxy/protocol/aws_key.h"

#define SIGV4_NAMES_MAX 8192 /* bytes in SignedHeaders */
#define SIGV4_HASH_SIZE 65   /* SHA-256 in hex, with its NUL */

/* What a client says of its own signature. */
struct sigv4_claim {
	struct slice key_id, region, service;
	struct slice signed_names; /* with ";" between them */
};

/* Returns NULL, or what is wrong with the field's value. */
const char *sigv4_parse(struct slice authorization, struct sigv4_claim *claim);
/* May this value of X-Amz-Content-SHA256 be signed without rewriting the body? */
bool sigv4_payload_is_plain(struct slice payload);
int sigv4_hash(struct slice bytes, char hex[SIGV4_HASH_SIZE]);
/*
 * Appends the value of Authorization for a request that has X-Amz-Date, in the claim's region and
 * service. It signs Host, every X-Amz- field, and those that the claim names, if they are passed
 * on.
 */
int sigv4_sign(const struct http_head *request, const struct sigv4_claim *claim,
    const struct aws_key *key, struct slice payload, struct buffer *out);

#endif
