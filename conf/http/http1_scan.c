/*
 * Finds where a head or trailers end. One that arrives whole costs a memchr() a line, and the
 * parser judges it. Only an unfinished one is examined here, so that nobody waits for the rest of
 * what is already wrong.
 */
#include "conf/http/http1_internal.h"

/* "scanned" holds the phase in its low bits, below the count of bytes that were examined. */
#define PHASE_BITS 2

enum phase {
	PHASE_FIRST_WORD,
	PHASE_FIRST_LINE,
	PHASE_FIELDS,
};

struct scan {
	struct slice input;
	size_t start; /* of the first line that counts */
	size_t offset;
	enum phase phase;
};

size_t
http1_empty_lines(struct slice input)
{
	size_t length = 0;

	while (length < HTTP1_EMPTY_LINES_MAX * CRLF.length &&
	    syntax_starts_with(slice_after(input, length), CRLF))
		length += CRLF.length;
	return length;
}

static int32_t
find_empty_line(const struct scan *scan, struct http1_fault *fault)
{
	const char *first = scan->input.data + scan->start;
	const char *end = scan->input.data + scan->input.length;
	const char *feed = scan->input.data + scan->offset;

	for (; (feed = memchr(feed, '\n', (size_t)(end - feed))) != NULL; feed++) {
		if (feed == first || feed[-1] != '\r')
			return http1_refuse(fault, 400, "a line ends in LF without CR");
		if (feed - 1 == first || feed[-2] == '\n')
			return (int32_t)(feed + 1 - scan->input.data);
	}
	return 0;
}

static int
examine_first_line(struct slice line, struct http1_fault *fault)
{
	struct http_head unused = { 0 };

	if (syntax_starts_with(line, SLICE("HTTP/")))
		return http1_status_line(line, &unused, fault);
	return http1_request_line(line, &unused, fault);
}

static int
examine_byte(struct scan *scan, struct http1_fault *fault)
{
	const struct slice before = { scan->input.data + scan->start, scan->offset - scan->start };
	const char *byte = scan->input.data + scan->offset;

	if (scan->phase == PHASE_FIRST_WORD && !syntax_is(*byte, SYNTAX_TOKEN)) {
		if (!(*byte == ' ' && before.length > 0) &&
		    !(*byte == '/' && slice_equal(before, SLICE("HTTP"))))
			return http1_refuse(fault, 400, "the message is not HTTP");
		scan->phase = PHASE_FIRST_LINE;
	}
	if (syntax_is(*byte, SYNTAX_TEXT) || *byte == '\n')
		return 0;
	if (*byte != '\r' || byte[1] != '\n')
		return http1_refuse(fault, 400, "a line holds a control character");
	if (scan->phase == PHASE_FIELDS)
		return 0;
	scan->phase = PHASE_FIELDS;
	return examine_first_line(before, fault);
}

static int32_t
measure(struct scan *scan, uint32_t *scanned, struct http1_fault *fault)
{
	if (scan->input.length > HTTP_HEAD_MAX)
		scan->input.length = HTTP_HEAD_MAX;
	if (scan->offset < scan->start)
		scan->offset = scan->start;
	if (scan->offset >= scan->input.length)
		return 0;
	*scanned = 0;

	const int32_t length = find_empty_line(scan, fault);
	if (length != 0)
		return length;

	/* A final CR is judged with the byte that follows it. */
	const size_t end = scan->input.length - (scan->input.data[scan->input.length - 1] == '\r');
	for (; scan->offset < end; scan->offset++) {
		if (examine_byte(scan, fault) != 0)
			return -1;
	}
	if (scan->input.length == HTTP_HEAD_MAX)
		return http1_refuse(fault, 431, "the head or trailers exceed 64 KiB");
	*scanned = (uint32_t)scan->offset << PHASE_BITS | scan->phase;
	return 0;
}

int32_t
http1_head_length(struct slice input, uint32_t *scanned, struct http1_fault *fault)
{
	if (input.length == 0)
		return 0;

	struct scan scan = { input, http1_empty_lines(input), *scanned >> PHASE_BITS,
		(enum phase)(*scanned & ((1U << PHASE_BITS) - 1)) };

	if (syntax_starts_with(slice_after(input, scan.start), CRLF))
		return http1_refuse(fault, 400, "too many empty lines stand before the head");
	return measure(&scan, scanned, fault);
}

int32_t
http1_trailers_length(struct slice input, uint32_t *scanned, struct http1_fault *fault)
{
	struct scan scan = { input, 0, *scanned >> PHASE_BITS, PHASE_FIELDS };

	return measure(&scan, scanned, fault);
}
