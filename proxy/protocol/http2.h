/*
 * HTTP/2 field blocks (RFC 9113, section 8), once HPACK has been undone. A block is gathered as
 * HTTP/1 field lines and read by the HTTP/1 parser, so whatever it accepts means the same in both.
 */
#ifndef PROXY_PROTOCOL_HTTP2_H
#define PROXY_PROTOCOL_HTTP2_H

#include "conf/http/http1.h"
#include "privsep/buffer.h"

/* No HTTP/1 request begins as the client's preface does. */
#define HTTP2_PREFACE_START SLICE("PRI * HTTP/2.0")

/* The fields in which a trunk carries what HTTP/2 would change or lose; see nova-proxy(7). */
#define HTTP2_TRUNK_LINE SLICE("line")
#define HTTP2_TRUNK_PHRASE SLICE("phrase")

enum http2_pseudo {
	PSEUDO_METHOD,
	PSEUDO_SCHEME,
	PSEUDO_AUTHORITY,
	PSEUDO_PATH,
	PSEUDO_STATUS,
	PSEUDO_PHRASE, /* only from a trunk */
	PSEUDO_COUNT,
};

/* A zeroed block is empty and ready. */
struct http2_block {
	struct buffer text; /* the values of the pseudo-headers, and then the lines */
	struct buffer cookies;
	struct {
		uint32_t start, length;
	} pseudo[PSEUDO_COUNT];
	uint32_t present;   /* a bit for each pseudo-header */
	uint32_t lines;     /* where they start in "text" */
	size_t size;        /* of all that was offered, as HTTP/1 would count it */
	bool regular, grpc; /* it has had a regular field; a Content-Type of gRPC's */
	bool trunk;
	struct http1_fault fault; /* the first, which the parsers below report */
};

void http2_block_add(struct http2_block *block, struct slice name, struct slice value);
void http2_block_add_from_trunk(struct http2_block *block, struct slice name, struct slice value);
void http2_block_free(struct http2_block *block);

/*
 * Each takes a whole block, once, and returns 0 or -1. "ended" says that its frame ended the
 * stream. On entry head->fields has room for HTTP_FIELDS_MAX; the head borrows from block->text.
 */
int http2_parse_request(
    struct http2_block *block, bool ended, struct http_head *head, struct http1_fault *fault);
int http2_parse_response(struct http2_block *block, bool ended, bool to_head_request,
    struct http_head *head, struct http1_fault *fault);
/* Leaves block->text ready for http1_parse_trailers(). */
int http2_finish_trailers(struct http2_block *block, struct http1_fault *fault);

#endif
