/* What the files of the HTTP parsers share. Those that can fail return -1 with a fault. */
#ifndef CONF_HTTP_HTTP1_INTERNAL_H
#define CONF_HTTP_HTTP1_INTERNAL_H

#include "conf/http/http1.h"
#include "conf/http/syntax.h"

#define CRLF SLICE("\r\n")
/* Of a body or a chunk. The next hop may hold it in a signed number. */
#define HTTP1_LENGTH_MAX ((uint64_t)INT64_MAX)

/* What a head's fields say, for the rules that differ between requests and responses. */
struct http1_summary {
	struct slice host, upgrade;
	uint32_t host_count, length_count;
	uint32_t coding_count, chunked_count; /* in Transfer-Encoding */
	bool chunked_last;
	bool close, keep_alive, upgrading; /* in Connection */
};

static inline int
http1_refuse(struct http1_fault *fault, uint16_t status, const char *reason)
{
	*fault = (struct http1_fault){ status, reason };
	return -1;
}

/* Empties all but the room for fields. No slice is left NULL. */
void http1_clear(struct http_head *head);
void http1_drop_length(struct http_head *head);

/* The bytes of the empty lines that may be skipped at the start of the input. */
size_t http1_empty_lines(struct slice input);
/* These take a line without its CRLF. */
int http1_request_line(struct slice line, struct http_head *head, struct http1_fault *fault);
int http1_status_line(struct slice line, struct http_head *head, struct http1_fault *fault);

/* Takes a head's field lines, with the empty line that ends them. */
int http1_fields(struct slice lines, struct http_head *head, struct http1_summary *summary,
    struct http1_fault *fault);

/* As http1_head_length(), for trailers. The empty line alone has the length 2. */
int32_t http1_trailers_length(struct slice input, uint32_t *scanned, struct http1_fault *fault);

#endif
