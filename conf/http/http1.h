/* The HTTP/1.0 and HTTP/1.1 parser (RFC 9112). It does no I/O and no allocation. */
#ifndef CONF_HTTP_HTTP1_H
#define CONF_HTTP_HTTP1_H

#include "conf/http/http.h"

#define HTTP1_EMPTY_LINES_MAX 8   /* before a request line */
#define HTTP1_OPTIONS_MAX 64      /* names in Connection */
#define HTTP1_CHUNK_LINE_MAX 4096 /* bytes in a chunk's size and extensions, with the CRLF */

/* Why a message was refused: the status that a bad request earns, and the cause in words. */
struct http1_fault {
	uint16_t status;
	const char *reason;
};

/*
 * Finds the end of a head at the start of the input. Returns its length, 0 if more is needed, or
 * -1 with a fault: the head is too large, or already cannot be one. "scanned" starts at 0 and
 * keeps the search linear as the input grows; it is 0 again once a length is returned.
 */
int32_t http1_head_length(struct slice input, uint32_t *scanned, struct http1_fault *fault);

/*
 * These parse exactly the bytes that http1_head_length() measured, and return 0 or -1. On entry
 * head->fields has room for HTTP_FIELDS_MAX; they set all the rest.
 */
int http1_parse_request(struct slice bytes, struct http_head *head, struct http1_fault *fault);
int http1_parse_response(
    struct slice bytes, bool to_head_request, struct http_head *head, struct http1_fault *fault);
int http1_parse_trailers(struct slice bytes, struct http_head *head, struct http1_fault *fault);

/* Takes the framing off a body. */
struct http1_body {
	uint64_t left;
	uint32_t scanned;
	uint8_t state;
};

enum http1_step {
	HTTP1_MORE,  /* nothing yet: consume "used" and come back with more input */
	HTTP1_DATA,  /* "piece" is some of the body, never empty */
	HTTP1_END,   /* "piece" is for http1_parse_trailers(), or empty if there are none */
	HTTP1_FAULT, /* see the fault */
};

void http1_body_start(struct http1_body *body, const struct http_head *head);
/* FRAMING_CLOSE never gives HTTP1_END. The others give it even when the input is empty. */
enum http1_step http1_body_next(struct http1_body *body, struct slice input, size_t *used,
    struct slice *piece, struct http1_fault *fault);

#endif
