/* The server's side of SOCKS5 (RFC 1928), with no authentication. */
#ifndef PROXY_PROTOCOL_SOCKS_H
#define PROXY_PROTOCOL_SOCKS_H

#include "conf/http/http.h"

#define SOCKS_VERSION 5

enum socks_reply {
	SOCKS_SUCCEEDED = 0,
	SOCKS_FAILED = 1,
	SOCKS_DENIED = 2,
	SOCKS_HOST_UNREACHABLE = 4,
	SOCKS_REFUSED = 5,
	SOCKS_BAD_COMMAND = 7,
	SOCKS_BAD_ADDRESS = 8,
};

/* Both return the bytes used, 0 if more are needed, or -1. */

/* Fails too if the client does not offer "no authentication". */
int32_t socks_parse_greeting(struct slice input);
/* Takes CONNECT only. On failure, "refusal" is the reply to send. */
int32_t socks_parse_request(
    struct slice input, struct authority *destination, enum socks_reply *refusal);

#endif
