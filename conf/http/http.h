/*
 * An HTTP message's head, whatever version carried it. Policy, credentials and audit see only
 * this. Every slice borrows from the bytes that were parsed.
 */
#ifndef CONF_HTTP_HTTP_H
#define CONF_HTTP_HTTP_H

#include "privsep/address.h"

#define HTTP_HEAD_MAX 65536 /* bytes in a head, or in trailers, with the empty line */
#define HTTP_FIELDS_MAX 1024

enum http_field_kind {
	FIELD_OTHER,         /* passed on */
	FIELD_AUTHORIZATION, /* passed on */
	FIELD_HOST,
	FIELD_CONTENT_LENGTH,
	/*
	 * For this connection only: Connection and the fields that it names, Keep-Alive, TE,
	 * Upgrade, Transfer-Encoding, Proxy-Connection, Proxy-Authorization and Proxy-Authenticate.
	 * In trailers, also any field that belongs in a head.
	 */
	FIELD_HOP,
	FIELD_PEER, /* X-Nova-Peer, in any spelling that a server might take for it */
};

struct http_field {
	struct slice name, value; /* the value has no space around it */
	enum http_field_kind kind;
};

enum http_framing {
	FRAMING_NONE,
	FRAMING_LENGTH,  /* content_length bytes, perhaps 0 */
	FRAMING_CHUNKED, /* of unknown length, with a marked end */
	FRAMING_CLOSE,   /* a response that ends with its connection */
};

enum http_scheme {
	SCHEME_NONE, /* the target was not an absolute URL */
	SCHEME_HTTP,
	SCHEME_HTTPS,
};

struct http_head {
	/* A request's. */
	struct slice method;
	enum http_scheme scheme;
	struct slice authority; /* the target's if it has one, otherwise Host's; may be empty */
	struct slice path;      /* "/..." or "*"; empty for CONNECT */
	struct slice query;     /* with its "?", or empty */
	bool expects_continue;
	bool accepts_trailers; /* TE names them */
	bool grpc;             /* it came over HTTP/2 with gRPC's Content-Type */

	/* A response's. */
	uint16_t status;
	struct slice phrase;

	bool http2;
	uint8_t minor;        /* HTTP/1.0 or HTTP/1.1; 1 for HTTP/2 */
	bool keep_alive;      /* by the version, Connection and the framing */
	struct slice upgrade; /* Upgrade's value, if Connection names it or the status is 101 */
	enum http_framing framing;
	bool has_length; /* even where there is no body, as after HEAD */
	uint64_t content_length;
	struct http_field *fields;
	size_t field_count;
};

/* Framing and connection fields are never copied: each hop's are written from the parsed head. */
static inline bool
http_field_passes(const struct http_field *field, bool to_server)
{
	return field->kind == FIELD_OTHER || field->kind == FIELD_AUTHORIZATION ||
	    (!to_server && (field->kind == FIELD_PEER || field->kind == FIELD_HOST));
}

/* The usual words for a status, for a response that came with none. May be "". */
const char *http_phrase(uint16_t status);

/* A host and port, in the one spelling that policy compares. */
struct authority {
	char host[HOST_SIZE]; /* lower case, no final dot, no brackets */
	bool is_address;
	struct address address;
	uint16_t port; /* 0 if none was given */
};

/*
 * HOST[:PORT]. Refuses user information, zones, escapes, port 0, and the numeric names that some
 * resolvers take for addresses ("0x7f.1", "2130706433").
 */
int authority_parse(struct slice text, struct authority *authority);
/* A host alone, as SOCKS5 and TLS carry it: an IPv6 address needs no brackets. */
int authority_parse_host(struct slice text, struct authority *authority);

#endif
