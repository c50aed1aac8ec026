/*
 * Reads a connection's bytes with the HTTP/1 parser, as a proxy would, and writes down what it
 * saw, so that two readings can be compared as text. A message is written as
 *
 *	POST /path?query 1.1	(a response: "200 OK 1.1")
 *	Name: value
 *	{body}
 *	Trailer: value
 *	@offset of its end
 */
#ifndef REGRESS_FUZZ_TRANSCRIPT_H
#define REGRESS_FUZZ_TRANSCRIPT_H

#include "conf/http/http1.h"
#include "privsep/buffer.h"

enum stream_kind {
	STREAM_REQUESTS,
	STREAM_RESPONSES,
	STREAM_HEAD_RESPONSES,
	STREAM_KINDS,
};

/* The caller sets the first group, zeroes the rest, and frees "text". */
struct transcript {
	enum stream_kind kind;
	size_t first, step; /* bytes in the first read and in each later one; 0 is all */
	void (*inspect)(const struct http_head *head); /* optional */

	struct buffer text;
	size_t messages;          /* that were read to their end */
	size_t whole_text;        /* how much of the text is theirs */
	size_t whole_input;       /* and how much of the input */
	struct http1_fault fault; /* its status is 0 if there was none */
};

/* Stops at a fault, or after a message that ends the connection or hands it to a tunnel. */
void transcript_read(struct transcript *transcript, struct slice input);

#endif
